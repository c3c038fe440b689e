package db

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db/internal/migrate"
	"github.com/duetime/duetime/internal/postgres"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// ErrNotMigrated says that the database lacks migrations that this build needs.
var ErrNotMigrated = errors.New("the database is not migrated: run `duetime migrate`, or call db.Migrate")

// Migrate brings the schema up to date. Any number of processes may call it
// at once. A schema that is newer than this build is left as it is: migrations
// only add, so the build still works on it. A role that has been granted all
// of the schema's tables is granted the new ones too.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	if err := CheckMigrated(ctx, pool); !errors.Is(err, ErrNotMigrated) {
		return err
	}
	pool, err := Fork(ctx, pool, "duetime migrate", 1)
	if err != nil {
		return err
	}
	defer pool.Close()

	migrations, err := readMigrations()
	if err == nil {
		err = migrate.Apply(ctx, pool, migrations)
	}
	if err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
}

// CheckMigrated returns [ErrNotMigrated] if the schema is older than this build,
// and another error if the database is one that duetime cannot use.
func CheckMigrated(ctx context.Context, pool *pgxpool.Pool) error {
	if err := checkEncoding(ctx, pool); err != nil {
		return err
	}
	migrations, err := readMigrations()
	if err != nil {
		return err
	}
	version, err := migrate.Version(ctx, pool)
	if err != nil {
		return fmt.Errorf("read the schema's version: %w", err)
	}
	if version < len(migrations) {
		return ErrNotMigrated
	}
	return nil
}

// Format returns the number of this build's newest migration. Each node records
// its own, so that nothing is stored which a living node would misread.
func Format() int {
	files, _ := migrationFiles.ReadDir("migrations") // The build fails without this folder.
	return len(files)
}

func readMigrations() ([]migrate.Migration, error) {
	folder, err := fs.Sub(migrationFiles, "migrations")
	if err != nil {
		return nil, err
	}
	return migrate.Read(folder)
}

// checkEncoding refuses a database that cannot store every key, payload and
// reply. SQL_ASCII is no encoding at all, and stores whatever bytes it is given.
func checkEncoding(ctx context.Context, pool *pgxpool.Pool) error {
	encoding, err := postgres.One(ctx, pool, pgx.RowTo[string], `SELECT current_setting('server_encoding')`)
	if err != nil {
		return fmt.Errorf("read the database's encoding: %w", err)
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("the database's encoding is %s, which cannot hold all text: use one made with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0", encoding)
	}
	return nil
}
