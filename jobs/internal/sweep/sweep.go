// Package sweep keeps a duty's search for work cheap behind an old snapshot.
//
// A duty takes its work from the start of an index on a time, and leaves dead
// entries there. While any session holds an old snapshot, as pg_dump does,
// PostgreSQL can neither remove nor skip them, and a scan from the start slows
// by about 1 ms for each thousand. So a duty looks from where it last found work.
//
// A row can still appear behind that place, as when its transaction commits
// late. A sweep, which is a look from the very start, finds it. Sweeps are given
// a hundredth of the time: on a healthy database, several a second if they are asked for.
package sweep

import "time"

const (
	// margin is how long after taking its time a row may commit, and still be found without a sweep.
	margin = 2 * time.Second
	// restFactor is the pause after a sweep, in multiples of its duration.
	restFactor = 100
	// failureRest lets the work go on between sweeps that fail, as by a timeout.
	failureRest = 5 * time.Second
)

// Finding is the result of a look. Both times are on the clock of the duty's index.
type Finding struct {
	Now   time.Time
	First *time.Time // the place of the first work, or nil if there is none
}

// Cursor is where a duty's next look starts. The zero value starts with a sweep. It is for one goroutine.
type Cursor struct {
	since     time.Time
	nextSweep time.Time
	lastCost  time.Duration
}

// Look calls look with the place to start at, which for a sweep is the zero time, and returns its finding.
func (c *Cursor) Look(look func(since time.Time) (Finding, error)) (Finding, error) {
	began, since := time.Now(), c.since
	sweeping := !began.Before(c.nextSweep)
	if sweeping {
		since = time.Time{}
	}
	found, err := look(since)
	if err != nil {
		// An outage makes commits late and sweeps slow, so it must not put the next sweep off for long.
		if soon := time.Now().Add(failureRest); sweeping || soon.Before(c.nextSweep) {
			c.nextSweep, c.lastCost = soon, 0
		}
		return Finding{}, err
	}
	if sweeping {
		// The dead slow every sweep. A stall slows only one, and must not put the next one off.
		cost := time.Since(began)
		c.nextSweep, c.lastCost = time.Now().Add(restFactor*min(cost, c.lastCost)), cost
	}
	if c.since = found.Now.Add(-margin); found.First != nil && found.First.Before(c.since) {
		c.since = *found.First
	}
	return found, nil
}
