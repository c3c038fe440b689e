package faults

import (
	"fmt"
	"net/url"
	"syscall"
	"testing"

	"github.com/duetime/duetime/jobs"
)

// countInJS is the function that raises a counter.
const countInJS = "count-in-js"

const countSource = "export default async ({ key, attempt, payload }, { sql }) => {" +
	"await sql`INSERT INTO counter VALUES (${key}, 1, ${attempt}, clock_timestamp()) ON CONFLICT (key) DO UPDATE SET n = counter.n + 1`;" +
	"await new Promise((done) => setTimeout(done, attempt === 1 && payload.first || payload.busy)) }"

const functionsRole = `CREATE ROLE functions LOGIN PASSWORD 'functions'; GRANT ALL ON counter TO functions`

// asFunctions returns the setting that has functions reach the database as a node's URL does.
func (c *cluster) asFunctions(databaseURL string) string {
	u, err := url.Parse(databaseURL)
	c.ok(err)
	u.User = url.UserPassword("functions", "functions")
	return "DUETIME_FUNCTIONS_DATABASE_URL=" + u.String() + "&pool_max_conns=12"
}

func (c *cluster) putCounter(n *node) {
	c.must(n, "PUT /v1/functions/"+countInJS, `{"source": %q, "timeout": "10m"}`, countSource)
}

func TestAFunctionsLocksAreKeptWhileItsNodeLivesAndFreedWhenItFreezes(t *testing.T) {
	c := newCluster(t)
	env := []string{c.asFunctions(c.postgres.URL()), "DUETIME_LEASE=3s"}
	first := c.start(env...)
	c.putCounter(first)
	open := func(condition string) bool {
		return c.count(fmt.Sprintf(`SELECT count(*) FROM pg_stat_activity WHERE usename = 'functions' AND backend_xid IS NOT NULL AND %s`, condition)) == 1
	}
	c.must(first, "POST /v1/tasks", `{"key": "k", "executor": %q, "payload": {"first": 500000}}`, countInJS)
	c.until("its transaction has outlasted a lease", func() bool { return open(`xact_start < now() - interval '4 seconds'`) })

	c.start(env...)
	first.signal(syscall.SIGSTOP)
	c.await("k", jobs.Succeeded) // which needs the counter's row
	first.signal(syscall.SIGCONT)
	c.until("the first transaction is gone", func() bool { return !open("true") })
	if c.count(`SELECT count(*) FROM counter WHERE n = 1 AND attempt > 1`) != 1 {
		t.Error("the counter was not raised once, by a later attempt")
	}
}
