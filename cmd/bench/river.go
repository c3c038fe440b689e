package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type riverTask struct {
	ID  int    `json:"id" river:"unique"`
	URL string `json:"url"`
}

func (riverTask) Kind() string { return "task" }

func riverOptions(due time.Time) *river.InsertOpts {
	return &river.InsertOpts{ScheduledAt: due, UniqueOpts: river.UniqueOpts{ByArgs: true}}
}

func riverTasks(url string, first, count int, due time.Time) []river.InsertManyParams {
	tasks := make([]river.InsertManyParams, count)
	for i := range tasks {
		tasks[i] = river.InsertManyParams{Args: riverTask{first + i, url}, InsertOpts: riverOptions(due)}
	}
	return tasks
}

func migrateRiver(ctx context.Context, pool *pgxpool.Pool) {
	migrator := must(rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)}))
	must(migrator.Migrate(ctx, rivermigrate.DirectionUp, nil))
}

func startRiver(ctx context.Context, work peerWork, tuned bool) func(command) {
	migrateRiver(ctx, work.pool)
	config := &river.Config{
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 100}}, Workers: river.NewWorkers(), Logger: slog.New(slog.DiscardHandler),
	}
	if tuned {
		config.FetchCooldown, config.FetchPollInterval = time.Millisecond, 10*time.Millisecond
		config.Queues[river.QueueDefault] = river.QueueConfig{MaxWorkers: 1000}
	}
	river.AddWorker(config.Workers, river.WorkFunc(func(ctx context.Context, job *river.Job[riverTask]) error {
		return work.do(ctx, job.Args.URL, job.Args.ID, func(tx pgx.Tx) error {
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	}))
	client := must(river.NewClient(riverpgxv5.New(work.pool), config))
	check(client.Start(ctx))

	return func(c command) {
		due := time.UnixMilli(c.Due)
		if c.URL == "" { // River has no call for a move.
			must(work.pool.Exec(ctx, `UPDATE river_job SET scheduled_at = $2 WHERE args @> $1`, fmt.Sprintf(`{"id": %d}`, c.First), due))
			return
		}
		for batch := range slices.Chunk(riverTasks(c.URL, c.First, c.Count, due), 1000) {
			must(client.InsertMany(ctx, batch))
		}
		if c.Count > 1 {
			must(work.pool.Exec(ctx, `ANALYZE river_job`)) // Without it, River's promotion often stalls.
		}
	}
}
