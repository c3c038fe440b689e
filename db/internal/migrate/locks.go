package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/wait"
)

// While a migration waits for the job table, every other user of it waits behind. So it
// gives way after a short while, lets the holders finish, and tries again for twice as long.
const firstLockWait, longestLockWait = 500 * time.Millisecond, 8 * time.Second

// otherLockWait is the wait for any other table. Its holder may be waiting for the job table
// in turn, and the migration must give way before PostgreSQL ends that one as a deadlock.
const otherLockWait = 100 * time.Millisecond

const ownTables = `
	SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
	WHERE relnamespace = 'duetime'::regnamespace AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')`

// lockTables locks all of duetime's tables, so that no migration waits for one halfway, and no older node can take a lease.
func (m *migrator) lockTables(ctx context.Context, tx pgx.Tx) error {
	tables, err := postgres.One(ctx, tx, pgx.RowTo[string], ownTables)
	if err != nil {
		return err
	}
	// The first lock holds up no task, and is waited for long enough that autovacuum gives way. The job table
	// comes next, as in the guards. Sessions of the nodes that are being replaced may then hold others, and be waiting for that.
	_, err = tx.Exec(ctx, fmt.Sprintf(`
		LOCK TABLE %[1]s IN SHARE UPDATE EXCLUSIVE MODE;
		SET LOCAL lock_timeout = %[2]d;
		LOCK TABLE duetime.river_job;
		SELECT duetime.end_sessions('duetime ' || id || ' ') FROM duetime.node WHERE %[4]t;
		SET LOCAL lock_timeout = %[3]d;
		LOCK TABLE %[1]s`, tables, m.lockWait.Milliseconds(), otherLockWait.Milliseconds(), m.now))
	return err
}

// giveWay lets others use the tables for at least as long as the migration may have held them up.
func (m *migrator) giveWay(ctx context.Context, cause error) error {
	slog.WarnContext(ctx, "the migration gives way to transactions that hold duetime's tables, and will try again", "error", cause)
	wait.Sleep(ctx, m.lockWait, nil)
	m.lockWait = min(2*m.lockWait, longestLockWait)
	return awaitTransactions(ctx, m.pool, holdingOurs)
}
