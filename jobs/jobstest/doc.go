// Package jobstest helps to test code that uses package jobs, on a real
// PostgreSQL. A test needs one line, and no set-up:
//
//	pool := jobstest.Database(t)
//
// It can then check what its code has scheduled, and let a week pass:
//
//	jobstest.RequireScheduled(t, pool, Confirm, "order:1:confirm", 7*24*time.Hour)
//	jobstest.Advance(t, pool, runner, 7*24*time.Hour)
//	jobstest.RequireState(t, pool, "order:1:confirm", jobs.Succeeded)
//
// Import it only from tests.
package jobstest
