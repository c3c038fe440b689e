package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestATaskIsManagedBesideALocalServerWithNoConfiguration(t *testing.T) {
	sh := served(t)
	url, next := receive(t)
	const key, payload = "a/订单 50%", `{"b":9007199254740993,  "a":"<1.10>"}`
	added := sh.run("task", "add", key, "--url", url, "--payload", payload, "--delay", "2h", "--json")
	sh.run("task", "add", key, "--url", url).says("created false")

	before, _ := time.Parse(time.RFC3339, added.field("run_at"))
	after, _ := time.Parse(time.RFC3339, sh.run("task", "move", key, "--shift", "-1h", "--json").field("run_at"))
	equal(t, "the shift", after.Sub(before), -time.Hour)
	sh.run("task", "list", "--state", "pending").says("KEY STATE", key+" pending")

	sh.run("task", "run", key)
	equal(t, "the callback", next(), payload)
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
		equal(t, "the use of the token for "+host, token == "secret" && err == nil, allowed)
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
		equal(t, "the presence of controls", strings.ContainsAny(out.stdout+out.stderr, "\x1b\u009b\u202e\r"), false)
	}
}

func TestSchedulesQueuesAndTokensAreManaged(t *testing.T) {
	sh := served(t)
	url, next := receive(t)
	sh.run("schedule", "put", "sweep", "--every", "1d", "--initial-delay", "1d", "--url", url, "--payload", "[1, 2]")
	sh.run("schedule", "run", "sweep").says("KEY")
	equal(t, "the callback", next(), "[1, 2]")
	sh.run("schedule", "pause", "sweep").says("paused true")
	sh.run("schedule", "resume", "sweep").says("paused false")
	sh.run("schedule", "list").says("sweep - 1d")
	sh.run("schedule", "delete", "sweep")
	sh.exits(exitNotFound, "schedule", "get", "sweep")

	sh.run("queue", "pause", "webhook")
	sh.run("queue", "rate", "webhook", "2.5")
	sh.run("queue", "list").says("2.5 true")
	sh.run("queue", "resume", "webhook").says("paused false")

	reader := sh.with("DUETIME_TOKEN=" + sh.run("token", "create", "reader", "--scope", "read", "--json").field("token"))
	sh.run("token", "list").says("reader read")
	reader.run("task", "list")
	reader.exits(exitDenied, "queue", "pause", "webhook")
	sh.run("token", "revoke", "reader")
	reader.exits(exitDenied, "task", "list")
}

func TestAnImportKeepsGoodRowsAndRevivesNothing(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	day := time.Now().AddDate(0, 1, 0).Format(time.DateOnly)
	file := "key,url,executor,run_at,on_conflict\r\n"
	for line := 2; line <= 1101; line++ {
		switch line {
		case 7:
			file += "bad-time," + url + ",,soon,\r\n"
		case 8:
			file += "short\r\n"
		case 1050:
			file += "bad-executor,,nobody,,\r\n"
		default:
			file += fmt.Sprintf("k%d,%s,,%s 09:00,replace\r\n", line, url, day)
		}
	}
	sh.write("tasks.csv", file)
	args := []string{"task", "import", "tasks.csv", "--timezone", "Asia/Shanghai"}

	sh.exits(exitFailed, append(args, "--dry-run")...).says("1097 would be created", "line 7: run_at", "line 8: ", "line 1050: executor")
	equal(t, "the list after a dry run", sh.run("task", "list").stdout, "")

	sh.exits(exitFailed, args...).says("1097 created", "3 refused")
	sh.run("task", "cancel", "k2").says(day + "T01:00:00.000Z")
	sh.exits(exitFailed, args...).says("0 created, 1097 there already")
	sh.run("task", "get", "k2").says("state cancelled")
	equal(t, "the lines of an export", strings.Count(sh.run("task", "export").stdout, "\n"), 1097)
}

func TestAnImportOfLargeRowsStaysWithinTheLimitOfABatch(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	var file strings.Builder
	for i := range 70 {
		fmt.Fprintf(&file, `{"key": "k%d", "url": %q, "delay": "1d", "payload": "%s"}`+"\n", i, url, strings.Repeat("x", 250_000))
	}
	sh.write("tasks.jsonl", file.String())
	equal(t, "the count", sh.run("task", "import", "tasks.jsonl", "--json").field("created"), "70")
}

func TestAnExportMovesPendingTasksToAnotherServer(t *testing.T) {
	from := served(t)
	url, _ := receive(t)
	due := from.run("task", "add", "plain", "--url", url, "--delay", "1h", "--payload", `{"a":1.10}`, "--json").field("run_at")
	from.run("task", "add", "header", "--url", url, "--delay", "1h", "-H", "Authorization: hunter2")
	from.run("task", "add", "password", "--url", strings.Replace(url, "//", "//me:hunter2@", 1), "--delay", "1h")
	from.run("task", "add", "gone", "--url", url, "--delay", "1h")
	from.run("task", "cancel", "gone")

	for _, file := range []string{"tasks.csv", "tasks.jsonl"} {
		from.run("task", "export", file).says("4 exported", "2 with secrets", "REDACTED")
		equal(t, "the presence of a secret", strings.Contains(from.read(file), "hunter2"), false)
		to, _ := from.withDatabase().with("DUETIME_DATA_DIR=" + t.TempDir()).serve()
		to.exits(exitFailed, "task", "import", file).says("1 created, 0 there already, 1 finished and passed over, 2 refused")
		to.run("task", "get", "plain").says(due, `{"a":1.10}`)
	}
}

func TestHelpVersionAndCompletionsNeedNoServer(t *testing.T) {
	sh := newShell(t)
	sh.run().says("doctor", "schedule")
	sh.run("--version").says("duetime ")
	sh.run("task", "add", "--help").says("Examples:", "--delay")

	if _, err := exec.LookPath("bash"); err != nil && os.Getenv("DUETIME_TEST_REQUIRE_ALL") == "" {
		t.Skip("bash is not installed")
	}
	script := sh.run("completion", "bash").stdout + `
		duetime() { "$0" "$@"; }
		try() { COMP_WORDS=(duetime "$@"); COMP_CWORD=$#; _duetime; echo "${COMPREPLY[*]}"; }
		try ta; try token ""; try task import f --dr; try task list --json --sta`
	bash := exec.CommandContext(t.Context(), "bash", "-c", script, sh.command().Path)
	bash.Env = sh.env
	out, _ := bash.CombinedOutput()
	equal(t, "the completions", string(out), "task\ncreate list revoke\n--dry-run\n--state\n")
}
