package functions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/auditlog"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

const maxSecret = 16 << 10

// Secret is a secret without its value, which only a function's code is ever given.
type Secret struct {
	Name string
	// UsedBy are the functions whose current versions name it.
	UsedBy     []string
	ModifiedAt time.Time
	ModifiedBy string
}

const secretColumns = `
	s.name, ARRAY(SELECT name FROM duetime.function JOIN duetime.function_version USING (name, version) WHERE s.name = ANY (secrets) ORDER BY name),
	s.modified_at, s.modified_by`

var secretName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// checkSecretName does not quote the name, which may be a value in the wrong place.
func checkSecretName(field, name string) error {
	if !secretName.MatchString(name) || name == "__proto__" {
		return jobs.Invalid(field, "a secret's name is up to 64 letters, digits and _, and starts with no digit, as PAY_KEY")
	}
	return nil
}

// PutSecret sets a secret, for every attempt that starts afterwards.
func PutSecret(ctx context.Context, db jobs.DB, name, value string) (secret Secret, created bool, err error) {
	switch err := checkSecretName("name", name); {
	case err != nil:
		return Secret{}, false, err
	case strings.TrimSpace(value) == "" || !storable(value):
		return Secret{}, false, jobs.Invalid("value", "is missing, or is not UTF-8 text")
	case len(value) > maxSecret:
		return Secret{}, false, jobs.Refusal(jobs.ErrTooLarge, "too_large", "value", "is over the limit of 16 KiB")
	}
	text, _ := json.Marshal(value) // A string cannot fail.
	scan := func(row pgx.CollectableRow) (s Secret, err error) {
		err = row.Scan(&s.Name, &s.UsedBy, &s.ModifiedAt, &s.ModifiedBy, &created)
		return s, err
	}
	err = postgres.Atomically(ctx, db, func(tx postgres.DB) (err error) {
		secret, err = postgres.One(ctx, tx, scan, `
			INSERT INTO duetime.function_secret AS s VALUES ($1, $2, duetime.clock(), $3)
			ON CONFLICT (name) DO UPDATE SET value = $2, modified_at = excluded.modified_at, modified_by = $3
			RETURNING `+secretColumns+`, xmax = 0`, name, jobs.KeyringFrom(ctx).Seal(text, attempt.SecretAAD(name)), jobs.CallerFrom(ctx).Name)
		if err != nil {
			return err
		}
		return auditlog.RecordAction(ctx, tx, auditlog.PutAction(created), "secret:"+name)
	})
	if err != nil {
		return Secret{}, false, fmt.Errorf("set secret %s: %w", name, err)
	}
	return secret, created, nil
}

// DeleteSecret deletes a secret. The attempts of a function that still names it fail, and say so.
func DeleteSecret(ctx context.Context, db postgres.Beginner, name string) (Secret, error) {
	if err := checkSecretName("name", name); err != nil {
		return Secret{}, err
	}
	var secret Secret
	err := postgres.Transact(ctx, db, func(tx pgx.Tx) (err error) {
		secret, err = postgres.One(ctx, tx, pgx.RowToStructByPos[Secret],
			`DELETE FROM duetime.function_secret s WHERE name = $1 RETURNING `+secretColumns, name)
		if err != nil {
			return err
		}
		return auditlog.RecordAction(ctx, tx, "deleted", "secret:"+name)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return Secret{}, jobs.Refusal(jobs.ErrNotFound, "secret_not_found", "", "no secret is named %s", name)
	} else if err != nil {
		return Secret{}, fmt.Errorf("delete secret %s: %w", name, err)
	}
	return secret, nil
}

// Secrets returns them all, in order of name.
func Secrets(ctx context.Context, db jobs.DB) ([]Secret, error) {
	secrets, err := postgres.All(ctx, db, pgx.RowToStructByPos[Secret], `SELECT `+secretColumns+` FROM duetime.function_secret s ORDER BY name`)
	if err != nil {
		return nil, fmt.Errorf("list the secrets: %w", err)
	}
	return secrets, nil
}
