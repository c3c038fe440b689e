// Package xxljob describes the tasks that run on xxl-job's executors, and stores
// their scripts. Package admin, beneath it, runs them.
package xxljob

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/duetime/duetime/internal/server/strictjson"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/jobs"
)

// Payload is that of a task for the executor xxl-job. It has either Handler or Script.
type Payload struct {
	App     string `json:"app"`
	Handler string `json:"handler,omitempty"`
	Script  string `json:"script,omitempty"`
	Param   string `json:"param,omitempty"`
	Route   Route  `json:"route,omitempty"`
	Block   Block  `json:"block,omitempty"`
}

// A Route is how a run's address is chosen. The default is First.
type Route string

// The routes, by xxl-job's names.
const (
	First               Route = "FIRST"
	Last                Route = "LAST"
	Round               Route = "ROUND"
	Random              Route = "RANDOM"
	ConsistentHash      Route = "CONSISTENT_HASH"
	LeastFrequentlyUsed Route = "LEAST_FREQUENTLY_USED"
	LeastRecentlyUsed   Route = "LEAST_RECENTLY_USED"
	Failover            Route = "FAILOVER"
	Busyover            Route = "BUSYOVER"
	Broadcast           Route = "SHARDING_BROADCAST"
)

// A Block is what becomes of a run whose job is already running at its address. The default is Serial.
type Block string

// The block strategies, by xxl-job's names.
const (
	Serial       Block = "SERIAL_EXECUTION"
	DiscardLater Block = "DISCARD_LATER"
	CoverEarly   Block = "COVER_EARLY"
)

// ParsePayload reads and checks a task's payload. A route or a block strategy may be in either case.
func ParsePayload(text json.RawMessage) (p Payload, err error) {
	err = strictjson.Decode(strictjson.NewDecoder(text), &p)
	if _, malformed := errors.AsType[strictjson.Malformed](err); malformed {
		return p, jobs.Invalid("payload", `must be an object such as {"app": "orders", "handler": "settle"}`)
	}
	p.Route, p.Block = Route(strings.ToUpper(string(p.Route))), Block(strings.ToUpper(string(p.Block)))
	return p, jobs.Within("payload", cmp.Or(err, p.check()))
}

func (p Payload) check() error {
	work := jobs.CheckKey("handler", p.Handler)
	if (p.Handler == "") == (p.Script == "") {
		work = jobs.Invalid("handler", "give exactly one of handler and script")
	} else if p.Script != "" {
		work = jobs.CheckKey("script", p.Script)
	}
	return cmp.Or(registry.CheckApp(p.App), work, p.Route.Check(), checkChoice("block", cmp.Or(p.Block, Serial), Serial, DiscardLater, CoverEarly))
}

// Check refuses an unknown route.
func (r Route) Check() error {
	return checkChoice("route", cmp.Or(r, First),
		First, Last, Round, Random, ConsistentHash, LeastFrequentlyUsed, LeastRecentlyUsed, Failover, Busyover, Broadcast)
}

func checkChoice[T ~string](field string, value T, choices ...T) error {
	if !slices.Contains(choices, value) {
		return jobs.Invalid(field, "%.80q is not one of %s", value, choices)
	}
	return nil
}
