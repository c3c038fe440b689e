package store

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/duetime/duetime/db"
)

// Work is what one of River's workers does: one claimed task, or a batch that
// is led by it.
type Work struct {
	Task *Task
	Run  func()
}

// River is a River client that keeps its queues, worker slots and stopping,
// and takes three things from its node: when to fetch ([River.Wake]), what a
// fetch returns, and how an attempt ends.
type River struct {
	stop   func(context.Context) error
	queues *river.QueueBundle
	claim  func(queue string, slots int) []Work
	wakes  chan *riverdriver.Notification
	work   sync.Map // *rivertype.JobRow to Work, from the fetch until the worker takes it
}

// NewRiver returns a client that can be woken at once, and does nothing until it is started.
func NewRiver() *River {
	return &River{wakes: make(chan *riverdriver.Notification, 1000), stop: func(context.Context) error { return nil }}
}

// Start starts working a node's queues, each with so many slots. claim is called whenever a queue has been woken and has free slots.
func (r *River) Start(ctx context.Context, pool *pgxpool.Pool, id string, sizes map[string]int, logger *slog.Logger, claim func(queue string, slots int) []Work) error {
	r.claim = claim
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[claimed]) error { return nil }))
	// The work is done in place of the worker, since River would first decode arguments that nothing reads.
	run := river.WorkerMiddlewareFunc(func(_ context.Context, row *rivertype.JobRow, _ func(context.Context) error) error {
		reserveStack(0)
		work, _ := r.work.LoadAndDelete(row)
		work.(Work).Run()
		return nil
	})
	queues := make(map[string]river.QueueConfig)
	for name, size := range sizes {
		queues[name] = river.QueueConfig{MaxWorkers: size}
	}

	client, err := river.NewClient(driver{riverpgxv5.New(pool), r}, &river.Config{
		ID:                     id,
		Schema:                 db.Schema,
		Queues:                 queues,
		Workers:                workers,
		Middleware:             []rivertype.Middleware{run},
		Logger:                 slog.New(warnings{logger.Handler()}),
		FetchCooldown:          river.FetchCooldownMin,
		FetchPollInterval:      time.Hour, // the node's alarm has one poll for all queues
		JobTimeout:             -1,
		LeaderElectionDisabled: true,
	})
	if err == nil {
		// River would take the end of ctx for a hard stop.
		err = client.Start(context.WithoutCancel(ctx))
	}
	if err != nil {
		return fmt.Errorf("start River: %w", err)
	}
	r.stop, r.queues = client.Stop, client.Queues()
	return nil
}

// AddQueue starts working one more queue.
func (r *River) AddQueue(name string, size int) error {
	return r.queues.Add(name, river.QueueConfig{MaxWorkers: size})
}

// RemoveQueue stops working a queue, and waits for its running tasks.
func (r *River) RemoveQueue(ctx context.Context, name string) error {
	return r.queues.Remove(ctx, name)
}

// reserveStack grows a new goroutine's stack at once to what a callback needs.
// Grown step by step, from deep within the call, it took a tenth of a node's time in a burst.
//
//go:noinline
func reserveStack(i int) byte {
	var room [10 << 10]byte
	return room[i]
}

// Wake has River fetch from a queue as soon as it has a free slot.
func (r *River) Wake(queue string) {
	select {
	case r.wakes <- &riverdriver.Notification{Topic: "river_insert", Payload: `{"queue":"` + queue + `"}`}:
	default: // River has stopped reading, or has a thousand wakes before this one.
	}
}

// Stop ends the fetching, and waits for the workers until ctx ends.
func (r *River) Stop(ctx context.Context) error { return r.stop(ctx) }

// claimed is the one kind that River's workers see. The claim has already
// passed over the executors that this node lacks.
type claimed struct{}

func (claimed) Kind() string { return "claimed" }

// warnings keeps River's routine reports out of the log.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

