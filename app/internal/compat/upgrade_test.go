package compat

import "testing"

// An upgradeCase is one promise, followed through an upgrade and a rollback. It
// gives a function for each stage in which it has something to do. All cases
// share one database, so each starts its keys with a word of its own.
//
// The released node alone works the queue "released", and the current node
// alone works "current" and the executors' own queues. A task's queue therefore
// decides which build runs it. To add a case, write a function that returns one,
// and list it in the test below.
type upgradeCase struct {
	// before has the released node, on the released schema.
	before func(cluster)
	// beside has that same process, and a current node, on the current schema.
	beside func(cluster)
	// after has the current node alone.
	after func(cluster)
	// rolledBack has a new released node alone, on the current schema. It works every queue.
	rolledBack func(cluster)
}

func TestTheReleaseRunsBeforeBesideAndAfterThisBuild(t *testing.T) {
	c := newCluster(t)
	cases := []struct {
		name string
		upgradeCase
	}{
		{"each build runs the other's callbacks", callbacksCase()},
		{"attempts go on through the upgrade", attemptsInFlightCase()},
		{"what the release writes behind a bookmark is found", bookmarksCase()},
		{"dependants follow parents of either build", dependantsCase()},
		{"each build fires the other's schedules", schedulesCase()},
		{"each build expires the other's orders", ordersCase()},
		{"each build honours the other's tokens", tokensCase()},
		{"the release never meets a token that it would free from its queues", boundTokensCase()},
		{"the release leaves workers' tasks to them", workersCase()},
		{"the release acts on no endpoint, rule, ladder, serial, limit or expiry", gatesCase()},
		{"the release never runs a task that has a calendar", calendarsCase()},
		{"the release neither runs nor schedules a function", functionsCase()},
		{"the release fires no schedule that has children or a calendar", firingsCase()},
		{"a confined token gets nothing run on xxl-job's executors through the release", xxlJobCase()},
		{"the grant of the SQL functions suffices", sqlFunctionsCase()},
		{"a user's view and function keep working", dependentObjectsCase()},
		{"the grant of all tables covers new ones", allTablesCase()},
		{"a program with the released library runs its own tasks", libraryCase()},
	}
	stage := func(name string, stepOf func(upgradeCase) func(cluster)) {
		passed := t.Run(name, func(t *testing.T) {
			for _, each := range cases {
				if step := stepOf(each.upgradeCase); step != nil {
					t.Run(each.name, func(t *testing.T) { step(c.in(t)) })
				}
			}
		})
		if !passed {
			t.FailNow() // The later stages build on this one.
		}
	}

	c.runReleased(c.ownerURL, "migrate")
	c.grantAsTheReleasedManualSays()
	c.workCurrentQueueOnce() // This makes the queue.
	c.released = c.startReleased("2m", releasedQueue)
	c.receiver.trust(c.released)
	stage("before", func(u upgradeCase) func(cluster) { return u.before })

	c.migrateToCurrent()
	c.current = c.startCurrent(currentQueues...)
	stage("beside", func(u upgradeCase) func(cluster) { return u.beside })

	c.released.stop()
	c.released = node{}
	stage("after", func(u upgradeCase) func(cluster) { return u.after })

	c.current.stop()
	c.current = node{}
	c.runReleased(c.ownerURL, "migrate")                                                      // A released node does this at its start, unless it is told not to.
	c.released = c.startReleased("10s", append([]string{releasedQueue}, currentQueues...)...) // Its rescuer starts after half a lease.
	stage("rolled back", func(u upgradeCase) func(cluster) { return u.rolledBack })
}
