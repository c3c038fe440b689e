// Package db connects to PostgreSQL and migrates it.
//
// All that duetime stores, River's tables included, is in the schema
// "duetime", so it can share a database with an application that has
// migrations and River jobs of its own.
package db

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Schema is the PostgreSQL schema that holds duetime's tables and functions.
const Schema = "duetime"

const (
	defaultPoolSize = 16
	connectTimeout  = 3 * time.Second
	pingTimeout     = time.Second
)

// Open returns a pool for a connection URL or keyword string. It connects on
// first use. The pool holds up to 16 connections unless the URL sets
// pool_max_conns.
func Open(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's message quotes the URL, and cannot find the password in a malformed one.
		return nil, errors.New("the database URL is not valid: write postgres://user:password@host:5432/name, percent-encoding the password")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultPoolSize
	}
	return open(ctx, config)
}

// Fork returns a new pool to the same database as pool, so that one kind of
// work cannot starve another of connections. Its sessions carry the given
// application name, and drop notifications.
func Fork(ctx context.Context, pool *pgxpool.Pool, name string, size int) (*pgxpool.Pool, error) {
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = int32(size), 0, 0
	config.ConnConfig.RuntimeParams["application_name"] = name
	// A connection that is used every second needs no ping, which would double the round trips and hide its loss.
	config.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool { return p.IdleDuration > 5*time.Second }
	// A transaction pooler hands one client's notifications to any other, and pgx would keep them for ever.
	config.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	return open(ctx, config)
}

// open bounds every wait that pgx leaves long, so that a database that has
// gone silent costs seconds and the pool is usable as soon as it is back.
func open(ctx context.Context, config *pgxpool.Config) (*pgxpool.Pool, error) {
	conn := config.ConnConfig
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	config.PingTimeout = pingTimeout

	// A broken connection keeps its place in the pool until its cancel request
	// is answered, for up to 15 s. That request has a socket of its own, which
	// never becomes a session: so every socket starts with a deadline, and only
	// a session lifts it.
	dial, afterConnect := conn.DialFunc, conn.AfterConnect
	conn.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, conn.ConnectTimeout)
		defer cancel()
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		deadline, _ := ctx.Deadline()
		return socket, socket.SetDeadline(deadline)
	}
	conn.AfterConnect = func(ctx context.Context, session *pgconn.PgConn) error {
		if err := session.Conn().SetDeadline(time.Time{}); err != nil || afterConnect == nil {
			return err
		}
		return afterConnect(ctx, session)
	}
	beforeClose := config.BeforeClose
	config.BeforeClose = func(c *pgx.Conn) {
		if beforeClose != nil {
			beforeClose(c)
		}
		if c.IsClosed() {
			_ = c.PgConn().Conn().Close() // It is broken: no farewell will be answered.
		}
	}

	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open the database pool: %w", err)
	}
	return pool, nil
}

// Unavailable reports whether err says that the database is away, silent,
// busy or read-only, so that the same request may succeed later.
func Unavailable(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.ContainsFunc([]string{
			"08", "53", "57", // the classes: connection, resources, operator intervention
			"25006", "25P03", "55P03", // read-only, idle or locked for too long
		}, func(start string) bool { return strings.HasPrefix(pgErr.Code, start) })
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}
