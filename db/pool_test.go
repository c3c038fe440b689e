package db_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestApplicationCanListenOnAPoolFromOpen(t *testing.T) {
	t.Parallel()
	conn, err := jobstest.Database(t).Acquire(t.Context())
	ok(t, err)
	defer conn.Release()
	_, err = conn.Exec(t.Context(), `LISTEN theirs; NOTIFY theirs, 'hello'`)
	ok(t, err)
	if heard, err := conn.Conn().WaitForNotification(t.Context()); err != nil || heard.Payload != "hello" {
		t.Fatalf("got %v, %v", heard, err)
	}
}

func TestMalformedURLIsRefusedWithoutShowingItsPassword(t *testing.T) {
	_, err := db.Open(t.Context(), "postgres://shop:hunter2#x@host:port/db")
	if err == nil || strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Fatalf("got %v", err)
	}
}

func TestOnlyAnErrorThatMayPassIsUnavailability(t *testing.T) {
	for code, want := range map[string]bool{"57P01": true, "08P01": true, "25006": true, "25P02": false, "23505": false, "": false} {
		if got := db.Unavailable(fmt.Errorf("add: %w", &pgconn.PgError{Code: code})); got != want {
			t.Errorf("code %q: got %t, want %t", code, got, want)
		}
	}
}
