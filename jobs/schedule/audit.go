package schedule

import (
	"strconv"
	"time"
)

// subject names a schedule in the audit trail.
func subject(name string) string { return "schedule:" + name }

// outline is a schedule as the audit trail shows it: its rule, in the API's words.
type outline struct {
	rule
	Every        string `json:"every,omitempty"`
	AfterEach    string `json:"after_each,omitempty"`
	InitialDelay string `json:"initial_delay,omitempty"`
	// Task is "changed" after a change to its tasks, which may hold secrets.
	Task string `json:"task,omitempty"`
}

func (r rule) outline() *outline {
	written := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s"
	}
	o := &outline{Every: written(r.Every), AfterEach: written(r.AfterEach), InitialDelay: written(r.InitialDelay)}
	r.Every, r.AfterEach, r.InitialDelay = 0, 0, 0
	o.rule = r
	return o
}
