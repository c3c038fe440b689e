package schedule

import (
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule/internal/cron"
	"github.com/duetime/duetime/jobs/when"
)

// CronZone returns the zone that an expression names with a leading CRON_TZ= or
// TZ=, or "" if it names none. A caller that has a default zone of its own
// leaves that out of [Spec.Timezone] when the expression names one.
func CronZone(expression string) string {
	zone, _ := cron.CutZone(expression)
	return zone
}

// moveZone moves a zone that Cron names into Timezone. So a schedule is stored in one form, however it is written.
func (s *Spec) moveZone() error {
	name, expression := cron.CutZone(s.Cron)
	if name == "" {
		return nil
	}
	zone, err := when.Zone(name)
	if err != nil {
		return jobs.Invalid("cron", "%v", err)
	}
	if s.Timezone != "" {
		if given, err := when.Zone(s.Timezone); err != nil || given.String() != zone.String() {
			return jobs.Invalid("timezone", "is %.80q, but cron names %s: give the zone once, or the same in both", s.Timezone, zone)
		}
	}
	s.Cron, s.Timezone = expression, zone.String()
	return nil
}

// checkNewCron refuses an expression that would not fire when its author means
// it to. An expression that a schedule has already is not held to this.
func checkNewCron(expression string) error {
	if err := cron.RefuseAWS(expression); err != nil {
		return jobs.Invalid("cron", "%v", err)
	}
	return nil
}
