package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/wait"
)

// livingNodes finds the nodes that hold a lease. While a migration is pending, each is of an older version.
const livingNodes = `SELECT id FROM duetime.node WHERE died_at IS NULL AND expires_at > clock_timestamp() ORDER BY id`

// awaitNodes waits until no older node is alive.
func awaitNodes(ctx context.Context, db postgres.DB) error {
	const message = "the migration waits for these nodes of an older version: stop them, or run `duetime migrate --now`"
	return await(ctx, db, 0, message, "nodes", livingNodes)
}

// The conditions for [awaitTransactions].
const (
	// A transaction does not see that a function was replaced until it next takes a lock, so any may still call an unguarded one.
	anyTransaction = `true`
	holdingOurs    = `l.pid IN (SELECT pid FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE relnamespace = 'duetime'::regnamespace)`
)

// awaitTransactions waits for the end of those transactions in this database that are open now, and meet a condition.
// It reads only what PostgreSQL shows to every role. A session without a user is autovacuum's, which gives way by itself.
func awaitTransactions(ctx context.Context, db postgres.DB, condition string) error {
	const from = ` FROM pg_locks l JOIN pg_stat_activity a USING (pid) WHERE locktype = 'virtualxid' AND virtualxid = virtualtransaction AND `
	open, err := postgres.All(ctx, db, pgx.RowTo[string],
		`SELECT virtualxid`+from+`datname = current_database() AND usesysid IS NOT NULL AND l.pid <> pg_backend_pid() AND `+condition)
	if err != nil {
		return fmt.Errorf("look for open transactions: %w", err)
	}
	const message = "the migration waits for the open transactions of these processes: let them end, or end them with pg_terminate_backend"
	return await(ctx, db, 2*time.Second, message, "processes", `SELECT pid::text`+from+`virtualxid = ANY ($1::text[])`, open)
}

// await polls a query until it finds nothing. After a quiet period it logs what it finds, and does so again every 10 s.
func await(ctx context.Context, db postgres.DB, quiet time.Duration, message, key, query string, args ...any) error {
	for nextLog := time.Now().Add(quiet); ; {
		found, err := postgres.All(ctx, db, pgx.RowTo[string], query, args...)
		if err == nil && len(found) == 0 || err != nil && (postgres.Refused(err) || !postgres.Unavailable(err)) {
			return err
		}
		if err == nil && !time.Now().Before(nextLog) {
			slog.WarnContext(ctx, message, key, strings.Join(found, ","))
			nextLog = time.Now().Add(10 * time.Second)
		}
		if !wait.Sleep(ctx, 100*time.Millisecond, nil) {
			return fmt.Errorf("%w while waiting for the %s %s", ctx.Err(), key, strings.Join(found, ", "))
		}
	}
}
