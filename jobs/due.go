package jobs

import (
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// Due is when a task is to run. The zero value is now.
type Due struct {
	at    time.Time
	delay time.Duration
	days  int
	kind  dueKind
}

type dueKind int

const (
	dueNow dueKind = iota
	dueAt
	dueAfter
	dueWorkingDays
)

// At is due at an instant; a past one is due at once.
func At(t time.Time) Due { return Due{at: t, kind: dueAt} }

// After is due a while after the call, by the database's clock.
func After(d time.Duration) Due { return Due{delay: d, kind: dueAfter} }

// WorkingDays is due at the present time of day on the nth open day after today,
// by the task's [Spec.Calendar]. If that is outside its hours, it is due at the next opening.
func WorkingDays(n int) Due { return Due{days: n, kind: dueWorkingDays} }

func (d Due) stored() store.Due {
	switch d.kind {
	case dueWorkingDays:
		return store.Due{WorkingDays: new(d.days)}
	case dueAt:
		// Rounded up to the database's resolution, so that it is never early.
		return store.Due{RunAt: d.at.Add(time.Microsecond - 1).Truncate(time.Microsecond).UTC()}
	}
	return store.Due{Delay: new(store.ToMicros(d.delay))}
}
