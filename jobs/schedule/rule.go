package schedule

import (
	"cmp"
	"time"
)

// rule is the stored format of all that a schedule declares but its tasks.
type rule struct {
	cadence
	EndAt   time.Time `json:"end_at,omitzero"`
	Misfire Misfire   `json:"misfire"`
	Overlap Overlap   `json:"overlap"`
	Shards  int       `json:"shards,omitempty"`

	Calendar   string     `json:"calendar,omitempty"`
	WhenClosed WhenClosed `json:"when_closed,omitempty"`

	Description string   `json:"description,omitempty"`
	Children    []string `json:"children,omitempty"`
	AlertEmail  string   `json:"alert_email,omitempty"`
}

// cadence is the part of a rule that sets the phase: while it is the same, so is that.
type cadence struct {
	Cron         string        `json:"cron,omitempty"`
	Dialect      Dialect       `json:"dialect,omitempty"`
	Timezone     string        `json:"timezone,omitempty"`
	Every        time.Duration `json:"every_ns,omitempty"`
	AfterEach    time.Duration `json:"after_each_ns,omitempty"`
	Manual       bool          `json:"manual,omitempty"`
	StartAt      time.Time     `json:"start_at,omitzero"`
	InitialDelay time.Duration `json:"initial_delay_ns,omitempty"`
}

// rule is in UTC and at the database's resolution, so that it can be compared with one that was stored.
func (s Spec) rule() rule {
	const tick = time.Microsecond
	r := rule{
		cadence: cadence{
			Cron: s.Cron, Dialect: s.Dialect, Every: s.Every.Round(tick), AfterEach: s.AfterEach.Round(tick), Manual: s.Manual,
			StartAt: s.StartAt.Round(tick).UTC(), InitialDelay: s.InitialDelay.Round(tick),
		},
		EndAt: s.EndAt.Round(tick).UTC(), Misfire: cmp.Or(s.Misfire, MisfireOnce), Overlap: cmp.Or(s.Overlap, OverlapSkip), Shards: s.Shards,
		Description: s.Description, Children: s.Children, AlertEmail: s.AlertEmail,
	}
	if s.Cron != "" {
		r.Timezone = cmp.Or(s.Timezone, "UTC")
	}
	if s.Calendar != "" {
		r.Calendar, r.WhenClosed = s.Calendar, cmp.Or(s.WhenClosed, ClosedSkip)
	}
	return r
}

func (r rule) spec() Spec {
	return Spec{
		Cron: r.Cron, Dialect: r.Dialect, Timezone: r.Timezone, Every: r.Every, AfterEach: r.AfterEach, Manual: r.Manual,
		StartAt: r.StartAt, InitialDelay: r.InitialDelay, EndAt: r.EndAt, Misfire: r.Misfire, Overlap: r.Overlap, Shards: r.Shards,
		Calendar: r.Calendar, WhenClosed: r.WhenClosed, Description: r.Description, Children: r.Children, AlertEmail: r.AlertEmail,
	}
}

// start returns the anchor of a cadence that is declared now.
func (c cadence) start(now time.Time) time.Time {
	return cmp.Or(c.StartAt, now.Truncate(time.Millisecond).Add(c.InitialDelay))
}

// over reports whether t is too late to fire, or is no instant at all.
func (r rule) over(t time.Time) bool {
	return t.IsZero() || !r.EndAt.IsZero() && t.After(r.EndAt)
}
