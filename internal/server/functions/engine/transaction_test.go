package engine

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// This leaves out the JavaScript engine, in which so many statements take most of a minute under the race detector.
func TestAnAttemptsStatementsAreLimited(t *testing.T) {
	pool := jobstest.Database(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	e, err := New(ctx, Config{Pool: pool, Model: pool, Lease: time.Hour})
	check.OK(t, err)
	defer e.Close()
	tx := e.database.transaction(e.newFunction("f"), "")
	defer tx.end()

	ran := 0
	for err == nil && ran <= 10_000 {
		err = tx.use(ctx, func(conn *pgx.Conn) error {
			ran++
			return conn.Ping(ctx)
		})
	}
	if ran != 10_000 || tx.aborted() == nil || !strings.Contains(err.Error(), "an attempt may run 10000 statements") {
		t.Errorf("%d statements ran, and then: %v; the transaction: %v", ran, err, tx.aborted())
	}
}
