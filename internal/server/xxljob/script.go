package xxljob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/auditlog"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// MaxSource is the size of the largest script, in bytes. It travels in every run.
const MaxSource = 512 << 10

// A Script is the code of a GLUE job. Whoever writes one runs code on the executors, so only an admin may.
type Script struct {
	Name       string
	Type       string // xxl-job's glueType
	Source     string
	ModifiedAt time.Time
	ModifiedBy string
}

// Validate makes the checks that need no database. [PutScript] calls it.
func (s Script) Validate() error {
	switch {
	case len(s.Source) > MaxSource:
		return jobs.Refusal(jobs.ErrTooLarge, "too_large", "source", "%d bytes is over the limit of %d KiB", len(s.Source), MaxSource>>10)
	case strings.TrimSpace(s.Source) == "":
		return jobs.Invalid("source", "is empty")
	case !utf8.ValidString(s.Source) || strings.Contains(s.Source, "\x00"):
		return jobs.Invalid("source", "must be UTF-8 text, with no NUL")
	}
	return cmp.Or(jobs.CheckKey("name", s.Name),
		checkChoice("type", s.Type, "GLUE_GROOVY", "GLUE_SHELL", "GLUE_PYTHON", "GLUE_PYTHON2", "GLUE_PHP", "GLUE_NODEJS", "GLUE_POWERSHELL"))
}

const scriptColumns = `name, type, source, modified_at, modified_by`

// PutScript stores a script. One that is stored as it is stays untouched, or executors would load it again.
func PutScript(ctx context.Context, db postgres.DB, s Script) (stored Script, created bool, err error) {
	if err := s.Validate(); err != nil {
		return stored, false, err
	}
	err = postgres.Atomically(ctx, db, func(tx postgres.DB) error {
		// Executors compare the time in milliseconds, so each change moves it by at least one.
		written, err := postgres.All(ctx, tx, pgx.RowTo[bool], `
			INSERT INTO duetime.xxl_job_script AS s VALUES ($1, $2, $3, duetime.clock(), $4)
			ON CONFLICT (name) DO UPDATE
			SET type = $2, source = $3, modified_by = $4, modified_at = greatest(excluded.modified_at, s.modified_at + interval '1 millisecond')
			WHERE (s.type, s.source) <> ($2, $3) RETURNING xmax = 0`, s.Name, s.Type, s.Source, jobs.CallerFrom(ctx).Name)
		if len(written) == 0 {
			return err
		}
		created = written[0]
		return auditlog.RecordAction(ctx, tx, auditlog.PutAction(created), "xxl-job-script:"+s.Name)
	})
	if err != nil {
		return stored, false, fmt.Errorf("store the script %q: %w", s.Name, err)
	}
	stored, err = GetScript(ctx, db, s.Name)
	return stored, created, err
}

// GetScript returns a script.
func GetScript(ctx context.Context, db jobs.DB, name string) (Script, error) {
	return oneScript(ctx, db, "read", name, `SELECT `+scriptColumns+` FROM duetime.xxl_job_script WHERE name = $1`)
}

// DeleteScript deletes a script, and returns it. A task that names it will fail.
func DeleteScript(ctx context.Context, db postgres.Beginner, name string) (script Script, err error) {
	err = postgres.Transact(ctx, db, func(tx pgx.Tx) (err error) {
		script, err = oneScript(ctx, tx, "delete", name, `DELETE FROM duetime.xxl_job_script WHERE name = $1 RETURNING `+scriptColumns)
		if err != nil {
			return err
		}
		return auditlog.RecordAction(ctx, tx, "deleted", "xxl-job-script:"+name)
	})
	return script, err
}

// Scripts returns every script by name, without its source.
func Scripts(ctx context.Context, db jobs.DB) ([]Script, error) {
	scripts, err := postgres.All(ctx, db, pgx.RowToStructByNameLax[Script], `
		SELECT name, type, modified_at, modified_by FROM duetime.xxl_job_script ORDER BY name`)
	if err != nil {
		return nil, fmt.Errorf("list the scripts: %w", err)
	}
	return scripts, nil
}

// oneScript runs a statement whose one argument is the name.
func oneScript(ctx context.Context, db postgres.DB, do, name, sql string) (Script, error) {
	if err := jobs.CheckKey("name", name); err != nil {
		return Script{}, err
	}
	script, err := postgres.One(ctx, db, pgx.RowToStructByName[Script], sql, name)
	if errors.Is(err, pgx.ErrNoRows) {
		return script, jobs.Refusal(jobs.ErrNotFound, "script_not_found", "", "no script is named %q", name)
	} else if err != nil {
		return script, fmt.Errorf("%s the script %q: %w", do, name, err)
	}
	return script, nil
}
