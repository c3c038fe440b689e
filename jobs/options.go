package jobs

import (
	"encoding/json"

	"github.com/duetime/duetime/jobs/internal/store"
)

// Options are a task's retry policy, timeout, expiry, serial, limit and calendar as one value, which can
// be compared and kept as JSON. [Spec.Options] and [Info.Options] return it. It
// is itself an [Option], which gives another task all of the same settings:
//
//	_, err := Remind.Schedule(ctx, tx, payload, task.Options(), jobs.After(time.Hour))
type Options struct{ stored store.Options }

// MarshalJSON writes the options as a task stores them.
func (o Options) MarshalJSON() ([]byte, error) { return json.Marshal(o.stored) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (o *Options) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &o.stored) }
