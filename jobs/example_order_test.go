package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/duetime/duetime/jobs"
)

// The tasks of a serial run one at a time, and one that fails keeps its turn through its retries.
func ExampleSerial() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	for _, step := range []string{"paid", "shipped"} {
		_, err := Remind.Schedule(ctx, pool, step, jobs.Serial("order:7"), jobs.Retry{Delays: jobs.Delays(10 * time.Millisecond)})
		exitIf(err)
	}

	runner := quietRunner(pool)
	Remind.Handle(runner, func(_ context.Context, t jobs.Task[string]) error {
		fmt.Println(t.Payload, "attempt", t.Attempts)
		if t.Payload == "shipped" {
			cancel() // A real worker runs until it is told to stop.
		} else if t.Attempts == 1 {
			return errors.New("the gateway is busy")
		}
		return nil
	})
	exitIf(runner.Run(ctx))
	// Output:
	// paid attempt 1
	// paid attempt 2
	// shipped attempt 1
}

// A task that a limit holds back says so.
func ExampleLimit() {
	ctx := context.Background()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	now := jobs.At(time.Now())
	for _, key := range []string{"export:1", "export:2"} {
		_, err := Remind.Schedule(ctx, pool, "export", jobs.Key(key), now, jobs.Limit{Key: "merchant:7", Concurrency: 1})
		exitIf(err)
	}
	second, err := jobs.Get(ctx, pool, "export:2")
	exitIf(err)
	fmt.Println(second.State, "for", second.WaitingFor)
	// Output: pending for limit merchant:7
}

// Debounced requests become one task, which each of them puts off, up to its MaxWait.
func ExampleMaxWait() {
	ctx := context.Background()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	first, err := Remind.Schedule(ctx, pool, "1 item", jobs.Key("cart:7"), jobs.Debounce, jobs.MaxWait(2*time.Hour), jobs.After(time.Hour))
	exitIf(err)
	last, err := Remind.Schedule(ctx, pool, "2 items", jobs.Key("cart:7"), jobs.Debounce, jobs.After(24*time.Hour))
	exitIf(err)
	fmt.Println(last.ID == first.ID, string(last.RawPayload), last.RunAt.Sub(first.CreatedAt))
	// Output: true "2 items" 2h0m0s
}

// A task's history says who changed it.
func ExampleRef_History() {
	ctx := context.Background()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	task, err := Remind.Schedule(jobs.WithCaller(ctx, jobs.Caller{Name: "checkout"}), pool, "pay", jobs.After(time.Hour))
	exitIf(err)
	_, err = jobs.Shift(jobs.WithCaller(ctx, jobs.Caller{Name: "support"}), pool, task.Key, time.Hour)
	exitIf(err)

	events, err := jobs.Ref{Key: task.Key, ID: task.ID}.History(ctx, pool)
	exitIf(err)
	for _, event := range events {
		fmt.Println(event.Action, "by", event.By)
	}
	// Output:
	// created by checkout
	// moved by support
}
