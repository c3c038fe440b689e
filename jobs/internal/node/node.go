// Package node runs tasks: it is one process's share of the cluster.
//
// A task's way through it: the [alarm] rings when the task falls due, and wakes
// River's fetch; the [queue] claims the task and enters it in the [ledger]; one
// of River's workers runs its [Executor]; the [finisher], or the executor's own
// transaction, ends the attempt behind the fence. Meanwhile the [heartbeat]
// keeps the lease that stops other nodes from rescuing the attempt.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs/internal/store"
)

// Config describes a node. Every field but ListenPool is required.
type Config struct {
	ID        string
	Version   string
	Pool      *pgxpool.Pool // a model for the node's own pools
	Logger    *slog.Logger
	Executors []Executor
	Queues    []string // those to work
	Duties    []Duty
	LaneLimit int
	Lease     time.Duration
	Grace     time.Duration

	// ListenPool is a model for the connection that hears notifications. Without it the node only polls.
	ListenPool *pgxpool.Pool
	// Observe is told of each outcome that the node has written.
	Observe func(*store.Task, store.Outcome, time.Duration)
}

const (
	// statementTimeout bounds the node's own statements, so that a silent connection is given up.
	statementTimeout = 3 * time.Second
	// sharedConcurrency is that of a queue that is not an executor's own.
	sharedConcurrency = 100
)

// Node is a running node.
type Node struct {
	config    Config
	lease     store.Lease
	pools     map[string]*pgxpool.Pool // by purpose
	control   *pgxpool.Pool            // claims, outcomes and the look-ahead
	executors map[string]*worker
	queues    map[string]*queue
	duties    map[string]*duty

	ledger    *ledger
	alarm     *alarm
	finisher  *finisher
	heartbeat *heartbeat
	listener  *listener
	river     *store.River // nil on a node that works no queue

	// background ends when the node has stopped, not when it is asked to.
	background     context.Context
	stopBackground context.CancelFunc
	stopDuties     context.CancelFunc
	loops          sync.WaitGroup
}

// Start registers the node and starts it claiming. Executors get the values of ctx, but not its end.
func Start(ctx context.Context, config Config) (*Node, error) {
	n := &Node{config: config, pools: make(map[string]*pgxpool.Pool), stopDuties: func() {}}
	n.background, n.stopBackground = context.WithCancel(context.WithoutCancel(ctx))
	err := n.build(ctx)
	if err == nil {
		err = n.start(ctx)
	}
	if err != nil {
		n.release()
		return nil, fmt.Errorf("start node %s: %w", config.ID, err)
	}
	return n, nil
}

func (n *Node) build(ctx context.Context) error {
	var failure error
	// Each kind of work has a pool of its own, so that none can starve another.
	fork := func(model *pgxpool.Pool, purpose string, size int) *pgxpool.Pool {
		pool, err := db.Fork(ctx, model, store.SessionTag(n.config.ID)+purpose, size)
		if err != nil {
			failure = errors.Join(failure, err)
			return nil
		}
		n.pools[purpose] = pool
		return pool
	}
	config := n.config

	// A connection for each queue's claim, one for outcomes, and one to spare.
	n.control = fork(config.Pool, "control", min(len(config.Queues), 6)+2)
	n.ledger = newLedger(n.background)
	n.alarm = newAlarm(n.control, config.Queues, n.hear, func(queue string) { n.river.Wake(queue) })
	n.finisher = newFinisher(n.control, config.Logger)
	n.heartbeat = &heartbeat{node: n, pool: fork(config.Pool, "heartbeat", 1)}
	if config.ListenPool != nil {
		n.listener = &listener{model: config.ListenPool, tag: store.SessionTag(config.ID) + "listen", logger: config.Logger}
	}

	n.executors = make(map[string]*worker)
	for _, e := range config.Executors {
		w := &worker{Executor: e, node: n}
		if e.Transactional {
			w.pool = fork(config.Pool, "work:"+e.Name, e.Concurrency)
		}
		n.executors[e.Name] = w
	}
	n.lease = store.Lease{
		ID: config.ID, Version: config.Version, Period: store.ToMicros(config.Lease),
		Executors: append([]string{}, slices.Sorted(maps.Keys(n.executors))...), Queues: []store.NodeQueue{},
	}
	n.queues = make(map[string]*queue)
	for _, name := range config.Queues {
		concurrency, batch := sharedConcurrency, 1
		if owner, ok := n.executors[name]; ok {
			concurrency, batch = owner.Concurrency, cmp.Or(owner.Batch, 1)
		}
		n.queues[name] = &queue{node: n, name: name, batch: batch, lanes: &lanes{limit: config.LaneLimit, running: make(map[string]int)}}
		n.lease.Queues = append(n.lease.Queues, store.NodeQueue{Name: name, Concurrency: concurrency})
	}

	n.duties = make(map[string]*duty)
	dutyPool := fork(config.Pool, "duties", 3)
	for _, d := range config.Duties {
		n.duties[d.Name] = &duty{Duty: d, node: n, pool: dutyPool, logger: config.Logger, nudged: make(chan struct{}, 1)}
	}
	return failure
}

