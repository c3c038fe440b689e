package migrate

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// objects lists what can be granted in the schema, with the word that GRANT has
// for it. A public function is a class apart: the right to call one is given by name.
const objects = `
	WITH objects AS (
		SELECT oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS class, oid::regclass::text AS name,
		       relowner AS owner, relacl AS acl, false AS by_name
		FROM pg_class WHERE relnamespace = 'duetime'::regnamespace AND relkind IN ('r', 'p', 'v', 'S')
		UNION ALL
		SELECT oid, 'FUNCTION', oid::regprocedure::text, proowner, coalesce(proacl, acldefault('f', proowner)), prosecdef
		FROM pg_proc WHERE pronamespace = 'duetime'::regnamespace)`

// blanketGrants finds what GRANT … ON ALL TABLES, SEQUENCES or FUNCTIONS has
// left behind: each privilege that a role holds on every object of a class.
const blanketGrants = objects + `
	SELECT coalesce(jsonb_agg(blanket), '[]')::text, (SELECT array_agg(oid)::text FROM objects) FROM (
		SELECT class, a.privilege_type AS privilege, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
		FROM objects o, aclexplode(o.acl) AS a WHERE a.grantee <> o.owner AND NOT o.by_name
		GROUP BY class, a.privilege_type, a.grantee
		HAVING count(DISTINCT o.oid) = (SELECT count(*) FROM objects WHERE class = o.class AND NOT by_name)) AS blanket`

// extensions writes the statements that give the new objects those grants, and
// the owner of the old ones if another role, such as a superuser, has migrated.
// A table's sequences change owner with it.
const extensions = objects + `, added AS (SELECT * FROM objects WHERE oid <> ALL ($2::text::oid[]))
	SELECT format('ALTER %s %s OWNER TO %s', class, name, model.owner::regrole)
	FROM added JOIN (SELECT class, owner FROM objects WHERE name IN ('duetime.river_job', 'duetime.cancel(text)')) AS model USING (class)
	WHERE added.owner <> model.owner AND pg_get_userbyid(added.owner) = current_user
	UNION ALL
	SELECT format('GRANT %s ON %s %s TO %s', privilege, class, name, grantee)
	FROM added JOIN jsonb_to_recordset($1::text::jsonb) AS blanket (class text, privilege text, grantee text) USING (class)
	WHERE NOT by_name`

// keepingRights runs a migration, and then lets every role that could use the
// whole schema use what the migration has added. A grant on all tables covers
// only those that exist, so an upgrade would otherwise lock nodes and services out.
func keepingRights(ctx context.Context, tx pgx.Tx, migrate func() error) error {
	var grants, existing string
	if err := tx.QueryRow(ctx, blanketGrants).Scan(&grants, &existing); err != nil {
		return fmt.Errorf("read the schema's grants: %w", err)
	}
	if err := migrate(); err != nil {
		return err
	}
	return execEach(ctx, tx, "extend the schema's grants to what is new", extensions, grants, existing)
}
