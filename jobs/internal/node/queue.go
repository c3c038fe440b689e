package node

import (
	"cmp"
	"context"
	"slices"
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
	lanes   *lanes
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
	request := store.Claim{
		Node: n.config.ID, Queue: q.name, Executors: n.lease.Executors,
		Most: min(slots*q.batch, mostPerClaim), TakeSuspect: intake.takesSuspect,
	}
	q.lanes.shape(&request, n.alarm.now())

	ctx, cancel := context.WithTimeout(n.background, statementTimeout)
	defer cancel()
	sent := time.Now()
	claimed, err := request.Run(ctx, n.control)
	slices.SortFunc(claimed.Tasks, func(a, b *store.Task) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), a.RunAt.Compare(b.RunAt), cmp.Compare(a.ID, b.ID))
	})
	attempts := intake.admit(q, claimed.Tasks)
	room := q.lanes.enter(request, claimed)
	if err != nil {
		// If the claim did commit, the heartbeat finds its tasks and hands them back.
		n.config.Logger.Debug("claim failed", "queue", q.name, "error", err)
		n.control.Reset()
		n.alarm.setIn(q.name, lastRecheck)
		return nil
	}

	n.alarm.synchronize(sent, claimed.At)
	claimed.More = claimed.More || room
	q.setAlarm(claimed)
	return q.group(attempts)
}

// leaveLane makes room in a lane. If it was full, tasks may be waiting for it.
func (q *queue) leaveLane(lane string) {
	if q.lanes.leave(lane) {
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
