package source

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/db/internal/migrate"
	"github.com/duetime/duetime/internal/postgres"
)

// An entry is an object as the database's catalog describes it.
type entry struct {
	object
	// Target names the object after DROP FUNCTION or DROP TRIGGER.
	Target string
	// Signature is the part of a function that CREATE OR REPLACE cannot change.
	Signature string
	// Text is the whole definition, with a function's settings and grants.
	Text string
	// Public is true for a function that applications call.
	Public bool
}

// catalog lists duetime's own functions and triggers. River's are named river_job_….
// One that is named for a format, as schedule_015 is, stays for users' views, and is its migration's concern.
func catalog(ctx context.Context, tx pgx.Tx) (map[object]entry, error) {
	entries, err := postgres.All(ctx, tx, pgx.RowToStructByName[entry], `
		SELECT 'FUNCTION' AS kind, proname::text AS name, oid::regprocedure::text AS target,
		       pg_get_function_identity_arguments(oid) || ' returns ' || pg_get_function_result(oid) AS signature,
		       pg_get_functiondef(oid) || coalesce(proacl, acldefault('f', proowner))::text AS text, `+migrate.IsPublic+` AS public
		FROM pg_proc WHERE pronamespace = 'duetime'::regnamespace AND NOT starts_with(proname, 'river_job_') AND proname !~ '_[0-9]{3}$'
		UNION ALL
		SELECT 'TRIGGER', tgname::text, format('%I ON %s', tgname, tgrelid::regclass), tgrelid::regclass::text,
		       pg_get_triggerdef(t.oid) || tgenabled::text, false
		FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid WHERE relnamespace = 'duetime'::regnamespace AND NOT tgisinternal`)
	byObject := make(map[object]entry, len(entries))
	for _, e := range entries {
		if _, overloaded := byObject[e.object]; overloaded {
			e.Name = e.Target // The files have no such name, so it is reported.
		}
		byObject[e.object] = e
	}
	return byObject, err
}
