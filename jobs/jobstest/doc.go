// Package jobstest helps to test code that uses package jobs, on a real
// PostgreSQL. A test needs one line, and no set-up:
//
//	pool := jobstest.Database(t)
//
// Import it only from tests.
package jobstest
