package jobs

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// Span is the time from From up to, and not including, To.
type Span struct{ From, To time.Time }

// Load is how many pending tasks fall due in a span.
type Load struct {
	Span
	Tasks int
	// Estimated means that there are at least 500, and Tasks comes from a sample.
	Estimated bool
}

// Forecast returns the load of each span, across the cluster. Its cost does not grow with the number of tasks.
func Forecast(ctx context.Context, db DB, spans []Span) ([]Load, error) {
	const counted, sampledPages = 500, 500
	if err := CallerFrom(ctx).AllowAll("see what falls due"); err != nil || len(spans) == 0 {
		return nil, err
	}
	stored := make([]store.Span, len(spans))
	for i, span := range spans {
		stored[i] = store.Span(span)
	}
	counts, err := store.CountDue(ctx, db, stored, counted)
	var sample []time.Time
	var share float64
	if err == nil && slices.Contains(counts, counted) {
		sample, share, err = store.SampleDue(ctx, db, sampledPages)
	}
	if err != nil {
		return nil, explain(err, "count what falls due")
	}
	slices.SortFunc(sample, time.Time.Compare)
	loads := make([]Load, len(spans))
	for i, span := range spans {
		loads[i] = Load{Span: span, Tasks: counts[i]}
		if counts[i] == counted {
			first, _ := slices.BinarySearchFunc(sample, span.From, time.Time.Compare)
			end, _ := slices.BinarySearchFunc(sample, span.To, time.Time.Compare)
			loads[i].Tasks, loads[i].Estimated = max(counted, int(math.Round(float64(end-first)/share))), share < 1
		}
	}
	return loads, nil
}
