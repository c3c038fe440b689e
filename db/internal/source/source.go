// Package source compares the editable SQL in db/sql with a migrated database,
// and writes the statements that take the one to the other.
//
// The files reach a database only through a migration.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// An object is a function or a trigger. Its name is all that identifies it, since nothing is overloaded.
type object struct{ Kind, Name string }

const function, trigger = "FUNCTION", "TRIGGER"

// A definition is an object's CREATE statement, and any REVOKE that follows it.
type definition struct {
	object
	file, sql string
}

// A definition starts with CREATE in the first column. It ends at the next, or at a comment in the first column.
var (
	boundary = regexp.MustCompile(`(?m)^(CREATE|--)`)
	heading  = regexp.MustCompile(`^CREATE (FUNCTION|TRIGGER) (?:duetime\.)?(\w+)`)
)

func read(folder fs.FS) (definitions []definition, err error) {
	files, err := fs.Glob(folder, "*.sql")
	if err != nil {
		return nil, err
	}
	defined := make(map[object]string)
	for _, file := range files {
		text, err := fs.ReadFile(folder, file)
		if err != nil {
			return nil, err
		}
		for part := range strings.SplitSeq(boundary.ReplaceAllString(string(text), "\x00$1"), "\x00") {
			part = strings.TrimSpace(part)
			if part == "" || strings.HasPrefix(part, "--") && !strings.Contains(part, "\n") {
				continue
			}
			match := heading.FindStringSubmatch(part)
			if match == nil {
				return nil, fmt.Errorf("%s: %.80q is not part of a function or a trigger: tables and data are changed in the migration itself", file, part)
			}
			d := definition{object{match[1], match[2]}, file, part}
			if other := defined[d.object]; other != "" {
				return nil, fmt.Errorf("%s: %s is defined in %s too, and nothing may be overloaded", file, d.Name, other)
			}
			defined[d.object], definitions = file, append(definitions, d)
		}
	}
	return definitions, nil
}

// install creates the objects, and returns them in an order in which that
// works. One that needs another simply fails until the other is there.
func install(ctx context.Context, tx pgx.Tx, waiting []definition) (ordered []definition, err error) {
	for len(waiting) > 0 {
		var failed []definition
		var causes error
		for _, d := range waiting {
			err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, d.sql)
				return err
			})
			if err == nil {
				ordered = append(ordered, d)
			} else {
				failed, causes = append(failed, d), errors.Join(causes, fmt.Errorf("%s: %s: %w", d.file, d.Name, err))
			}
		}
		if len(failed) == len(waiting) {
			return nil, causes
		}
		waiting = failed
	}
	return ordered, nil
}
