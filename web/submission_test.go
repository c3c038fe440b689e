package web_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func (c console) count(from string) (n int) {
	check.OK(c.t, c.Pool.QueryRow(c.context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

// thrice sends a form twice at once, as a double click does, and then again, as a reload does.
func (f form) thrice() (replies [3]reply) {
	var clicks sync.WaitGroup
	clicks.Go(func() { replies[0] = f.submit() })
	clicks.Go(func() { replies[1] = f.submit() })
	clicks.Wait()
	replies[2] = f.submit()
	return replies
}

func TestAFormThatIsSentAgainTakesEffectOnce(t *testing.T) {
	c := start(t)
	before := c.add("shifted").RunAt
	c.api("PUT /v1/schedules/s", `{"manual": true, "overlap": "allow", "task": {"url": "`+laterURL+`"}}`)
	for effect, f := range map[string]form{
		"duetime.orders": c.get("/orders").form("Place an order"),
		`duetime.river_job WHERE args ->> 'group' = 'keyless'`: c.get("/tasks/new").form("Schedule the task").with("url", laterURL, "group", "keyless"),
		`duetime.river_job WHERE key LIKE 's@%'`:               c.get("/schedule?name=s").form("Run now"),
		`duetime.schedule WHERE name = 'new'`:                  c.get("/schedules/edit").form("Save the schedule").with("new_name", "new", "url", laterURL),
	} {
		replies := f.thrice()
		for _, r := range replies {
			r.leadsTo(strings.TrimPrefix(replies[0].header.Get("Location"), prefix))
		}
		check.Equal(t, "the count of "+effect, c.count(effect), 1)
	}

	for _, r := range c.post("/tasks?key_prefix=shifted", "do", "shift", "shift", "1h").form("Confirm").thrice() {
		r.leadsTo("/tasks?changed=1&key_prefix=shifted")
	}
	check.Equal(t, "the shift", jobstest.RequireState(t, c.Pool, "shifted", jobs.Pending).RunAt.Sub(before), time.Hour)
}

func TestTheSameFormFromAFreshPageTakesEffectAgain(t *testing.T) {
	c := start(t)
	for range 2 {
		c.get("/orders").form("Place an order").submit().is(303)
	}
	check.Equal(t, "the count of orders", c.count("duetime.orders"), 2)
}

func TestAFormThatWasRefusedCanBeSentAgain(t *testing.T) {
	c := start(t)
	c.add("k")
	f := c.get("/tasks/new").form("Schedule the task").with("key", "k", "url", laterURL)
	f.submit().is(409)
	check.Must(jobs.Cancel(c.context(), c.Pool, "k"))
	f.submit().leadsTo("/task?key=k")
	jobstest.RequireState(t, c.Pool, "k", jobs.Pending)
}

func TestAReloadShowsANewTokenAgainButDoesNotRemakeARevokedOne(t *testing.T) {
	c := start(t)
	f := c.get("/tokens").form("Create").with("name", "billing")
	replies := f.thrice()
	secret := textOf(replies[0].find("issued"))
	for _, r := range replies {
		r.is(200).shows("issued", secret)
	}
	c.with("Authorization", "Bearer "+secret).get("/tasks").is(200)
	check.Equal(t, "the count of rows with the secret", c.count("duetime.submission WHERE outcome LIKE '%"+secret+"%'"), 0)

	c.get("/tokens").form("Revoke").submit().is(303)
	f.submit().says("has since been revoked").omits(secret)
	c.get("/tokens").omits(">billing<")
}

func TestAPageTooOldForItsOutcomeToBeKnownDoesNothing(t *testing.T) {
	c := start(t)
	c.get("/orders").form("Place an order").with("form", "1000000000.X").submit().is(409).says("over a week old")
	check.Equal(t, "the count of orders", c.count("duetime.orders"), 0)
}

func TestEveryFormThatChangesSomethingIsGuarded(t *testing.T) {
	posting, exempt := regexp.MustCompile(`<form[^>]*method="post"[^>]*>(\s*\{\{guard)?`), regexp.MustCompile(`/(preferences|sign-in|sign-out)"`)
	forms := 0
	for _, name := range check.Must(filepath.Glob("templates/*")) {
		for _, match := range posting.FindAllStringSubmatch(string(check.Must(os.ReadFile(name))), -1) {
			if forms++; match[1] == "" && !exempt.MatchString(match[0]) {
				t.Errorf("%s has %s with no guard", name, match[0])
			}
		}
	}
	check.True(t, forms != 0, "no form was found")
}
