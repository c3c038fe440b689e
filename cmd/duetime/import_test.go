package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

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

func TestARowMayWaitForOneLaterInTheFile(t *testing.T) {
	sh := served(t)
	url, _ := receive(t)
	sh.write("tasks.jsonl", fmt.Sprintf(`{"key": "third", "url": %[1]q, "after": ["second"]}
		{"key": "orphan", "url": %[1]q, "after": ["nobody"]}
		{"key": "second", "url": %[1]q, "after": ["first"]}
		{"key": "first", "url": %[1]q, "delay": "1h"}`, url))
	sh.exits(exitFailed, "task", "import", "tasks.jsonl").says("3 created", "1 refused", `line 2: after: no task has the key "nobody"`)
	sh.run("task", "get", "third").says("waiting true")
}
