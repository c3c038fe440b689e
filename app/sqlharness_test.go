package app_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/internal/testing/check"
)

// confined returns a client whose token may write under a key prefix.
func (s *server) confined(prefix string) client {
	s.t.Helper()
	return s.holder(strings.Trim(prefix, ":"), "write", prefix)
}

// roleURL connects as a new role. It has the functions that the manual grants to a service, and the tables of the schema public.
func (s *server) roleURL() string {
	s.t.Helper()
	manual := check.ReadFile(s.t, "../docs/database.md")
	role := "service_" + strings.ToLower(rand.Text())
	grants := strings.Join(regexp.MustCompile(`GRANT (USAGE ON SCHEMA|EXECUTE) [^;]* TO checkout;`).FindAllString(manual, -1), "")
	s.value(fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'secret'; GRANT ALL ON SCHEMA public TO %[1]s; GRANT ALL ON ALL TABLES IN SCHEMA public TO %[1]s;`, role) +
		strings.ReplaceAll(grants, "checkout", role))
	pool := s.Pool()
	s.t.Cleanup(func() { _, _ = pool.Exec(context.Background(), "DROP OWNED BY "+role+"; DROP ROLE "+role) }) // It may be connected still.
	address := check.Must(url.Parse(s.config.DatabaseURL))
	address.User = url.UserPassword(role, "secret")
	return address.String()
}

// value runs statements as the database's owner.
func (s *server) value(sql string, args ...any) string {
	s.t.Helper()
	return s.owner().value(sql, args...)
}

// awaitValue returns once a query gives a value.
func (s *server) awaitValue(want, sql string, args ...any) {
	s.t.Helper()
	check.Eventually(s.t, sql+" to give "+want, func() bool { return s.value(sql, args...) == want })
}

// A sqlSession is one connection of a service that uses the SQL functions.
type sqlSession struct {
	*pgx.Conn
	t *testing.T
}

func (s *server) session() sqlSession { return connect(s.t, s.roleURL()) }

func connect(t *testing.T, url string) sqlSession {
	conn := check.Must(pgx.Connect(t.Context(), url))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return sqlSession{conn, t}
}

// try returns the rows of a query as psql would, with a bar between values and a space between rows.
func (s sqlSession) try(sql string, args ...any) (string, error) {
	rows, _ := s.Query(s.t.Context(), sql, append([]any{pgx.QueryExecModeSimpleProtocol}, args...)...)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var values []string
		for _, value := range row.RawValues() {
			values = append(values, string(value))
		}
		return strings.Join(values, "|"), nil
	})
	return strings.Join(lines, " "), err
}

func (s sqlSession) value(sql string, args ...any) string {
	s.t.Helper()
	text, err := s.try(sql, args...)
	check.True(s.t, err == nil, "%s: %v", sql, err)
	return text
}

func (s sqlSession) gives(want, sql string, args ...any) {
	s.t.Helper()
	check.Equal(s.t, sql, s.value(sql, args...), want)
}

// refuses requires an error such as "22023 bad_ticket ticket": its SQLSTATE, duetime's code and any field.
func (s sqlSession) refuses(want, sql string, args ...any) {
	s.t.Helper()
	_, err := s.try(sql, args...)
	refusal, isRefusal := errors.AsType[*pgconn.PgError](err)
	check.True(s.t, isRefusal && strings.TrimSpace(refusal.Code+" "+refusal.ConstraintName+" "+refusal.ColumnName) == want,
		"%.200s gives %#v, want %s", sql, err, want)
}

// awaitTicket takes from the executor "mail" until it is given a task.
func (s sqlSession) awaitTicket(lease string) (ticket string) {
	s.t.Helper()
	check.Eventually(s.t, "a task to take", func() bool {
		ticket = s.value(`SELECT ticket FROM duetime.take('mail', lease => $1::interval, worker => 'w')`, lease)
		return ticket != ""
	})
	return ticket
}

// outcomes returns a task's history, such as "lost succeeded".
func (c client) outcomes(key string) string {
	var outcomes []string
	for _, match := range regexp.MustCompile(`"outcome":"(\w+)"`).FindAllStringSubmatch(c.get("/v1/tasks/"+key+"/attempts").is(200).body, -1) {
		outcomes = append(outcomes, match[1])
	}
	return strings.Join(outcomes, " ")
}

// holder returns a client with a new token.
func (s *server) holder(name, scope, prefix string) client {
	s.t.Helper()
	return s.as(s.issue(name, scope, prefix).at("token"))
}
