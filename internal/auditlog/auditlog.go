// Package auditlog writes the audit trail: who has changed anything but a single task.
//
// Whatever makes such a change records it here, in the same transaction, so that no way in is
// missed. Only a queue's pause is left to a trigger, since River writes that too: see db/sql/river.sql.
package auditlog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/duetime/duetime/internal/auth"
	"github.com/duetime/duetime/internal/postgres"
)

// Record adds an entry in the name of the context's caller. subject is a kind and a name, such as "queue:mail".
// before is nil for something new, and after for something deleted. Both are stored as JSON, so they must hold no secret.
func Record[B, A any](ctx context.Context, tx postgres.DB, action, subject string, before *B, after *A) error {
	both, err := json.Marshal(struct {
		Before *B `json:"before,omitempty"`
		After  *A `json:"after,omitempty"`
	}{before, after})
	if err == nil {
		err = postgres.Exec(ctx, tx, `SELECT duetime.record_audit($1, $2, $3, $4::text::jsonb -> 'before', $4::text::jsonb -> 'after')`,
			auth.From(ctx).Name, action, subject, string(both))
	}
	if err != nil {
		return fmt.Errorf("record that %s was %s: %w", subject, action, err)
	}
	return nil
}

// RecordAction is [Record] for an entry that has no more to say than what was done.
func RecordAction(ctx context.Context, tx postgres.DB, action, subject string) error {
	return Record[struct{}, struct{}](ctx, tx, action, subject, nil, nil)
}

// PutAction is the action of a put: "created" or "edited".
func PutAction(created bool) string {
	if created {
		return "created"
	}
	return "edited"
}
