package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
)

func TestATaskIsManagedBesideALocalServerWithNoConfiguration(t *testing.T) {
	sh := served(t)
	url, next := receive(t)
	const key, payload = "a/订单 50%", `{"b":9007199254740993,  "a":"<1.10>"}`
	added := sh.run("task", "add", key, "--url", url, "--payload", payload, "--delay", "2h", "--json")
	sh.run("task", "add", key, "--url", url).says("created false")

	before, _ := time.Parse(time.RFC3339, added.field("run_at"))
	after, _ := time.Parse(time.RFC3339, sh.run("task", "move", key, "--shift", "-1h", "--json").field("run_at"))
	check.Equal(t, "the shift", after.Sub(before), -time.Hour)
	sh.run("task", "list", "--state", "pending").says("KEY STATE", key+" pending")

	sh.run("task", "run", key)
	check.Equal(t, "the callback", next(), payload)
	sh.run("task", "log", key).says("ended succeeded")
	sh.run("task", "attempts", key).says("succeeded 200")
	sh.run("task", "get", key).says("state succeeded", "9007199254740993")

	sh.run("task", "add", "..", "--url", url, "--delay", "1h")
	sh.run("task", "cancel", "..").says("state cancelled")
	sh.run("task", "list", "--limit", "1").says("There are more")
}

func TestExitCodesTellRefusalsApart(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	sh.run("task", "add", "k", "--url", url, "--delay", "1h")
	sh.exits(exitInvalid, "task", "add", "--delya", "1h").says("--delya")
	sh.exits(exitInvalid, "task", "add", "--url", url, "--delay", "5").says("delay")
	sh.exits(exitInvalid, "task", "add", "--url", url, "--payload", "{id: 1}").says("not JSON")
	sh.exits(exitNotFound, "task", "get", "none")
	sh.exits(exitConflict, "task", "add", "k", "--url", url, "--on-conflict", "error")
	sh.with("DUETIME_TOKEN=wrong").exits(exitDenied, "task", "list").says("DUETIME_TOKEN")
}

func TestTheSavedTokenStaysOnThisMachine(t *testing.T) {
	dir := t.TempDir()
	shell{t: t, dir: dir}.write("token", "secret")
	for host, allowed := range map[string]bool{"127.0.0.1": true, "::1": true, "localhost": true, "localhost.example": false, "192.0.2.1": false} {
		token, err := remoteFlags{DataDir: dir}.savedToken(host)
		check.Equal(t, "the use of the token for "+host, token == "secret" && err == nil, allowed)
	}
}

func TestUsersTextCannotSteerTheTerminal(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	const body = "\x1b[2J\u009b\u202e\r"
	sh.run("task", "add", "k", "--url", url, "--delay", "1h", "--body", body)
	for _, out := range []output{
		sh.run("task", "get", "k").says(`\x1b[2J\u009b\u202e\r`),
		sh.run("task", "get", "k", "--json").says(`\u001b[2J\u009b\u202e\r`),
		sh.exits(exitInvalid, "task", "list", "--"+body),
	} {
		check.Equal(t, "the presence of controls", strings.ContainsAny(out.stdout+out.stderr, "\x1b\u009b\u202e\r"), false)
	}
}

