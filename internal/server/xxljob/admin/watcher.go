package admin

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/xxljob/protocol"
)

// watchDuty names the duty that takes runs. duetime.xxl_job_put_back nudges it too.
const watchDuty = "xxl-job runs"

const (
	takeEvery = 500 * time.Millisecond
	// maxTaken bounds one take, and maxStoring the polls that may wait for the database
	// before the next. Runs that were taken faster than they can be stored would outlast their hold.
	maxTaken   = 128
	maxStoring = 128
	// While the node dispatches a burst of attempts, it takes no runs for up to maxYield. An end can wait, and a start is late.
	burst    = 64
	maxYield = 2 * time.Second
)

// A watcher takes runs, and polls each in a goroutine of its own, so that a slow executor delays no other's.
type watcher struct {
	pool   *pgxpool.Pool
	client protocol.Client
	logger *slog.Logger

	ctx              context.Context
	stop             context.CancelFunc
	polls            sync.WaitGroup
	polling, storing atomic.Int32
	dispatching      atomic.Int32
	calmAt           time.Time // when a step last found no burst

	mu          sync.Mutex
	first, last time.Time // of an unbroken series of takes
}

func newWatcher(ctx context.Context, pool *pgxpool.Pool, client protocol.Client, logger *slog.Logger) *watcher {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	return &watcher{pool: pool, client: client, logger: logger, ctx: ctx, stop: stop}
}

func (w *watcher) step(ctx context.Context, _ *pgxpool.Pool) (time.Duration, error) {
	free := min(concurrency-int(w.polling.Load()), maxTaken)
	if w.yields() || free == 0 || w.storing.Load() >= maxStoring {
		return takeEvery / 10, nil
	}
	// A take that is cut off by a stop would leave its runs held by nobody.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	began := time.Now()
	runs, err := take(ctx, w.pool, free)
	if err != nil {
		if postgres.Unavailable(err) {
			w.pool.Reset()
		}
		return 0, err
	}
	w.recordTake()
	for _, r := range runs {
		w.polling.Add(1)
		w.polls.Go(func() {
			defer w.polling.Add(-1)
			if err := w.poll(w.ctx, r); err != nil && !postgres.Unavailable(err) {
				w.logger.Warn("cannot store what an xxl-job executor has said of a run", "key", r.Key, "error", err)
			}
		})
	}
	if len(runs) == free {
		return 0, nil
	}
	// Behind an old snapshot a take reads past dead rows, so it becomes rarer as it becomes slower.
	return min(max(takeEvery, 10*time.Since(began)), hold/2), nil
}

func (w *watcher) yields() bool {
	if w.dispatching.Load() < burst {
		w.calmAt = time.Now()
		return false
	}
	return time.Since(w.calmAt) < maxYield
}

func (w *watcher) recordTake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if now.Sub(w.last) > hold {
		w.first = now
	}
	w.last = now
}

// watchedFor reports whether this node and its database have been up for the last d, so that executors could register.
func (w *watcher) watchedFor(d time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.last) <= hold && time.Since(w.first) >= d
}

// close gives the polls that are under way a moment to end, cuts their calls short, and waits for them.
func (w *watcher) close() {
	defer w.stop()
	defer time.AfterFunc(time.Second, w.stop).Stop()
	w.polls.Wait()
	w.pool.Close()
}
