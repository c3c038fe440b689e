// Package byname pages through a table of things that have names.
package byname

import (
	"cmp"
	"encoding/base64"

	"github.com/duetime/duetime/jobs"
)

// Page returns a page of the things whose names start with prefix, and the next
// page's cursor, which is empty at the end. read runs its query with the clauses that it is given.
func Page[T any](prefix string, page jobs.Page, read func(clauses string, args ...any) ([]T, error), name func(T) string) (items []T, next string, err error) {
	past, err := base64.RawURLEncoding.DecodeString(page.Cursor)
	switch {
	case err != nil || len(past) > 0 && jobs.CheckKey("cursor", string(past)) != nil:
		return nil, "", jobs.Invalid("cursor", "%.80q is not one that a list has returned", page.Cursor)
	case page.Limit < 0 || page.Limit > jobs.MaxPage:
		return nil, "", jobs.Invalid("limit", "must be 1 to %d, and is %d", jobs.MaxPage, page.Limit)
	}
	order, limit := `name > $2 ORDER BY name`, cmp.Or(page.Limit, 100)
	if page.Descending {
		order = `($2 = '' OR name < $2) ORDER BY name DESC`
	}
	items, err = read(` WHERE starts_with(name, $1) AND `+order+` LIMIT $3`, prefix, string(past), limit+1)
	if len(items) > limit {
		items = items[:limit]
		next = base64.RawURLEncoding.EncodeToString([]byte(name(items[limit-1])))
	}
	return items, next, err
}
