package jobs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs"
)

// CloseOrder is the args of a job of River's, and so the payload of its task.
type CloseOrder struct {
	OrderID string `json:"order_id"`
}

// Kind names the executor.
func (CloseOrder) Kind() string { return "close-order" }

// A job that River's own client inserts into duetime's schema is a task.
func Example_riverClient() {
	ctx := context.Background()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	// This client only inserts. It is never started.
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{Schema: db.Schema})
	exitIf(err)
	insert := func(orderID string) (key string) {
		exitIf(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			result, err := client.InsertTx(ctx, tx, CloseOrder{orderID}, &river.InsertOpts{
				ScheduledAt: time.Now().Add(30 * time.Minute),
				UniqueOpts:  river.UniqueOpts{ByArgs: true},
			})
			if err != nil {
				return err
			}
			fmt.Println(orderID, "is a duplicate:", result.UniqueSkippedAsDuplicate)

			// The job comes back in a task's form, with its key beside its payload.
			var stored struct{ Key string }
			err = json.Unmarshal(result.Job.EncodedArgs, &stored)
			key = stored.Key
			return err
		}))
		return key
	}
	unpaid, paid := insert("A1"), insert("A2")
	insert("A1")

	_, err = jobs.Move(ctx, pool, unpaid, jobs.After(0))
	exitIf(err)
	cancelled, err := jobs.Cancel(ctx, pool, paid)
	exitIf(err)
	fmt.Println("A2 is", cancelled.State)

	runner := jobs.NewRunner(pool, jobs.Config{})
	jobs.Define[CloseOrder](CloseOrder{}.Kind()).Handle(runner, func(_ context.Context, t jobs.Task[CloseOrder]) error {
		fmt.Println("closing", t.Payload.OrderID)
		return nil
	})
	exitIf(runner.RunDue(ctx))
	// Output:
	// A1 is a duplicate: false
	// A2 is a duplicate: false
	// A1 is a duplicate: true
	// A2 is cancelled
	// closing A1
}
