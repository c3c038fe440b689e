package jobs

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs/internal/store"
)

// MaxCount is where a queue's counts stop, so that reading them stays cheap.
const MaxCount = 100_000

// Queue is a queue's settings and backlog.
type Queue struct {
	Name          string
	Paused        bool
	Rate          float64 // starts per second across the cluster; 0 for no limit
	Concurrency   int     // summed over the living nodes; 0 means that none works it
	Workers       int     // the living workers that take its tasks, over SQL or HTTP
	Pending       int     // up to [MaxCount]
	Overdue       int     // pending and due; up to [MaxCount]
	Running       int
	OldestOverdue time.Time // when that task fell due; zero if there is none
}

// Worked reports whether any node or worker runs the queue's tasks.
func (q Queue) Worked() bool { return q.Concurrency > 0 || q.Workers > 0 }

// Queues returns every queue.
func Queues(ctx context.Context, db DB) ([]Queue, error) {
	return queues(ctx, db, "")
}

func queues(ctx context.Context, db DB, name string) ([]Queue, error) {
	if err := CallerFrom(ctx).AllowAll("see queues"); err != nil {
		return nil, err
	}
	rows, err := store.Queues(ctx, db, name, MaxCount)
	queues := make([]Queue, len(rows))
	for i, row := range rows {
		queues[i] = Queue(row)
	}
	return queues, explain(err, "read the queues")
}

// PauseQueue stops a queue's tasks from starting. Those that are running finish.
func PauseQueue(ctx context.Context, db DB, name string) (Queue, error) {
	return changeQueue(ctx, db, name, func() error { return store.SetPaused(ctx, db, name, true, CallerFrom(ctx).Name) })
}

// ResumeQueue undoes [PauseQueue].
func ResumeQueue(ctx context.Context, db DB, name string) (Queue, error) {
	return changeQueue(ctx, db, name, func() error { return store.SetPaused(ctx, db, name, false, CallerFrom(ctx).Name) })
}

// SetQueueRate limits how many of a queue's tasks start per second, across the cluster. 0 lifts the limit.
func SetQueueRate(ctx context.Context, db DB, name string, rate float64) (Queue, error) {
	if err := checkRate("rate", rate); err != nil {
		return Queue{}, err
	}
	return changeQueue(ctx, db, name, func() error { return store.SetRate(ctx, db, name, rate) })
}

func changeQueue(ctx context.Context, db DB, name string, change func() error) (Queue, error) {
	if err := cmp.Or(CallerFrom(ctx).AllowAll("change queues"), checkName("queue", name)); err != nil {
		return Queue{}, err
	}
	if err := change(); errors.Is(err, pgx.ErrNoRows) {
		return Queue{}, unknownQueue(name)
	} else if err != nil {
		return Queue{}, explain(err, "change queue "+name)
	}
	changed, err := queues(ctx, db, name)
	if err != nil {
		return Queue{}, err
	}
	if len(changed) == 0 {
		return Queue{}, unknownQueue(name) // It has just been deleted.
	}
	return changed[0], nil
}

func unknownQueue(name string) error {
	return Refusal(ErrNotFound, "queue_not_found", "", "the queue %q has not been made, and no node has registered it", name)
}

// MakeQueue makes a queue that all executors share, and reports whether it is new. Within a
// second or so it is worked, 100 tasks at a time, by each node whose [Config] names no queues.
func MakeQueue(ctx context.Context, db DB, name string) (queue Queue, created bool, err error) {
	queue, err = changeQueue(ctx, db, name, func() (err error) {
		created, err = store.MakeQueue(ctx, db, name)
		return err
	})
	return queue, created, err
}

// DeleteQueue deletes a queue that has no pending or running task. It gives
// [ErrConflict] for an executor's own queue, and for one that a living node's [Config] names.
func DeleteQueue(ctx context.Context, db DB, name string) error {
	if err := cmp.Or(CallerFrom(ctx).AllowAll("change queues"), checkName("queue", name)); err != nil {
		return err
	}
	refusal, err := store.DeleteQueue(ctx, db, name)
	conflict := func(code, cause string) error {
		return Refusal(ErrConflict, code, "", "cannot delete the queue %q: %s", name, errors.New(cause))
	}
	switch refusal {
	case store.QueueUnknown:
		return unknownQueue(name)
	case store.QueueOfExecutor:
		return conflict("queue_in_use", "it belongs to the executor of that name")
	case store.QueueNamed:
		return conflict("queue_in_use", "a living node has it in its list of queues")
	case store.QueueHasTasks:
		return conflict("queue_not_empty", "it has tasks that are pending or running")
	}
	return explain(err, "delete queue "+name)
}

// Node is a [Runner] as the cluster sees it.
type Node struct {
	ID          string
	Version     string
	Executors   []string
	Queues      []string // those that it works; none on a node that only serves the API
	Running     int
	Alive       bool
	StartedAt   time.Time
	HeartbeatAt time.Time
}

// Nodes returns the living nodes, and those that died in the last hour. One that was stopped is not listed.
func Nodes(ctx context.Context, db DB) ([]Node, error) {
	rows, err := store.Nodes(ctx, db)
	nodes := make([]Node, len(rows))
	for i, row := range rows {
		nodes[i] = Node(row)
	}
	return nodes, explain(err, "read the nodes")
}

// Executors returns the name of every executor that a node or a worker has ever registered.
func Executors(ctx context.Context, db DB) ([]string, error) {
	names, err := store.Executors(ctx, db)
	return names, explain(err, "read the executors")
}
