package request

import (
	"cmp"

	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
)

// Limit bounds the tasks that share a key. The newest figures for a key hold.
type Limit struct {
	Key         string   `json:"key" placeholder:"KEY" help:"Limit it together with the others of this key."`
	Concurrency *int     `json:"concurrency,omitempty" minimum:"1" maximum:"10000" doc:"How many run at once." placeholder:"N" help:"How many of those run at once."`
	Rate        *float64 `json:"rate,omitempty" doc:"How many start in a second, evenly spaced." placeholder:"N" help:"How many of those start in a second."`
}

func (l Limit) parse() (jobs.Limit, error) {
	concurrency, concurrencyErr := count("limit.concurrency", l.Concurrency)
	perSecond, rateErr := rate("limit.rate", l.Rate)
	return jobs.Limit{Key: l.Key, Concurrency: concurrency, Rate: perSecond}, cmp.Or(concurrencyErr, rateErr)
}

func limitOf(l jobs.Limit) Limit {
	return Limit{Key: l.Key, Concurrency: rest.OrNull(l.Concurrency), Rate: rest.OrNull(l.Rate)}
}

// rate refuses a given zero, which package jobs would take for no limit.
func rate(field string, perSecond *float64) (float64, error) {
	switch {
	case perSecond == nil:
		return 0, nil
	case *perSecond == 0:
		return 0, jobs.Invalid(field, "must be more than zero; leave it out for no limit")
	}
	return *perSecond, nil
}
