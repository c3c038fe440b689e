package request

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// QueueSettings declares a queue.
type QueueSettings struct {
	Rate *float64 `json:"rate,omitempty" nullable:"false" minimum:"0" doc:"As in PATCH. Without it, the rate stays as it is."`
}

// Put makes the queue if there is none, and gives it the settings.
func (s QueueSettings) Put(ctx context.Context, db postgres.Beginner, name string) (queue jobs.Queue, created bool, err error) {
	err = postgres.Transact(ctx, db, func(tx pgx.Tx) (err error) {
		if queue, created, err = jobs.MakeQueue(ctx, tx, name); err == nil && s.Rate != nil {
			queue, err = jobs.SetQueueRate(ctx, tx, name, *s.Rate)
		}
		return err
	})
	return queue, created, err
}