func (n *Node) start(ctx context.Context) error {
	if err := db.CheckMigrated(ctx, n.control); err != nil {
		return err
	}
	// An executor's own queue is known even if this node leaves it to others.
	if err := store.Register(ctx, n.control, n.lease.Executors, slices.Concat(n.lease.Executors, n.config.Queues)); err != nil {
		return err
	}
	if _, err := n.heartbeat.beat(ctx); err != nil {
		return err
	}
	if len(n.queues) > 0 {
		river, err := store.StartRiver(ctx, n.control, n.lease, n.config.Logger, func(queue string, slots int) []store.Work {
			return n.queues[queue].claim(slots)
		})
		if err != nil {
			return err
		}
		n.river = river
		n.loops.Go(func() { n.alarm.run(n.background) })
	}
	n.loops.Go(func() { n.finisher.run(n.background) })
	n.loops.Go(func() { n.heartbeat.run(n.background) })
	if n.listener != nil {
		n.loops.Go(func() { n.listener.run(n.background, n.notices()) })
	}
	return nil
}

// Pools returns the state of the node's pools, by purpose.
func (n *Node) Pools() map[string]*pgxpool.Stat {
	stats := make(map[string]*pgxpool.Stat, len(n.pools))
	for purpose, pool := range n.pools {
		stats[purpose] = pool.Stat()
	}
	return stats
}

// StartDuties has the node do its duties until it is stopped.
func (n *Node) StartDuties() {
	ctx, stop := context.WithCancel(n.background)
	n.stopDuties = stop
	for _, d := range n.duties {
		n.loops.Go(func() { d.run(ctx) })
	}
}

func (n *Node) notices() store.Notices {
	return store.Notices{
		Due:     n.alarm.set,
		Resumed: n.alarm.lookSoon,
		Stop:    n.ledger.stop,
		Duty:    n.nudge,
	}
}

func (n *Node) hear(queue string, due time.Time) {
	if q, ok := n.queues[queue]; ok {
		q.lanes.hear(due)
	}
}

func (n *Node) nudge(duty string) {
	if d, ok := n.duties[duty]; ok {
		signal(d.nudged)
	}
}

// Stop ends the claiming, gives running tasks the grace period, hands back
// those that outlast it, and leaves the cluster.
func (n *Node) Stop() {
	n.stopDuties()
	n.ledger.close()
	if !n.ledger.drain(n.config.Grace) {
		n.ledger.interrupt(errShutdown)
		if !n.ledger.drain(statementTimeout) {
			// These executors ignore their context. The fence stops whatever they do from now on.
			n.finisher.submit(n.ledger.abandon(errShutdown)...)
		}
	}

	ctx, cancel := context.WithTimeout(n.background, statementTimeout)
	defer cancel()
	n.finisher.flush(ctx)
	n.stopBackground()
	n.loops.Wait()

	ctx, cancel = context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	err := store.Leave(ctx, n.control, n.config.ID)
	if n.river != nil {
		err = errors.Join(err, n.river.Stop(ctx))
	}
	if err != nil {
		n.config.Logger.Warn("node stopped uncleanly; other nodes will rescue what it held", "error", err)
	}
	n.release()
}

func (n *Node) release() {
	n.stopBackground()
	for _, w := range n.executors {
		w.abandonTransactions()
	}
	for _, pool := range n.pools {
		if pool.Stat().AcquiredConns() > 0 {
			go pool.Close() // It waits for an executor that may never return.
			continue
		}
		pool.Close()
	}
}

// signal wakes the reader of a channel with room for one, without waiting.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep waits for d or a signal, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
