package alerts

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// hidden stands for a secret, as it does in a callback's headers.
const hidden = "REDACTED"

// quoted matches quoted text, even if it was cut short. A callback's error
// quotes whatever the receiver sent, such as a redirect's target, and that may
// repeat the URL. Go and PostgreSQL read the pattern alike.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?`)

const quotedHidden = `"` + hidden + `"`

// redactEvery is how often stored errors are checked.
const redactEvery = time.Minute

// redactErrors keeps the alert URL out of errors, which are logged, stored and shown in River UI.
func redactErrors(runner *jobs.Runner) {
	runner.Use(func(ctx context.Context, tasks []jobs.Info, next func(context.Context) error) error {
		err := next(ctx)
		if err != nil && isCallback(tasks[0].Executor, tasks[0].Key) {
			return redactedError{err}
		}
		return err
	})
	runner.Duty("redact alerts", func(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error) {
		return redactEvery, redactStored(ctx, pool)
	})
}

// redactedError changes only an error's text, so that it still decides how the task is retried.
type redactedError struct{ cause error }

func (e redactedError) Error() string { return quoted.ReplaceAllString(e.cause.Error(), quotedHidden) }
func (e redactedError) Unwrap() error { return e.cause }

// redactStored rewrites the errors that nodes of the first release have stored, or still do beside this one.
func redactStored(ctx context.Context, pool *pgxpool.Pool) error {
	err := postgres.Exec(ctx, pool, `
		WITH leaking AS (
			SELECT id FROM duetime.river_job
			WHERE key >= $1 AND key < $2 AND (kind = $3) IS TRUE -- by way of the index on key
			  AND EXISTS (SELECT FROM unnest(errors) AS e WHERE e ->> 'error' <> regexp_replace(e ->> 'error', $4, $5, 'g'))
			FOR NO KEY UPDATE SKIP LOCKED
		), history AS (
			UPDATE duetime.attempt SET error = regexp_replace(error, $4, $5, 'g') WHERE task_id = ANY (ARRAY(SELECT id FROM leaking))
		)
		UPDATE duetime.river_job SET errors = ARRAY(
			SELECT e || jsonb_build_object('error', regexp_replace(e ->> 'error', $4, $5, 'g'))
			FROM unnest(errors) WITH ORDINALITY AS stored (e, n) ORDER BY n)
		WHERE id = ANY (ARRAY(SELECT id FROM leaking))`,
		keyPrefix, pastKeyPrefix, webhook.Name, quoted.String(), quotedHidden)
	if err != nil {
		return fmt.Errorf("hide the alert URL in stored errors: %w", err)
	}
	return nil
}
