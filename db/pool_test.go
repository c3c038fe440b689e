package db_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestApplicationCanListenOnAPoolFromOpen(t *testing.T) {
	t.Parallel()
	conn := check.Must(jobstest.Database(t).Acquire(t.Context()))
	defer conn.Release()
	check.Must(conn.Exec(t.Context(), `LISTEN theirs; NOTIFY theirs, 'hello'`))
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
		check.Equal(t, "code "+code, db.Unavailable(fmt.Errorf("add: %w", &pgconn.PgError{Code: code})), want)
	}
}

func TestLoginThatPgBouncerRefusesIsNoOutage(t *testing.T) {
	for message, want := range map[string]bool{
		"SASL authentication failed": false, "password authentication failed": false, "no such database: shop": false,
		"unsupported startup parameter: search_path": false, "SSL required": false, "not allowed": false,
		"no more connections allowed (max_client_conn)": true, "query_wait_timeout": true, "server conn crashed?": true,
	} {
		check.Equal(t, message, db.Unavailable(&pgconn.PgError{Code: "08P01", Message: message}), want)
	}
}

func TestOtherDriversURLsWorkOrSayWhatToWrite(t *testing.T) {
	const advice = "postgres://user:password@host:5432/name"
	for url, want := range map[string]string{
		"jdbc:postgresql://127.0.0.1:5433/shop?user=app":                                "127.0.0.1 5433 shop app ",
		"jdbc:postgresql://db.example/shop?user=app&password=hunter2+%26&sslmode=allow": "db.example 5432 shop app hunter2 &",
		"host=db.example port=1 dbname=shop user=app password='a;b=c'":                  "db.example 1 shop app a;b=c",
		"jdbc:postgresql://db.example/shop?password=hunter2&ssl=true&currentSchema=x":   "leave out currentSchema, ssl,",
		"jdbc:mysql://db.example/shop?password=hunter2":                                 advice,
		"r2dbc:postgresql://db.example/shop?password=hunter2":                           advice,
		"postgresql+psycopg2://app:hunter2@db.example/shop?sslmode=require":             advice,
		`"postgres://app:hunter2@db.example/shop?sslmode=require"`:                      advice,
		"DATABASE_URL=postgres://app:hunter2@db.example/shop":                           advice,
		"Host=db.example;Username=app;Password=hunter2":                                 advice,
		"host=db.example;username=app;password=hunter2":                                 advice,
	} {
		pool, err := db.Open(t.Context(), url) // It connects to nothing.
		if err != nil {
			if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v, want %q", url, err, want)
			}
			continue
		}
		c := pool.Config().ConnConfig
		check.Equal(t, url, fmt.Sprint(c.Host, " ", c.Port, " ", c.Database, " ", c.User, " ", c.Password), want)
		pool.Close()
	}
}
