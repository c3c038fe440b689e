package jobs_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/db/local"
	"github.com/duetime/duetime/jobs"
)

type OrderRef struct {
	ID int `json:"id"`
}

var Expire = jobs.Define[OrderRef]("expire-my-order")

func exitIf(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A shop with its own orders table cancels those that stay unpaid.
func Example() {
	ctx := context.Background()
	server, err := local.StartTemp(ctx) // Your program has a database of its own.
	exitIf(err)
	defer func() { exitIf(server.Stop()) }()
	pool, err := db.Open(ctx, server.URL())
	exitIf(err)
	defer pool.Close()
	exitIf(db.Migrate(ctx, pool))
	_, err = pool.Exec(ctx, `CREATE TABLE my_order (id integer PRIMARY KEY, state text NOT NULL)`)
	exitIf(err)

	// Checkout writes the order and its deadline in one transaction.
	key := func(id int) string { return fmt.Sprint("expire:", id) }
	for id := 1; id <= 2; id++ {
		exitIf(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, `INSERT INTO my_order VALUES ($1, 'unpaid')`, id); err != nil {
				return err
			}
			_, err := Expire.Schedule(ctx, tx, OrderRef{ID: id}, jobs.Key(key(id)), jobs.After(100*time.Millisecond))
			return err
		}))
	}

	// Paying cancels the deadline, again in one transaction.
	exitIf(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE my_order SET state = 'paid' WHERE id = 1 AND state = 'unpaid'`); err != nil {
			return err
		}
		_, err := jobs.Cancel(ctx, tx, key(1))
		return err
	}))

	// The worker's write and the task's completion commit together.
	runner := jobs.NewRunner(pool, jobs.Config{})
	Expire.HandleTx(runner, func(ctx context.Context, tx pgx.Tx, t jobs.Task[OrderRef]) error {
		_, err := tx.Exec(ctx, `UPDATE my_order SET state = 'cancelled' WHERE id = $1 AND state = 'unpaid'`, t.Payload.ID)
		return err
	})

	// A real worker runs until it is told to stop; this one, until a task has ended.
	running, stop := context.WithCancel(ctx)
	runner.Observe(func(jobs.Info, jobs.Attempt) { stop() })
	exitIf(runner.Run(running))

	for id := 1; id <= 2; id++ {
		var state string
		exitIf(pool.QueryRow(ctx, `SELECT state FROM my_order WHERE id = $1`, id).Scan(&state))
		task, err := jobs.Get(ctx, pool, key(id))
		exitIf(err)
		fmt.Printf("order %d is %s; its task: %s\n", id, state, task.State)
	}
	// Output:
	// order 1 is paid; its task: cancelled
	// order 2 is cancelled; its task: succeeded
}
