package request

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/email"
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

// Allow refuses a confined caller a reserved executor, or its queue.
func (r Rules) Allow(ctx context.Context, field, name string) error {
	always := []string{email.Name, orders.CancelUnpaid.Name(), orders.AutoConfirm.Name()}
	if prefix := jobs.CallerFrom(ctx).KeyPrefix; prefix != "" && (slices.Contains(always, name) || slices.Contains(r.Reserved, name)) {
		detail := fmt.Sprintf("%s is not open to a token that is confined to %q", name, prefix)
		return &jobs.Error{Kind: jobs.ErrForbidden, Code: "outside_prefix", Field: field, Detail: detail}
	}
	return nil
}
