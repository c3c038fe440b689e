package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/wait"
	"github.com/duetime/duetime/jobs/internal/store"
)

// maxRefusedPause is the longest wait before an outcome that the database keeps refusing is sent again.
const maxRefusedPause = 8 * time.Second

// runRetries writes the outcomes that have been set aside, for as long as there are any.
func (f *finisher) runRetries(ctx context.Context) {
	for wait.ForSignal(ctx, f.wakeRetry) {
		for f.retryOnce(ctx) && wait.Sleep(ctx, retryPause, nil) {
			continue
		}
	}
}

// retryOnce tries the outcomes whose turn has come, and reports whether any are still set aside.
func (f *finisher) retryOnce(ctx context.Context) (left bool) {
	now := time.Now()
	for {
		group := f.pick(func(s *submission) bool { return s.setAside && s.retryAt.Before(now) })
		// Those that have failed alone go last, where they spoil the fewest halves.
		slices.SortFunc(group, func(a, b *submission) int { return a.failures - b.failures })
		if len(group) == 0 || !f.bisect(ctx, group) {
			return len(f.pick(func(s *submission) bool { return s.setAside })) > 0
		}
	}
}

// bisect writes a group or, if that fails, its halves, until each outcome at
// fault stands alone. It gives up, and returns false, if the fault is the database's.
func (f *finisher) bisect(ctx context.Context, group []*submission) (goOn bool) {
	_, err := f.write(ctx, group)
	if err == nil {
		return true
	}
	_, answered := errors.AsType[*pgconn.PgError](err)
	if ctx.Err() != nil || db.Unavailable(err) && !f.answers(ctx) {
		return false // The heartbeat reports outages.
	}
	f.report(group[0], err)
	switch {
	case answered && db.Unavailable(err):
		return false // It is read-only or full, which is no fault of these outcomes.
	case len(group) == 1:
		f.refused(group[0], err)
		return true
	}
	half := len(group) / 2
	return f.bisect(ctx, group[:half]) && f.bisect(ctx, group[half:])
}

// answers tells a database that is away from a statement that was too slow for it.
func (f *finisher) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return f.pool.Ping(ctx) == nil
}

// report makes a failed retry the node's own failure, unless it has written other outcomes meanwhile.
func (f *finisher) report(s *submission, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil && f.writes == s.writes {
		f.failure = fmt.Errorf("write the outcomes of tasks: %w", err)
		f.logger.Warn("outcomes cannot be written; they are kept, and the node is not ready until one is", "error", err)
	}
}

// refused deals with an outcome that has failed alone. If what it holds is at
// fault, a plainer one takes its place. Otherwise it is kept, and tried ever less often.
func (f *finisher) refused(s *submission, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if plainer, ok := simplify(s.outcome, s.failures, err); ok {
		f.logger.Error("an outcome could not be stored as it was", "task", s.outcome.ID, "outcome", s.outcome.Ending, "stored_as", plainer.Ending, "error", err)
		s.outcome = plainer
	} else if s.retryAt = time.Now().Add(min(retryPause<<min(s.failures, 8), maxRefusedPause)); s.failures%64 == 0 {
		f.logger.Error("an outcome cannot be written; it is kept, and its task stays running", "task", s.outcome.ID, "outcome", s.outcome.Ending, "error", err)
	}
	s.failures++
}

// simplify returns an outcome without what the database may have objected to:
// first its texts and times, and then its retry. A success is never made a failure.
func simplify(o store.Outcome, failures int, err error) (_ store.Outcome, ok bool) {
	const dataException, limitExceeded = "22", "54"
	pgErr, answered := errors.AsType[*pgconn.PgError](err)
	if !answered || !strings.HasPrefix(pgErr.Code, dataException) && !strings.HasPrefix(pgErr.Code, limitExceeded) {
		return o, false
	}
	plainer := store.Outcome{Fence: o.Fence, Ending: o.Ending, Error: fmt.Sprintf("its outcome could not be stored in full: %+q", pgErr.Message)}
	switch {
	case o.Ending == attempt.Succeeded:
	case failures == 0:
		plainer.Wait, plainer.Until = o.Wait, o.Until
	default:
		plainer.Ending = attempt.Fatal
	}
	return plainer, plainer != o
}
