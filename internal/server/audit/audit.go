// Package audit reads the audit trail, which package auditlog writes.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Entry is a change to something other than one task.
type Entry struct {
	jobs.Event
	// Subject is "bulk", or a kind and a name, such as "queue:mail".
	Subject string

	number int64
}

// Query asks for a page of entries.
type Query struct {
	Subject string // all, if empty
	Limit   int    // 100 by default
	Cursor  string // as returned with the page before
}

// List returns a page of entries, newest first, and the next page's cursor, which is empty at the end.
func List(ctx context.Context, db jobs.DB, q Query) (entries []Entry, next string, err error) {
	before, err := strconv.ParseInt(cmp.Or(q.Cursor, strconv.FormatInt(math.MaxInt64, 10)), 10, 64)
	if err != nil {
		return nil, "", jobs.Invalid("cursor", "%.80q is not one that a list has returned", q.Cursor)
	}
	if !utf8.ValidString(q.Subject) || strings.ContainsFunc(q.Subject, unicode.IsControl) {
		return nil, "", jobs.Invalid("subject", "%.80q is not text without control characters", q.Subject)
	}
	limit := cmp.Or(q.Limit, 100)
	// Not prepared, so that it is planned for the one index or the other.
	entries, err = postgres.All(ctx, db, scan, `
		SELECT number, at, coalesce(actor, ''), action, subject, old::text, new::text FROM duetime.audit
		WHERE number < $1 AND ($2 = '' OR subject = $2) ORDER BY number DESC LIMIT $3`, pgx.QueryExecModeExec, before, q.Subject, limit+1)
	if err != nil {
		return nil, "", fmt.Errorf("read the audit trail: %w", err)
	}
	if len(entries) > limit {
		entries, next = entries[:limit], strconv.FormatInt(entries[limit-1].number, 10)
	}
	return entries, next, nil
}

func scan(row pgx.CollectableRow) (e Entry, err error) {
	err = row.Scan(&e.number, &e.At, &e.By, &e.Action, &e.Subject, (*[]byte)(&e.From), (*[]byte)(&e.To))
	return e, err
}
