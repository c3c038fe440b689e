// Package jobs runs work that must happen later, with PostgreSQL as its only queue.
//
// # Scheduling
//
// [Define] names a kind of task and the type of its payload. Scheduling takes
// whatever can run a query, so the task commits with your own writes or not at all:
//
//	var Expire = jobs.Define[OrderRef]("expire-my-order")
//
//	_, err := Expire.Schedule(ctx, tx, OrderRef{ID: id}, jobs.Key(key), jobs.After(30*time.Minute))
//
// tx is a pgx transaction, connection or pool; [SQL] adapts database/sql and
// GORM. A producer needs nothing else: no runner, and no executor's code. The
// database must have been migrated, by db.Migrate or `duetime migrate`.
//
// # Keys
//
// A task is known by your key for it: [Get], [Move], [Shift], [Cancel] and
// [RunNow] take one. A task holds its key while it is pending or running and
// for ten minutes after it succeeds, so scheduling it again is harmless; see
// [Conflict]. A cancel or a move that returns without an error has won its
// race with the workers.
//
// # Running
//
// A [Runner] is one node of the cluster. Give it executors, and run it:
//
//	runner := jobs.NewRunner(pool, jobs.Config{})
//	Expire.HandleTx(runner, func(ctx context.Context, tx pgx.Tx, t jobs.Task[OrderRef]) error { … })
//	err := runner.Run(ctx)
//
// What [Executor.HandleTx] writes commits together with the task's completion,
// exactly once. [Executor.HandleBatch] does the same for all the tasks that
// fall due together. [Executor.Handle] is for effects outside the database,
// and runs at least once.
//
// An error or a panic is a failed attempt, tried again by the task's [Retry].
// [Fatal], [Later] and [RetryAfter] choose otherwise.
//
// # Errors
//
// A refusal is an [*Error], and matches one of [ErrInvalid], [ErrTooLarge],
// [ErrForbidden], [ErrNotFound] and [ErrConflict]. An unknown key, a held key
// and a task in the wrong state leave your transaction usable.
package jobs
