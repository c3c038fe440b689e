package app_test

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

const examples = "../docs/examples"

// An interpreter runs the examples of one language. It returns their folder, and the command for one of them.
type interpreter func(t *testing.T, example string) (dir string, command []string)

var interpreters = map[string]interpreter{
	"Python": func(t *testing.T, example string) (string, []string) {
		check.Installed(t, "psycopg", exec.CommandContext(t.Context(), check.Program(t, "python3"), "-c", "import psycopg").Run())
		return examples, []string{"python3", example + ".py"}
	},
	"Node.js": func(t *testing.T, example string) (string, []string) {
		return nodeProject(t, examples, "pg@8.16.3"), []string{"node", example + ".mjs"}
	},
}

// serve runs an example until the test ends, and returns its output.
func (in interpreter) serve(t *testing.T, example string, env ...string) *bufio.Reader {
	dir, words := in(t, example)
	command, log := exec.CommandContext(t.Context(), words[0], words[1:]...), new(logBuffer)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), log
	output := check.Must(command.StdoutPipe())
	check.OK(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait() // It has been killed.
		if t.Failed() {
			t.Logf("the example's log:\n%s", log)
		}
	})
	return bufio.NewReader(output)
}

func TestTheExampleWorkersCompleteAndFailTasks(t *testing.T) {
	t.Parallel()
	for language, interpreter := range interpreters {
		t.Run(language, func(t *testing.T) {
			s := start(t, app.Config{})
			s.value(`CREATE TABLE coupon AS SELECT 42 AS id, false AS expired`)
			output := interpreter.serve(t, "worker", "DATABASE_URL="+s.roleURL(), "DUETIME_URL="+s.URL(), "DUETIME_TOKEN="+s.Token(), "FORCE_COLOR=0")
			s.awaitText("/v1/executors", "expire-coupon")

			s.call("POST /v1/tasks", `{"key": "no payload", "executor": "expire-coupon", "retry": {"max_attempts": 1}}`).is(201)
			s.call("POST /v1/tasks", `{"key": "good", "executor": "expire-coupon", "payload": {"id": 42}, "delay": "200ms"}`).is(201)
			s.await("no payload", "state", "failed").says("TypeError")
			s.await("good", "state", "succeeded").is(200, "result.expired", "1", "attempts", "1")
			if language == "Python" {
				check.Equal(t, "the coupon's expiry", s.value(`SELECT expired FROM coupon`), "t")
			} else {
				line, _ := output.ReadString('\n')
				check.Equal(t, "the output", line, "coupon 42 has expired\n")
			}
		})
	}
}

func TestTheExampleReceiversDropRepeatsAndForgeries(t *testing.T) {
	t.Parallel()
	const old, current = "whsec_b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQg", "whsec_bmV3IG5ldyBuZXcgbmV3IG5ldyBuZXcg"
	for language, interpreter := range interpreters {
		t.Run(language, func(t *testing.T) {
			s := start(t, app.Config{WebhookSecret: []string{current, old}})
			s.value(`CREATE TABLE received (webhook_id text PRIMARY KEY); CREATE TABLE reminder (coupon integer)`)
			url := check.Must(interpreter.serve(t, "receiver", "DATABASE_URL="+s.config.DatabaseURL, "WEBHOOK_SECRET="+old, "PORT=0").ReadString('\n'))
			const task = `{"key": %q, "url": %q, "payload": {"id": %d, "note": "过期"}, "retry": {"max_attempts": 1}}`

			s.call("POST /v1/tasks", task, "k", strings.TrimSpace(url), 42).is(201)
			s.await("k", "state", "succeeded")
			s.value(`UPDATE duetime.river_job SET state = 'scheduled', finalized_at = NULL`) // as after a restore from a backup
			check.Eventually(t, "the repeat", func() bool { return s.get("/v1/tasks/k/attempts").at("items.1.outcome") == "succeeded" })

			// A token with a prefix signs with another secret.
			s.confined("other:").call("POST /v1/tasks", task, "other:k", strings.TrimSpace(url), 43).is(201)
			s.await("other:k", "state", "failed").says("401")
			check.Equal(t, "the reminders", s.value(`SELECT array_agg(coupon) FROM reminder`), "{42}")
		})
	}
}
