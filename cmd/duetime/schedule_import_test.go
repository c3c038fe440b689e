package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/testing/xxlexecutor"
)

const (
	xxlJobToken = "the-executors-access-token"
	// jobTable has a chain of three jobs. The second is a script, and its group lists ADDRESS.
	jobTable = `id,job_desc,alarm_email,schedule_type,schedule_conf,executor_handler,executor_param,glue_type,glue_source,child_jobid,trigger_status,app_name,address_type,address_list
1,结算,ops@example.com,CRON,0 0 3 1 1 ?,settle,first,BEAN,,2,1,shop,0,
2,script,,NONE,,,second,GLUE_SHELL,"echo a` + "\r\n" + `echo b",3,0,listed,1,ADDRESS
3,rate,,FIX_RATE,86400,settle,third,BEAN,,,0,shop,0,
`
)

func TestImportedJobsRunOnTheirExecutorsAndASecondImportDisturbsNothing(t *testing.T) {
	sh, _ := newShell(t).withDatabase().with("DUETIME_XXL_JOB_TOKEN=" + xxlJobToken).serve()
	runs := make(chan xxlexecutor.Run, 10)
	record := func(_ context.Context, run *xxlexecutor.Run) (string, error) { runs <- *run; return "", nil }
	executor := xxlexecutor.Start(xxlexecutor.Config{App: "shop", Token: xxlJobToken, Handlers: map[string]xxlexecutor.Handler{"settle": record, "GLUE_SHELL": record}})
	defer executor.Close()
	file := check.Must(simplifiedchinese.GBK.NewEncoder().String(strings.Replace(jobTable, "ADDRESS", executor.Address, 1)))
	sh.write("jobs.csv", file)
	importing := []string{"schedule", "import", "--xxl-job", "jobs.csv", "--encoding", "gbk", "--timezone", "Asia/Shanghai"}
	get := func(name string) output { return sh.run("schedule", "get", name, "--json") }

	sh.run(append(importing, "--dry-run")...).says("1 xxl-job:1 new 0 0 3 1 1 ? true 结算", "nothing was stored", "No alarm mail", "lacks these columns")
	check.Equal(t, "the schedules after a dry run", sh.run("schedule", "list", "--json").stdout, "")
	sh.run(importing...).says("3 new, 0 existing, 0 left out")
	first := get("xxl-job:1").says(`"timezone":"Asia/Shanghai"`, `"paused":true`, `"alert_email":"ops@example.com"`, `"description":"结算"`)

	sh.run("schedule", "resume", "xxl-job:3")
	resumed := get("xxl-job:3")
	sh.run(importing...).says("0 new, 3 existing")
	check.Equal(t, "a paused schedule after a second import", get("xxl-job:1").stdout, first.stdout)
	check.Equal(t, "a resumed schedule's next time after it", get("xxl-job:3").field("next_at"), resumed.field("next_at"))
	sh.run("schedule", "pause", "xxl-job:3")
	sh.run(append(importing, "--resume")...)
	check.Equal(t, "which are paused", get("xxl-job:1").field("paused")+" "+get("xxl-job:3").field("paused"), "false true")

	// The last DUETIME_LISTEN is the server's.
	executor.PointAt("http://" + strings.TrimPrefix(sh.env[len(sh.env)-1], "DUETIME_LISTEN=") + "/xxl-job-admin")
	check.OK(t, executor.Register())
	sh.run("schedule", "run", "xxl-job:1")
	var chain []string
	for !slices.Contains(chain, "third") || len(chain) < 3 {
		run := check.Receive(t, fmt.Sprintf("a run after %q", chain), runs)
		chain = append(chain, run.Param+run.GlueSource)
	}
	check.Equal(t, "the chain", strings.Join(chain, ", "), "first, secondecho a\necho b, third")
}

func TestAnImportThatCannotBeWholeStoresNothingAndOneThatLeavesAJobOutSaysSo(t *testing.T) {
	sh, _ := newShell(t).withDatabase().with("DUETIME_XXL_JOB_TOKEN=" + xxlJobToken).serve()
	table := strings.Replace(jobTable, "ADDRESS", "127.0.0.1:1", 1)
	importing := func(sh shell, code int, text string) output {
		sh.write("jobs.csv", text)
		return sh.exits(code, "schedule", "import", "--xxl-job", "jobs.csv")
	}
	importing(sh, exitFailed, table+"4,cut short\n").says("nothing was imported: line 6 has 2 cells")
	importing(sh, exitFailed, table+"\xbd\xe1\n").says("nothing was imported", "--encoding")
	writer := sh.run("token", "create", "writer", "--scope", "write", "--json").field("token")
	importing(sh.with("DUETIME_TOKEN="+writer), exitDenied, table).says("needs the scope admin")
	check.Equal(t, "the schedules", sh.run("schedule", "list", "--json").stdout, "")

	importing(sh, exitFailed, "\uFEFF"+table+"4,orphan,,NONE,,settle,,BEAN,,,0,NULL,NULL,NULL\n").
		says("Job 4 (orphan): it is left out", "3 new, 0 existing, 1 left out", "give --timezone")
}

func TestAnImportSaysHowToTurnXXLJobOn(t *testing.T) {
	sh := served(t)
	sh.write("jobs.csv", strings.Replace(jobTable, "ADDRESS", "127.0.0.1:1", 1))
	sh.run("schedule", "import", "--xxl-job", "jobs.csv", "--dry-run").says("DUETIME_XXL_JOB_TOKEN")
	sh.exits(exitFailed, "schedule", "import", "--xxl-job", "jobs.csv").says("nothing was imported", "DUETIME_XXL_JOB_TOKEN")
}
