package node

import (
	"cmp"
	"context"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// sharedConcurrency is that of a queue that is not an executor's own.
const sharedConcurrency = 100

func (n *Node) wireQueues() {
	for _, name := range n.config.Queues {
		n.queues.add(n.newQueue(name))
	}
	n.follower = &queueFollower{
		queues: n.queues, logger: n.config.Logger, start: n.startMadeQueue, stop: n.stopMadeQueue, wake: make(chan struct{}, 1),
	}
}

func (n *Node) newQueue(name string) *queue {
	concurrency, batch := sharedConcurrency, 1
	if owner, ok := n.workers[name]; ok {
		concurrency, batch = owner.Concurrency, cmp.Or(owner.Batch, 1)
	}
	share := func(whole int) int { return max(int(n.config.Share*float64(whole)), 1) }
	limits := store.Limits{Lane: n.config.LaneLimit, Share: share(concurrency) * batch, Bytes: n.config.Bytes, ShareBytes: share(n.config.Bytes)}
	return &queue{
		description: store.NodeQueue{Name: name, Concurrency: concurrency},
		base:        store.Claim{Node: n.config.ID, Queue: name, Executors: n.description.Executors, Format: n.description.Format}, batch: batch,
		pool: n.control, logger: n.config.Logger, lease: n.lease, inFlight: n.inFlight, alarm: n.alarm, workers: n.workers,
		lanes: newLanes(limits), patience: patience{outages: n.outages}, onFailure: n.reconciler.sweep.hurry,
	}
}

func (n *Node) startMadeQueue(name string) error {
	q := n.newQueue(name)
	q.description.Made = true
	if err := n.river.AddQueue(q.description); err != nil {
		return err
	}
	n.queues.add(q)
	n.alarm.add(name)
	n.alarm.setIn(name, 0)
	return nil
}

func (n *Node) stopMadeQueue(ctx context.Context, name string) error {
	n.alarm.remove(name)
	n.queues.remove(name)
	return n.river.RemoveQueue(ctx, name)
}

// claim is River's fetch. A queue that is just being added or removed has nothing to give.
func (n *Node) claim(queue string, slots int) []store.Work {
	if q, ok := n.queues.get(queue); ok {
		return q.claim(n.background, slots)
	}
	return nil
}

func (n *Node) onDue(queue string, due time.Time) {
	if q, ok := n.queues.get(queue); ok {
		q.lanes.hear(due)
	}
}
