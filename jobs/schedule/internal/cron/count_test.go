package cron_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/schedule/internal/cron"
	"github.com/duetime/duetime/jobs/when"
)

func TestCountAgreesWithSteppingThroughTheFiringsAcrossClockChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	changes := map[string][]string{
		newYork:               {"2027-03-14T07:00:00Z", "2027-11-07T06:00:00Z"},
		"Australia/Lord_Howe": {"2027-04-03T15:00:00Z", "2027-10-02T15:30:00Z"},
		"Asia/Kathmandu":      {"2027-01-01T00:00:00Z"},
	}
	for _, name := range []string{newYork, "Australia/Lord_Howe", "Asia/Kathmandu"} {
		for _, expr := range []string{"*/20 * * * * *", "0,7 5,59 1-3 * * *", "30 2 * * *", "0 */2 * * *", "* 15 0-23 * * SUN"} {
			e := check.Must(cron.Parse(expr, "", check.Must(when.Zone(name))))
			for range 10 {
				change, _ := time.Parse(time.RFC3339, changes[name][random.IntN(len(changes[name]))])
				from := change.Add(-time.Duration(random.Int64N(int64(30 * time.Hour))))
				until := from.Add(time.Duration(random.Int64N(int64(50 * time.Hour))))
				var (
					want     int64
					wantLast time.Time
				)
				for at, _ := e.Next(from.Add(-1)); at.Before(until); at, _ = e.Next(at) {
					want, wantLast = want+1, at
				}
				if got, last := e.Count(from, until); got != want || !last.Equal(wantLast) {
					t.Errorf("%q in %s from %s to %s: %d until %s, want %d until %s", expr, name, from, until, got, last, want, wantLast)
				}
			}
		}
	}
}
