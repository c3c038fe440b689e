package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs/internal/store"
)

// dutyTimeout bounds one step of a duty.
const dutyTimeout = 30 * time.Second

// A Duty is a chore that every node does. Step does a bounded share of it, and
// returns how long to wait before the next: 0 if there is more to do.
type Duty struct {
	Name string
	Step func(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error)
}

type duty struct {
	Duty
	node   *Node
	pool   *pgxpool.Pool
	logger *slog.Logger
	nudged chan struct{}
}

func (d *duty) run(ctx context.Context) {
	for wait := time.Duration(0); sleep(ctx, wait, d.nudged); {
		var err error
		if wait, err = d.step(ctx); err == nil || ctx.Err() != nil {
			continue
		}
		wait = time.Second
		if db.Unavailable(err) || errors.Is(err, context.Canceled) { // by the end of an outage
			d.pool.Reset()
		} else {
			d.logger.Error("duty failed", "duty", d.Name, "error", err)
		}
	}
}

func (d *duty) step(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, dutyTimeout)
	defer cancel()
	// A step that hangs on a silent connection is given up when the heartbeat finds the database back.
	defer context.AfterFunc(d.node.heartbeat.untilRecovery(), cancel)()
	return d.Step(ctx, d.pool)
}

// finish does the duty until it has nothing more to do at present.
func (d *duty) finish(ctx context.Context) error {
	for {
		wait, err := d.step(ctx)
		if err != nil {
			return fmt.Errorf("duty %s: %w", d.Name, err)
		}
		if wait > 0 {
			return nil
		}
	}
}

// Retention is the duty of deleting finished tasks.
func Retention(retain, retainFailed time.Duration) Duty {
	const most = 1000
	return Duty{"retention", func(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error) {
		deleted, err := store.Prune(ctx, pool, retain, retainFailed, most)
		if deleted >= most {
			return 0, err
		}
		return min(max(retain/10, 100*time.Millisecond), 10*time.Second), err
	}}
}

// Dependants is the duty of releasing or cancelling tasks whose parents have ended.
func Dependants() Duty {
	const most = 200
	return Duty{store.DependantsDuty, func(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error) {
		seen, err := store.ReleaseDependants(ctx, pool, most)
		if seen > 0 {
			return 0, err // Cancelling a child settles its own children.
		}
		return time.Hour, err // Notifications and the heartbeat nudge it.
	}}
}
