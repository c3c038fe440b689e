package migrate

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// A call that is under way when a migration commits would go on with the rest of its old
// body, among functions and tables that have changed, and fail its application's transaction.
//
// So before a migration each public function is copied aside, and replaced by a guard. That first
// locks the job table, as the migration does, and only then chooses what to call: the copy if it
// is still there, and otherwise itself, which by then is the new version. A call is therefore
// wholly before the migration or wholly after it. The migration's transaction begins by putting
// the copies back, so no guard outlives it. If it fails, the guards stay, and do no harm.

// IsPublic is the condition on pg_proc that applications call a function, so that its signature must never change.
const IsPublic = `(prosecdef OR starts_with(proname, 'library_'))`

// guarded also has the functions that the Go library of format 027 calls.
const guarded = `(` + IsPublic + ` OR proname IN ('add_task', 'add_tasks', 'update_task', 'cancel_task', 'cancel_task_groups', 'task'))`

// A caller's own lock_timeout is lifted while it waits for the migration.
const addGuards = `
	SELECT concat_ws(';',
		regexp_replace(pg_get_functiondef(p.oid), '\(', '_unguarded('),
		format('ALTER FUNCTION %s OWNER TO %s', copy, proowner::regrole),
		CASE WHEN prosecdef THEN format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', copy) END,
		format($guard$
			CREATE OR REPLACE FUNCTION %s(%s) RETURNS %s LANGUAGE plpgsql SECURITY %s SET search_path = pg_catalog, pg_temp AS $$
			DECLARE
				guard_timeout text := current_setting('lock_timeout');
				guard_result  record;
			BEGIN
				PERFORM set_config('lock_timeout', '0', true);
				LOCK TABLE duetime.river_job IN ACCESS SHARE MODE;
				PERFORM set_config('lock_timeout', guard_timeout, true);
				IF to_regproc(%L) IS NULL THEN %s; ELSE %s; END IF;
			END $$ $guard$,
			original, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END,
			copy, format(statement, original || arguments), format(statement, copy || arguments)))
	FROM pg_proc p, LATERAL (SELECT
		'duetime.' || proname AS original, 'duetime.' || proname || '_unguarded' AS copy,
		format('(%s)', (SELECT string_agg('$' || n, ', ') FROM generate_series(1, pronargs) AS n)) AS arguments,
		CASE WHEN proretset THEN 'RETURN QUERY SELECT * FROM %s'
		     WHEN prorettype = 'void'::regtype THEN 'PERFORM %s'
		     WHEN prorettype <> 'record'::regtype THEN 'RETURN %s'
		     ELSE 'guard_result := %s' || (
		         SELECT string_agg(format('; %1$I := guard_result.%1$I', name), '') FROM unnest(proargnames[pronargs + 1:]) AS name)
		END AS statement) AS parts
	WHERE pronamespace = 'duetime'::regnamespace AND ` + guarded + ` AND proname !~ '_unguarded$' AND to_regproc(copy) IS NULL`

const removeGuards = `
	SELECT format('%s; DROP FUNCTION %s', regexp_replace(pg_get_functiondef(oid), '_unguarded\(', '('), oid::regprocedure)
	FROM pg_proc WHERE pronamespace = 'duetime'::regnamespace AND proname ~ '_unguarded$'`

// execEach runs the statements that a query writes.
func execEach(ctx context.Context, tx pgx.Tx, doing, query string, args ...any) error {
	statements, err := postgres.All(ctx, tx, pgx.RowTo[string], query, args...)
	if err == nil && len(statements) > 0 {
		_, err = tx.Exec(ctx, strings.Join(statements, ";"))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