func TestSchedulesQueuesAndTokensAreManaged(t *testing.T) {
	sh := served(t)
	url, next := receive(t)
	sh.run("schedule", "put", "sweep", "--every", "1d", "--initial-delay", "1d", "--url", url, "--payload", "[1, 2]")
	sh.run("schedule", "run", "sweep").says("KEY")
	check.Equal(t, "the callback", next(), "[1, 2]")
	sh.run("schedule", "pause", "sweep").says("paused true")
	sh.run("schedule", "resume", "sweep").says("paused false")
	sh.run("schedule", "list").says("sweep - 1d")
	sh.run("schedule", "delete", "sweep")
	sh.exits(exitNotFound, "schedule", "get", "sweep")

	sh.run("queue", "create", "reports").says("name reports")
	sh.run("queue", "delete", "reports")
	sh.exits(exitNotFound, "queue", "delete", "reports")
	sh.run("queue", "pause", "webhook")
	sh.run("doctor").says("queues warning paused: webhook")
	sh.run("queue", "rate", "webhook", "2.5")
	sh.run("queue", "list").says("2.5 true")
	sh.run("queue", "resume", "webhook").says("paused false")

	reader := sh.with("DUETIME_TOKEN=" + sh.run("token", "create", "reader", "--scope", "read", "--json").field("token"))
	sh.run("token", "list").says("reader read")
	reader.run("task", "list")
	reader.exits(exitDenied, "queue", "pause", "webhook")
	sh.run("token", "revoke", "reader")
	reader.exits(exitDenied, "task", "list")

	bound := sh.with("DUETIME_TOKEN=" + sh.run("token", "create", "bound", "--scope", "write", "--queues", "b,a", "--json").field("token"))
	sh.run("token", "list").says(`["a","b"]`)
	bound.exits(exitDenied, "task", "add", "k", "--url", "http://127.0.0.1/later", "--delay", "1h").says("queues are a, b")
	sh.exits(exitInvalid, "token", "create", "unset", "--scope", "write", "--queues", "").says("is empty")
}

func TestTimesAndShardsAreTakenInEveryFormThatTheAPITakes(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	for _, delay := range []string{"PT30M", ".5h", "+30m", " 30 minutes"} {
		added := sh.run("task", "add", "--url", url, "--delay", delay, "--json")
		created, _ := time.Parse(time.RFC3339, added.field("created_at"))
		due, _ := time.Parse(time.RFC3339, added.field("run_at"))
		check.Equal(t, "the delay "+delay, due.Sub(created).Round(time.Minute), 30*time.Minute)
	}
	sh.exits(exitInvalid, "task", "add", "--url", url, "--run-at", "tomorrow").says("is not a time")
	sh.exits(exitInvalid, "task", "add", "--url", url, "--delay", "null").says("is not a duration")
	sh.run("schedule", "put", "s", "--every", "P1D", "--paused", "--shards", "nodes", "--url", url).says("every 1d", "shards nodes")
}

func TestAValueThatAScriptLostOrSpoiledIsRefused(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	sh.exits(exitInvalid, "task", "add", "--url", url, "--delay", "").says("--delay is empty")
	sh.exits(exitInvalid, "task", "add", "--url", url, "--run-at=").says("--run-at is empty")
	sh.exits(exitInvalid, "task", "add", "--url", url, "--delay").says("--delay: needs a value")
	sh.exits(exitInvalid, "task", "add", "--url", url, "--group", "--delay=1h").says("--group")
	sh.exits(exitInvalid, "task", "add", "caf\xe9", "--url", url).says("argument 3 is not valid UTF-8")
	sh.exits(exitInvalid, "task", "cancel", "").says("<key> is empty")
	sh.exits(exitInvalid, "token", "create", "t", "--scope", "write", "--key-prefix", "").says("--key-prefix is empty")
	check.Equal(t, "the list", sh.run("task", "list").stdout, "")

	sh.with("DUETIME_TIMEZONE=", "DUETIME_URL=").run("task", "add", "--url", url, "--body", "")
}

func TestAnInterruptIsNotBlamedOnTheServer(t *testing.T) {
	called := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(called)
		<-r.Context().Done()
	}))
	defer server.Close()
	var stderr strings.Builder
	command := newShell(t).command("task", "log", "k", "--server", server.URL, "--token", "any")
	command.Stderr = &stderr
	check.OK(t, command.Start())
	check.Receive(t, "a call", called)
	_, _ = command.Process.Signal(os.Interrupt), command.Wait()
	check.Equal(t, "the exit code", command.ProcessState.ExitCode(), exitFailed)
	check.Equal(t, "the message", stderr.String(), "duetime: interrupt signal received\n")
}
