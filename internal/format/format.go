// Package format keeps a new feature out of the database while a node lives
// that would misread it. A node's format is the number of the newest migration
// in its build, which it records with its lease.
//
// The check cannot stop an older node from starting afterwards. So a feature
// must also be stored in a form on which such a node does not act.
package format

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// A Format is the number of a migration.
type Format int

// The first format that understands each feature.
const (
	TokenQueues Format = 17
	TokenExpiry Format = 22
	// Gates is endpoints, success rules, retry ladders, serials and limits.
	Gates Format = 22
	// Firings is schedules that are manual, or have children, a calendar or shards by instance.
	Firings Format = 25
)

// Require refuses a request's field, with [jobs.ErrConflict], while a node of an older format holds a lease.
func (f Format) Require(ctx context.Context, db postgres.DB, field string) error {
	older, err := postgres.All(ctx, db, pgx.RowTo[string], `
		SELECT id FROM duetime.node WHERE format < $1 AND died_at IS NULL AND expires_at > now() ORDER BY id LIMIT 3`, int(f))
	if err != nil {
		return fmt.Errorf("look for nodes of an older version: %w", err)
	}
	if len(older) == 0 {
		return nil
	}
	detail := fmt.Sprintf("cannot be used until every node is upgraded; those that are too old include %s", strings.Join(older, ", "))
	return &jobs.Error{Kind: jobs.ErrConflict, Code: "upgrade_in_progress", Field: field, Detail: detail}
}
