package request

import (
	"context"
	"slices"
	"time"

	"github.com/duetime/duetime/internal/server/worktype"
	"github.com/duetime/duetime/jobs/when"
)

// Rules are the server's settings that bear on a request.
type Rules struct {
	// Zone is that of times that name none. If it is nil, they are refused.
	Zone *time.Location
	// Reserved are executors that reach beyond a key prefix, besides those of mail and orders, which always are.
	Reserved []string
}

// ZoneOf returns the zone that a request's timezone field names, or else the server's, which may be nil.
func (r Rules) ZoneOf(name string) (*time.Location, error) {
	if name == "" {
		return r.Zone, nil
	}
	zone, err := when.Zone(name)
	return zone, invalid("timezone", err)
}

// Allow refuses an executor or a queue that is not open to the context's caller, as a reserved one is not to a confined caller.
func (r Rules) Allow(ctx context.Context, field, name string) error {
	if slices.Contains(r.Reserved, name) {
		if err := (worktype.Reserved{}).Allow(ctx, field, name); err != nil {
			return err
		}
	}
	return workTypeFor(ctx, name, "").Allow(ctx, field, name)
}
