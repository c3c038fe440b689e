package web_test

import (
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/schedule"
)

// order places one that is to be paid within an hour, and returns its id and its page.
func (c console) order() (id, page string) {
	page = strings.TrimPrefix(c.post("/orders", "pay_within", "1h").is(303).header.Get("Location"), prefix)
	return strings.TrimPrefix(page, "/order?id="), page
}

func TestRunAgainDoesNotFireTheTaskThatHasSinceTakenTheKey(t *testing.T) {
	c := start(t)
	c.fail("k", "no stock")
	runAgain := c.get("/task?key=k").form("Run again")
	newer := c.add("k")
	runAgain.submit().is(409).shows("problem", "State: was failed, is now unfinished").shows("newer", "A newer task")
	check.Equal(t, "the time that the newer task is due", jobstest.RequireState(t, c.Pool, "k", jobs.Pending).RunAt, newer.RunAt)
}

func TestAFailedTaskWhoseKeyWasReusedHasItsOwnPage(t *testing.T) {
	c := start(t)
	c.fail("k", "no stock")
	c.add("k")
	link := attrOf(elements(c.get("/tasks?state=failed").find("list"), "a")[0], "href")
	c.get(strings.TrimPrefix(link, prefix)).shows("attempts", "no stock").shows("newer", "A newer task").omits(`class="primary" name="do" value="run">Run now`)
}

func TestCancellingFromAPageOfBeforeThePaymentIsRefused(t *testing.T) {
	c := start(t)
	id, page := c.order()
	cancel := c.get(page).form("Cancel order")
	check.Must(c.Shop.Pay(t.Context(), id))
	cancel.submit().is(409).shows("problem", "State: was unpaid, is now paid")
	check.Equal(t, "the order's state", check.Must(c.Shop.Get(t.Context(), id)).State, orders.Paid)
}

func TestSavingAfterAnothersSaveIsRefusedAndThenKeepsBothEdits(t *testing.T) {
	c := start(t)
	c.api("PUT /v1/schedules/s", `{"cron": "0 9 * * *", "task": {"url": "`+laterURL+`"}}`)
	editor := c.get("/schedules/edit?name=s").form("Save the schedule")
	c.get("/schedules/edit?name=s").form("Save the schedule").with("rule", "0 8 * * *").submit().is(303)
	refused := editor.with("description", "mine").submit().is(409).shows("problem", "was 0 9 * * *, is now 0 8 * * *")
	refused.form("Save the schedule").has("description", "mine", "rule", "0 8 * * *").submit().is(303)
	got := check.Must(schedule.Get(t.Context(), c.Pool, "s"))
	check.True(t, got.Cron == "0 8 * * *" && got.Description == "mine", "the schedule is %q, %q", got.Cron, got.Description)
}

func TestEachKindOfSubjectRefusesAFormFromBeforeItsChange(t *testing.T) {
	c := start(t)
	c.add("k")
	c.api("PUT /v1/endpoints/e", `{"url": "`+laterURL+`"}`)
	c.api("PUT /v1/calendars/c", `{}`)
	c.api("PUT /v1/schedules/s", `{"manual": true, "task": {"url": "`+laterURL+`"}}`)
	c.api("PUT /v1/queues/a", `{}`)
	c.api("POST /v1/tokens", `{"name": "t", "scope": "read"}`)
	forms := []form{
		c.get("/task?key=k").form("Move").with("shift", "1h"), c.get("/task?key=k").form("Cancel task"),
		c.get("/endpoint?name=e").form("Save"), c.get("/endpoint?name=e").form("Delete"),
		c.get("/calendar?name=c").form("Save"), c.get("/calendar?name=c").form("Delete"),
		c.get("/schedule?name=s").form("Run now"), c.get("/schedule?name=s").form("Delete"),
		c.get("/queues").form("Save").has("queue", "a"), c.get("/tokens").form("Revoke"),
	}
	check.Must(jobs.Move(c.context(), c.Pool, "k", jobs.After(48*time.Hour)))
	c.api("PUT /v1/endpoints/e", `{"url": "`+laterURL+`/2"}`)
	c.api("PUT /v1/calendars/c", `{"hours": "08:00-22:00"}`)
	c.api("PUT /v1/schedules/s", `{"manual": true, "task": {"url": "`+laterURL+`/2"}}`)
	c.api("PUT /v1/queues/a", `{"rate": 5}`)
	c.api("DELETE /v1/tokens/t", "")
	c.api("POST /v1/tokens", `{"name": "t", "scope": "write"}`)
	for _, f := range forms {
		f.submit().is(409).shows("problem", "Nothing was done", ", is now ")
	}
}
