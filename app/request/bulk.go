package request

import (
	"cmp"

	"github.com/duetime/duetime/jobs"
)

// Filter selects tasks. An absent field selects all.
type Filter struct {
	State     jobs.State `json:"state,omitempty" query:"state" enum:"pending,running,succeeded,failed,cancelled"`
	Executor  string     `json:"executor,omitempty" query:"executor"`
	Queue     string     `json:"queue,omitempty" query:"queue"`
	Group     string     `json:"group,omitempty" query:"group"`
	KeyPrefix string     `json:"key_prefix,omitempty" query:"key_prefix"`
	DueAfter  Instant    `json:"due_after,omitempty" query:"due_after" doc:"Inclusive."`
	DueBefore Instant    `json:"due_before,omitempty" query:"due_before" doc:"Exclusive."`
	Timezone  string     `json:"timezone,omitempty" query:"timezone" doc:"The IANA zone of a time that names none."`
}

// Parse reads the filter's times.
func (f Filter) Parse(rules Rules) (jobs.Filter, error) {
	zone, zoneErr := rules.ZoneOf(f.Timezone)
	after, afterErr := f.DueAfter.Parse("due_after", zone)
	before, beforeErr := f.DueBefore.Parse("due_before", zone)
	return jobs.Filter{
		State: f.State, Executor: f.Executor, Queue: f.Queue, Group: f.Group, KeyPrefix: f.KeyPrefix, DueAfter: after, DueBefore: before,
	}, cmp.Or(zoneErr, afterErr, beforeErr)
}

// Bulk is a change to every task of a filter.
type Bulk struct {
	Filter *Filter     `json:"filter"`
	Action jobs.Action `json:"action" enum:"cancel,run,shift"`
	Shift  Duration    `json:"shift,omitempty" doc:"Signed; for the action shift."`
	DryRun bool        `json:"dry_run,omitempty" doc:"Only count."`
}

// Parse reads the change.
func (b Bulk) Parse(rules Rules) (jobs.Bulk, error) {
	if b.Filter == nil {
		return jobs.Bulk{}, jobs.Invalid("filter", "is missing: give {} to select every task")
	}
	filter, filterErr := b.Filter.Parse(rules)
	shift, shiftErr := b.Shift.Signed("shift")
	return jobs.Bulk{Filter: filter, Action: b.Action, Shift: shift, DryRun: b.DryRun}, cmp.Or(filterErr, shiftErr)
}
