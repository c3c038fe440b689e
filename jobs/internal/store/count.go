package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// Count counts a filter's tasks up to limit, and reports whether there may be more.
//
// It has [List]'s two ways, but gives each one try, of about limit tasks. If
// neither comes to its end, the count is of those that the second has found.
func Count(ctx context.Context, db DB, f Filter, limit int) (count int, more bool, err error) {
	l, q := listing{db: db, filter: f, direction: "DESC", beyond: "<"}, newQuery()
	countOf := func(from string) (int, error) {
		return postgres.One(ctx, db, pgx.RowTo[int], fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s LIMIT %d) AS counted", from, limit+1), q.args...)
	}
	for _, part := range l.unordered() {
		count, err := l.count(ctx, part, limit+1)
		if err != nil || part == f {
			return min(count, limit), count > limit, err
		} else if count <= limit {
			count, err = countOf(l.among(q, part))
			return count, false, err
		}
	}
	edge, err := l.edge(ctx, limit)
	if err != nil {
		return 0, false, err
	}
	count, err = countOf(l.ranges(q, l.upTo(q, edge), fmt.Sprint("LIMIT ", limit+1)))
	return min(count, limit), edge != nil || count > limit, err
}
