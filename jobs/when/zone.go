package when

import (
	"strings"
	"time"
	_ "time/tzdata" // zones must work in an image that has no zone files

	"github.com/duetime/duetime/internal/message"
)

// Zone returns the IANA time zone of that name, such as Asia/Shanghai or UTC.
// The zones are built into the program. Names for the host's own zone are
// refused, because the nodes of a cluster need not agree on it.
func Zone(name string) (*time.Location, error) {
	if err := checkLength(name); err != nil {
		return nil, err
	}
	trimmed := strings.TrimSpace(name)
	switch strings.ToLower(trimmed) {
	case "utc":
		return time.UTC, nil
	case "local", "localtime":
		return nil, message.Errorf("%q depends on the host: give an IANA name, such as Asia/Shanghai or UTC", name)
	}
	zone, err := time.LoadLocation(trimmed)
	if err != nil || trimmed == "" {
		return nil, message.Errorf("%q is not a known time zone: give an IANA name with its capitals, such as Asia/Shanghai or UTC", name)
	}
	return zone, nil
}

// inZone finds the one instant at which the clocks of zone show what wall shows
// in UTC. time.Date would silently pick one where there are two, or none.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return time.Time{}, ErrNoZone
	}
	var found time.Time
	var exists bool
	// No offset is as large as a day, so these are the ones that can apply.
	for _, near := range []time.Duration{-day, 0, day} {
		_, offset := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual != offset {
			continue
		}
		if exists && !t.Equal(found) {
			return time.Time{}, message.Errorf("happens twice in %s, where a clock change repeats it: write %s or %s",
				zone, found.Format(time.RFC3339Nano), t.Format(time.RFC3339Nano))
		}
		found, exists = t, true
	}
	if !exists {
		return time.Time{}, message.Errorf("does not exist in %s, where a clock change skips it: choose another time", zone)
	}
	return found.UTC(), nil
}
