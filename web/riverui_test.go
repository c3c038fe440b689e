package web_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// inRiverUI presses one of River UI's buttons.
func (c console) inRiverUI(button string, task jobs.Info) reply {
	return c.with("Content-Type", "application/json").send(http.MethodPost, prefix+"/riverui/api/jobs/"+button, fmt.Sprintf(`{"ids": ["%d"]}`, task.ID))
}

func TestTaskThatIsCancelledOrDeletedInRiverUISaysByWhom(t *testing.T) {
	c := start(t)
	for button, cause := range map[string]string{
		"cancel": "cancelled by admin in River UI", "delete": "cancelled, in place of being deleted, by admin in River UI",
	} {
		c.inRiverUI(button, c.add(button)).is(200)
		task := check.Must(jobs.Get(c.context(), c.Pool, button))
		check.True(t, task.State == jobs.Cancelled && task.LastError == cause && task.ModifiedBy == "admin in River UI",
			"after %s, the task is %s, changed by %q: %q", button, task.State, task.ModifiedBy, task.LastError)
		c.inRiverUI("delete", task).is(200)
		c.get("/task?key=" + button).is(404)
	}
}

func TestRiverUIDoesNotStartACancelledChildBeforeItsParent(t *testing.T) {
	c := start(t)
	c.add("parent")
	child := check.Must(webhook.Schedule(c.context(), c.Pool, webhook.Request{URL: laterURL}, jobs.After(time.Hour),
		jobs.WaitFor(jobs.WhenSucceeded, "parent")))
	c.inRiverUI("cancel", child.Info).is(200)
	c.inRiverUI("retry", child.Info).is(409)
}

func TestRiverUICompletesTheKindsOfStoredTasks(t *testing.T) {
	c := start(t)
	c.add("callback")
	check.Must(jobs.Add(c.context(), c.Pool, jobs.Spec{Executor: "cobweb", Unregistered: true}))
	for query, kinds := range map[string]string{
		"":                 `["cobweb","webhook"]`,
		"&match=HOOK":      `["webhook"]`,
		"&after=cobweb":    `["webhook"]`,
		"&exclude=webhook": `["cobweb"]`,
	} {
		c.get("/riverui/api/autocomplete?facet=job_kind" + query).is(200).says(kinds)
	}
}

func TestRiverUIRefusesABadRequestWithItsCause(t *testing.T) {
	c := start(t)
	c.get("/riverui/api/jobs/x").is(400).says(`"message"`, "job ID")
	c.get("/riverui/api/jobs/404").is(404).says("Job not found: 404")
	c.get("/riverui/api/jobs?limit=1001").is(400).says("Limit")
	c.send(http.MethodPost, prefix+"/riverui/api/jobs/cancel", `{"ids": [`).is(400).says("body cannot be read")
	c.send(http.MethodPost, prefix+"/riverui/api/jobs/cancel", `{"ids": []}`).is(400).says("JobIDs")
}
