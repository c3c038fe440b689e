package source

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
)

// Changes returns the statements that give a migrated database the functions
// and triggers in folder. There are none if the two agree. To learn what the
// files mean it installs them, in a transaction that it rolls back.
func Changes(ctx context.Context, pool *pgxpool.Pool, folder fs.FS) ([]string, error) {
	definitions, err := read(folder)
	if err != nil {
		return nil, err
	}
	tx, err := postgres.Begin(ctx, pool)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback(ctx) }()

	have, err := catalog(ctx, tx)
	if err != nil {
		return nil, err
	}
	if err := dropAll(ctx, tx, have); err != nil {
		return nil, err
	}
	if definitions, err = install(ctx, tx, definitions); err != nil {
		return nil, err
	}
	want, err := catalog(ctx, tx)
	if err != nil {
		return nil, err
	}
	return difference(have, want, definitions)
}

func dropAll(ctx context.Context, tx pgx.Tx, entries map[object]entry) error {
	for _, e := range entries {
		if _, err := tx.Exec(ctx, "DROP "+e.Kind+" IF EXISTS "+e.Target+" CASCADE"); err != nil {
			return err
		}
	}
	return nil
}

// difference puts the statements in the order: drop triggers and changed signatures,
// create or replace everything, and drop the functions that nothing needs any more.
func difference(have, want map[object]entry, definitions []definition) ([]string, error) {
	var first, changes, last []string
	for _, o := range slices.SortedFunc(maps.Keys(have), func(a, b object) int { return strings.Compare(a.Kind+a.Name, b.Kind+b.Name) }) {
		old := have[o]
		successor, stays := want[o]
		if stays && successor.Signature == old.Signature {
			continue
		}
		switch {
		case old.Public:
			return nil, fmt.Errorf("duetime.%s is public, so applications and users' views depend on it: its signature cannot change", o.Name)
		case stays || o.Kind == trigger:
			first = append(first, "DROP "+o.Kind+" "+old.Target+";")
		default:
			last = append(last, "DROP "+o.Kind+" "+old.Target+";")
		}
	}
	for _, d := range definitions {
		if have[d.object].Text != want[d.object].Text {
			changes = append(changes, strings.Replace(d.sql, "CREATE", "CREATE OR REPLACE", 1))
		}
	}
	return slices.Concat(first, changes, last), nil
}
