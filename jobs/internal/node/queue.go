package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

const (
	// A due task that was passed over sends no notification when its lock is
	// rolled back, so the queue asks again, ever less often.
	firstRecheck = 10 * time.Millisecond
	lastRecheck  = 250 * time.Millisecond

	mostPerClaim = 1000
)

// queue claims one queue's due tasks. River calls claim from one goroutine at a time.
type queue struct {
	node    *Node
	name    string
	batch   int // tasks to a worker's slot
	recheck time.Duration

	mu       sync.Mutex
	lanes    map[string]int // running tasks
	lastLane string
}

func (q *queue) claim(slots int) []store.Work {
	n := q.node
	if n.heartbeat.lapsed() {
		return nil // The next look-ahead rings again.
	}
	intake, ok := n.ledger.open()
	if !ok {
		return nil
	}
	request := q.request(slots)
	request.TakeSuspect = intake.takesSuspect

	ctx, cancel := context.WithTimeout(n.background, statementTimeout)
	defer cancel()
	sent := time.Now()
	claimed, err := request.Run(ctx, n.control)
	slices.SortFunc(claimed.Tasks, func(a, b *store.Task) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), a.RunAt.Compare(b.RunAt), cmp.Compare(a.ID, b.ID))
	})
	attempts := intake.admit(q, claimed.Tasks)
	q.enterLanes(claimed.Tasks)
	if err != nil {
		// If the claim did commit, the heartbeat finds its tasks and hands them back.
		n.config.Logger.Debug("claim failed", "queue", q.name, "error", err)
		n.control.Reset()
		n.alarm.setIn(q.name, lastRecheck)
		return nil
	}

	n.alarm.synchronize(sent, claimed.At)
	q.setAlarm(claimed)
	return q.group(attempts)
}

func (q *queue) request(slots int) store.Claim {
	q.mu.Lock()
	defer q.mu.Unlock()
	config := q.node.config

	// Rows beyond a lane's room would be locked only to be left. The next tasks
	// are most likely of the last one's lane, so ask for no more than it can take.
	most := min(slots*q.batch, mostPerClaim)
	if q.lastLane != "" {
		most = min(most, cmp.Or(config.LaneLimit-q.lanes[q.lastLane], config.LaneLimit))
	}
	return store.Claim{
		Node: config.ID, Queue: q.name, Executors: q.node.lease.Executors,
		Most: most, LaneLimit: config.LaneLimit, BusyLanes: maps.Clone(q.lanes),
	}
}

func (q *queue) enterLanes(tasks []*store.Task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range tasks {
		if q.lastLane = t.Lane; t.Lane != "" {
			q.lanes[t.Lane]++
		}
	}
}

// leaveLane makes room in a lane. If it was full, tasks may be waiting for it.
func (q *queue) leaveLane(lane string) {
	if lane == "" {
		return
	}
	q.mu.Lock()
	wasFull := q.lanes[lane] >= q.node.config.LaneLimit
	if q.lanes[lane]--; q.lanes[lane] == 0 {
		delete(q.lanes, lane)
	}
	q.mu.Unlock()
	if wasFull {
		q.node.alarm.setIn(q.name, 0)
	}
}

func (q *queue) setAlarm(claimed store.Claimed) {
	alarm := q.node.alarm
	if claimed.NextDue != nil {
		alarm.set(q.name, *claimed.NextDue)
	}
	switch {
	case claimed.More:
		alarm.setIn(q.name, 0)
	case claimed.Passed:
		q.recheck = min(max(2*q.recheck, firstRecheck), lastRecheck)
		alarm.setIn(q.name, q.recheck)
	default:
		q.recheck = 0
	}
}

// group makes work for River's slots: a batch of one executor's tasks, or a task alone.
func (q *queue) group(attempts []*attempt) []store.Work {
	var batches [][]*attempt
	for _, a := range attempts {
		if last := len(batches) - 1; last >= 0 && q.node.executors[a.task.Executor].joins(batches[last], a) {
			batches[last] = append(batches[last], a)
		} else {
			batches = append(batches, []*attempt{a})
		}
	}
	work := make([]store.Work, len(batches))
	for i, batch := range batches {
		leader := batch[0].task
		work[i] = store.Work{Task: leader, Run: func() { q.node.executors[leader.Executor].work(batch) }}
	}
	return work
}