// driver is River's pgx driver with the overrides below. That interface is
// unstable: package jobs has tests that fail if an upgrade changes what they rely on.
type driver struct {
	*riverpgxv5.Driver
	river *River
}

// If River renamed one of these methods, ours would remain, never be called, and
// let River's own claim and completion through. A program may link a newer River
// than duetime asks for, so that must stop its build: River's interfaces have to
// contain these, with these signatures, and so must the types that override them.
type (
	driverOverrides interface {
		GetExecutor() riverdriver.Executor
		GetListener(*riverdriver.GetListenenerParams) riverdriver.Listener
	}
	executorOverrides interface {
		JobGetAvailable(context.Context, *riverdriver.JobGetAvailableParams) (*riverdriver.JobGetAvailableResult, error)
		JobSetStateIfRunningMany(context.Context, *riverdriver.JobSetStateIfRunningManyParams) ([]*rivertype.JobRow, error)
		QueueCreateOrSetUpdatedAt(context.Context, *riverdriver.QueueCreateOrSetUpdatedAtParams) (*rivertype.Queue, error)
		QueueGet(context.Context, *riverdriver.QueueGetParams) (*rivertype.Queue, error)
	}
)

var (
	_, _ driverOverrides   = riverdriver.Driver[pgx.Tx](nil), driver{}
	_, _ executorOverrides = riverdriver.Executor(nil), executor{}
)

func (d driver) GetExecutor() riverdriver.Executor {
	return executor{d.Driver.GetExecutor(), d.river}
}

func (d driver) GetListener(*riverdriver.GetListenenerParams) riverdriver.Listener {
	return listener(d.river.wakes)
}

type executor struct {
	riverdriver.Executor
	river *River
}

// JobGetAvailable is the claim.
func (e executor) JobGetAvailable(_ context.Context, params *riverdriver.JobGetAvailableParams) (*riverdriver.JobGetAvailableResult, error) {
	var result riverdriver.JobGetAvailableResult
	for _, work := range e.river.claim(params.Queue, params.MaxToLock) {
		t := work.Task
		row := &rivertype.JobRow{
			ID: t.ID, Kind: claimed{}.Kind(), Queue: t.Queue, State: rivertype.JobStateRunning, ScheduledAt: t.RunAt,
			EncodedArgs: []byte("{}"), Metadata: []byte("{}"),
		}
		e.river.work.Store(row, work)
		result.Jobs = append(result.Jobs, row)
	}
	return &result, nil
}

// JobSetStateIfRunningMany is River's completion. It has no fence, and the
// node has already finished the attempt behind one, so it must change nothing.
func (executor) JobSetStateIfRunningMany(context.Context, *riverdriver.JobSetStateIfRunningManyParams) ([]*rivertype.JobRow, error) {
	return nil, nil
}

// QueueCreateOrSetUpdatedAt and QueueGet hide a pause from River, which would
// notice its end up to a minute late. The claim checks for one itself.
func (executor) QueueCreateOrSetUpdatedAt(_ context.Context, params *riverdriver.QueueCreateOrSetUpdatedAtParams) (*rivertype.Queue, error) {
	return &rivertype.Queue{Name: params.Name, Metadata: params.Metadata}, nil
}

func (executor) QueueGet(_ context.Context, params *riverdriver.QueueGetParams) (*rivertype.Queue, error) {
	return &rivertype.Queue{Name: params.Name, Metadata: []byte("{}")}, nil
}

// listener feeds River's notifier from within the process.
type listener <-chan *riverdriver.Notification

func (l listener) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	select {
	case wake := <-l:
		return wake, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (listener) Close(context.Context) error            { return nil }
func (listener) Connect(context.Context) error          { return nil }
func (listener) Listen(context.Context, string) error   { return nil }
func (listener) Ping(context.Context) error             { return nil }
func (listener) Schema() string                         { return db.Schema }
func (listener) SetAfterConnectExec(string)             {}
func (listener) Unlisten(context.Context, string) error { return nil }
