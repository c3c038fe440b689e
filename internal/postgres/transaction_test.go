package postgres_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestTransactionSendsTheSettingsOnlyToASessionThatMayLackThem(t *testing.T) {
	ctx, observer := t.Context(), jobstest.Database(t)
	for name, own := range map[string]bool{"own": true, "caller's": false} {
		t.Run(name, func(t *testing.T) {
			config := observer.Config()
			config.MaxConns, config.ConnConfig.RuntimeParams["statement_timeout"] = 1, "1h"
			if own {
				postgres.Own(config)
			}
			pool := check.Must(pgxpool.NewWithConfig(ctx, config))
			defer pool.Close()

			var sent bool
			var timeouts string
			err := postgres.Transact(ctx, pool, func(tx pgx.Tx) error {
				err := observer.QueryRow(ctx, `SELECT query LIKE '%set_config%' FROM pg_stat_activity WHERE pid = $1`, tx.Conn().PgConn().PID()).Scan(&sent)
				if err != nil {
					return err
				}
				return tx.QueryRow(ctx, `SELECT current_setting('statement_timeout') || ' ' || current_setting('lock_timeout')`).Scan(&timeouts)
			}, "lock_timeout = '2s'")
			if held := pool.Stat().AcquiredConns(); err != nil || sent == own || timeouts != "0 2s" || held != 0 {
				t.Errorf("sent the settings: %t; timeouts %q; %d connections still held; error %v", sent, timeouts, held, err)
			}
		})
	}
}
