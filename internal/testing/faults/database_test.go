package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

// An outage takes the database away from the nodes that reach it through proxy, and returns how to bring it back.
type outage func(c *cluster, proxy *swallower) (end func())

func stopped(c *cluster, _ *swallower) func() {
	check.OK(c, c.postgres.Stop())
	return func() { check.OK(c, c.startPostgres()) }
}

func crashed(c *cluster, _ *swallower) func() {
	check.OK(c, c.crashPostgres())
	return func() { check.OK(c, c.startPostgres()) }
}

func silent(_ *cluster, proxy *swallower) func() {
	proxy.down.Store(true)
	proxy.swallow()
	return func() { proxy.down.Store(false) }
}

// standby restarts the database as a read-only standby, and later promotes it.
func standby(c *cluster, _ *swallower) func() {
	check.OK(c, c.postgres.Stop())
	check.OK(c, os.WriteFile(filepath.Join(c.postgres.DataDir(), "standby.signal"), nil, 0o666))
	check.OK(c, os.Chmod(filepath.Join(c.postgres.DataDir(), "standby.signal"), 0o666)) // PostgreSQL may run as another user.
	check.OK(c, c.startPostgres())
	return func() {
		c.pool.Reset()
		c.exec(`SELECT pg_promote()`)
	}
}

func TestNodesRideOutTheDatabasesAbsence(t *testing.T) {
	for name, begin := range map[string]outage{"stopped": stopped, "crashed": crashed, "silent": silent, "standby": standby} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			proxy := c.swallower()
			n := c.start("DATABASE_URL=" + c.via(proxy.Addr().String()))
			c.start("DATABASE_URL="+c.via(proxy.Addr().String()), "DUETIME_ROLE=api") // a would-be rescuer
			c.callback(n, "in-flight", `"payload": "hold"`)
			check.Eventually(c, "it is in mid-callback", func() bool { return len(c.callsOf("in-flight")) == 1 })
			c.callback(n, "falls-due", `"delay": "4s"`)
			c.request(n, "POST /v1/tasks", `{"key": "counted", "executor": "count", "delay": "4s"}`)

			end := begin(c, proxy)
			began := time.Now()
			close(c.release)
			for _, route := range []string{"POST /v1/tasks", "GET /readyz"} {
				sent := time.Now()
				if status := c.send(n, route, `{"executor": "count"}`); status != http.StatusServiceUnavailable {
					t.Errorf("%s answered %d, want 503", route, status)
				}
				c.within(route+" answers 503 after", time.Since(sent), 3500*time.Millisecond)
			}
			check.Eventually(c, "every lease has run out", func() bool { return time.Since(began) > 8*time.Second })
			if status := c.send(n, "GET /healthz", ""); status != http.StatusOK {
				t.Errorf("/healthz answered %d", status)
			}

			end()
			returned := time.Now()
			for _, key := range []string{"in-flight", "falls-due", "counted"} {
				c.await(key, jobs.Succeeded)
			}
			check.Eventually(c, "it is ready", func() bool { return c.send(n, "GET /readyz", "") == http.StatusOK })
			c.within("caught up after the database's return", time.Since(returned), 5*time.Second)
			c.wantHistory("in-flight", "succeeded") // Its outcome was kept, so it was not sent again.

			check.Eventually(c, "the API takes tasks", func() bool {
				return c.send(n, "POST /v1/tasks", `{"executor": "count"}`) == http.StatusCreated
			})
			c.within("the API is back after", time.Since(returned), 5*time.Second)
		})
	}
}

func TestSilentlyLostTransactionDoesNotKeepItsLocks(t *testing.T) {
	c := newCluster(t)
	proxy, open := c.swallower(), c.gate(1)
	n := c.start("DATABASE_URL=" + c.via(proxy.Addr().String()))
	c.request(n, "POST /v1/tasks", `{"key": "k", "executor": "count", "payload": {"gate": 100}}`)
	c.awaitAtGate(1)

	proxy.swallow() // New connections work, so the node keeps its lease.
	lost := time.Now()
	open()
	c.await("k", jobs.Succeeded)
	c.within("a silently lost transaction is run again after", time.Since(lost), 10*time.Second)
	if c.count(`SELECT sum(n) FROM counter`) != 1 {
		t.Error("the counter is not 1")
	}
}

func TestSwallowedListenConnectionIsReplaced(t *testing.T) {
	c := newCluster(t)
	proxy := c.swallower()
	n := c.start("DUETIME_DATABASE_LISTEN_URL=" + c.via(proxy.Addr().String()))
	listeners := func(n int) func() bool {
		return func() bool {
			return c.count(`SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '% listen' AND state = 'idle' AND query <> ''`) >= n
		}
	}
	check.Eventually(c, "it listens", listeners(1))

	proxy.swallow()
	c.callback(n, "unheard", "")
	c.within("lateness while notifications are lost", c.lateness("unheard"), 2*time.Second)

	check.Eventually(c, "it listens anew", listeners(2))
	var latest time.Duration
	for i := range 5 {
		c.callback(n, fmt.Sprint("heard", i), "")
		latest = max(latest, c.lateness(fmt.Sprint("heard", i)))
	}
	c.within("lateness afterwards", latest, 50*time.Millisecond)
}

func TestEverythingWorksThroughTransactionPooling(t *testing.T) {
	c := newCluster(t)
	pooled := c.via(c.pgbouncer()) + "&default_query_exec_mode=exec"
	n := c.start("DATABASE_URL="+pooled, "DUETIME_DATABASE_LISTEN_URL=off", c.asFunctions(pooled)) // It migrates, too.

	c.callback(n, "at-once", "")
	c.within("lateness through PgBouncer", c.lateness("at-once"), 2*time.Second)
	c.sellOut([]*node{n})
	c.useEveryFeature(n)
	c.within("lateness of a task that was moved", c.lateness("moved"), 2*time.Second)
}
