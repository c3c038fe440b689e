// Package postgres runs duetime's statements on a database whose defaults
// someone else chose.
//
// There are three kinds of session:
//
//   - One of duetime's own, from a pool that was passed to [Own]. It is given
//     the settings below when it connects. Behind a pooler that is not possible,
//     since the next transaction may get another server connection, and the
//     application would inherit this one. There [Run] puts each statement in a
//     transaction that sets them, if the defaults differ.
//   - A transaction that duetime begins, on any pool, with [Transact]. It sets them, unless the session is known to have them.
//   - A caller's. It is used as it is, and the SQL functions are right in it at any isolation level.
//
// In all three, text must travel as UTF-8 and times in the ISO style: see [UseUTF8AndISODates].
package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The settings that duetime's statements rely on. Every wait has a deadline in
// Go, so the server's timeouts could only cut short a bulk change or a migration.
const (
	// perStatement can change the result of a lone statement, or end it.
	perStatement = `('default_transaction_isolation', 'read committed'), ('statement_timeout', '0'), ('transaction_timeout', '0'),
		('extra_float_digits', '1'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on')`
	// lockTimeout is apart because some transactions choose their own.
	lockTimeout = `('lock_timeout', '0')`
	// otherwise matters only between statements, or to a name that is not qualified.
	// A transaction may idle for a minute, so that a frozen process frees its locks.
	otherwise = `('search_path', 'pg_catalog, pg_temp'), ('idle_in_transaction_session_timeout', '1min'), ('idle_session_timeout', '0')`
	// forms is what [UseUTF8AndISODates] sets, for a transaction on a pool of the caller's.
	forms = `('client_encoding', 'UTF8'), ('DateStyle', 'ISO')`
)

// from lists those of the settings that this version of PostgreSQL has.
func from(settings ...string) string {
	return ` FROM (VALUES ` + strings.Join(settings, ", ") + `) AS s (name, value) WHERE pg_catalog.current_setting(name, true) IS NOT NULL`
}

// setLocal returns the statement that applies settings until the end of a transaction.
func setLocal(settings ...string) string {
	return `SELECT pg_catalog.set_config(name, value, true)` + from(settings...)
}

// Own has a pool's sessions take duetime's settings, and returns config. No code
// of the application's may run in them: it would not find its tables.
func Own(config *pgxpool.Config) *pgxpool.Config {
	afterConnect := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if afterConnect != nil {
			if err := afterConnect(ctx, conn); err != nil {
				return err
			}
		}
		return settle(ctx, conn.PgConn())
	}
	return config
}

// needsTransaction is the key, among a connection's custom data, that marks
// it as one whose lone statements must be given a transaction.
const needsTransaction = "duetime needs a transaction"

// settled is the key that marks a connection as one whose session has the settings.
const settled = "duetime has set its settings"

// settle applies the settings to a direct connection, or else notes whether they differ.
// A pooler gives itself away by reporting a process id of its own invention.
func settle(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, fmt.Sprintf(`
		SELECT pg_catalog.set_config(name, value, false) %s AND pg_catalog.pg_backend_pid() = %d;
		SELECT name %s AND pg_catalog.current_setting(name) <> value`,
		from(perStatement, lockTimeout, otherwise), conn.PID(), from(perStatement, lockTimeout))).ReadAll()
	if err != nil {
		return fmt.Errorf("apply duetime's session settings: %w", err)
	}
	if len(results[1].Rows) > 0 {
		conn.CustomData()[needsTransaction] = true
	} else if len(results[0].Rows) > 0 {
		conn.CustomData()[settled] = true
	}
	return nil
}

// UseUTF8AndISODates has a session exchange text as UTF-8 and times in the ISO style, the
// only forms that pgx reads. It returns the statement that undoes that, which
// is empty if the session already did. Poolers keep both settings for each client.
func UseUTF8AndISODates(ctx context.Context, conn *pgconn.PgConn) (undo string, err error) {
	if usesUTF8AndISODates(conn) {
		return "", nil
	}
	encoding, dateStyle := conn.ParameterStatus("client_encoding"), conn.ParameterStatus("DateStyle")
	// This leaves the order of day and month, by which the application's own dates are read.
	if err := conn.Exec(ctx, `SET client_encoding = 'UTF8'; SET DateStyle = 'ISO'`).Close(); err != nil {
		return "", fmt.Errorf("set the session's encoding and date style: %w", err)
	}
	return fmt.Sprintf(`SET client_encoding = '%s'; SET DateStyle = '%s'`, encoding, dateStyle), nil
}

func usesUTF8AndISODates(conn *pgconn.PgConn) bool {
	return conn.ParameterStatus("client_encoding") == "UTF8" && strings.HasPrefix(conn.ParameterStatus("DateStyle"), "ISO")
}
