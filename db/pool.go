// Package db connects to PostgreSQL and migrates it.
//
// All that duetime stores, River's tables included, is in the schema
// "duetime", so it can share a database with an application that has
// migrations and River jobs of its own.
package db

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // A program that uses duetime may rely on its registering the driver "pgx".

	"github.com/duetime/duetime/internal/postgres"
)

// Schema is the PostgreSQL schema that holds duetime's tables and functions.
const Schema = "duetime"

const defaultPoolSize = 16

// Open returns a pool for a connection URL, a JDBC URL or a keyword string. It
// connects on first use. The pool holds up to 16 connections unless the URL sets
// pool_max_conns. Its sessions exchange text as UTF-8 and write times in the ISO
// style, as pgx needs; their other settings are the database's.
func Open(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultPoolSize
	}
	postgres.Tune(config)
	return postgres.Open(ctx, config)
}

// Fork returns a new pool to the same database as pool, so that one kind of
// work cannot starve another of connections. Its sessions carry the given
// application name, and drop notifications.
func Fork(ctx context.Context, pool *pgxpool.Pool, name string, size int) (*pgxpool.Pool, error) {
	return postgres.Open(ctx, postgres.Like(pool, name, size))
}

// Unavailable reports whether err says that the database is away, silent,
// busy or read-only, so that the same request may succeed later.
func Unavailable(err error) bool { return postgres.Unavailable(err) }
