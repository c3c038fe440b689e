package app_test

import (
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// hoursFrom returns a span of two hours in UTC that starts so long from now, and its start.
func hoursFrom(d time.Duration) (string, time.Time) {
	start := time.Now().UTC().Add(d).Truncate(time.Minute)
	return start.Format("15:04-") + start.Add(2*time.Hour).Format("15:04"), start
}

func TestCalendarsAreDeclaredShownAndAudited(t *testing.T) {
	s := start(t, app.Config{Role: app.RoleAPI, Timezone: "Asia/Shanghai"})
	const body = `{"weekdays": ["Sun-Tuesday", "FRI"], "closed": ["2027-01-01", %q], "open": ["2027/2/7"]}`
	s.call("PUT /v1/calendars/a:work", body, "2027-05-01").is(201, "timezone", "Asia/Shanghai", "weekdays", `["mon","tue","fri","sun"]`,
		"open", `["2027-02-07"]`, "hours", "00:00-24:00", "created_by", "admin")
	s.call("PUT /v1/calendars/a:work", body, "2027-05-01").is(200, "modified_at", "null")
	s.call("PUT /v1/calendars/a:work", body, "2027-10-01").is(200, "modified_by", "admin")
	s.get("/v1/audit?subject=calendar:a:work").is(200, "items.#", "2", "items.0.action", "edited", "items.0.by", "admin",
		"items.0.from", `{"closed":["2027-05-01"]}`, "items.0.to", `{"closed":["2027-10-01"]}`, "items.1.action", "created")

	s.call("PUT /v1/calendars/bad", `{"weekdays": ["1"]}`).is(422, "field", "weekdays")
	s.call("PUT /v1/calendars/bad", `{"weekdays": []}`).is(422).says("never open")
	s.call("PUT /v1/calendars/bad", `{"holidays": []}`).is(422, "code", "unknown_field")
	s.get("/v1/calendars/bad").is(404, "code", "calendar_not_found")

	hours, opens := hoursFrom(3 * time.Hour)
	shown := s.call("PUT /v1/calendars/b:later", `{"timezone": "UTC", "hours": %q}`, hours).is(201, "is_open", "false")
	check.Equal(t, "the next span", shown.time("opens_at").Equal(opens) && shown.time("closes_at").Equal(opens.Add(2*time.Hour)), true)
	page := s.get("/v1/calendars?limit=1").is(200, "items.0.name", "a:work")
	s.get("/v1/calendars?cursor="+page.at("next_cursor")).is(200, "items.0.name", "b:later", "next_cursor", "null")

	a := s.confined("a:")
	const task = `{"key": "a:1", "url": "http://shop.example/", "calendar": %q, "working_days": 7}`
	a.get("/v1/calendars").is(200, "items.#", "1")
	a.call("POST /v1/tasks", task, "b:later").is(403, "field", "calendar")
	a.call("POST /v1/tasks", task, "a:none").is(422, "code", "unknown_calendar")
	first := a.call("POST /v1/tasks", task, "a:work").is(201, "calendar", "a:work")
	check.Equal(t, "it moves nearer",
		a.call("PATCH /v1/tasks/a:1", `{"working_days": 1}`).is(200).time("run_at").Before(first.time("run_at")), true)
	s.call("DELETE /v1/calendars/a:work", "").is(409, "code", "calendar_in_use")
	s.call("POST /v1/bulk", `{"filter": {"calendar": "b:later"}, "action": "cancel"}`).is(200, "count", "0")
	s.call("POST /v1/bulk", `{"filter": {"calendar": "a:work"}, "action": "cancel"}`).is(200, "count", "1")
	s.call("DELETE /v1/calendars/a:work", "").is(200)
}

func TestAWorkerTakesOnlyInOpenTimeWhateverItsSession(t *testing.T) {
	s := start(t, app.Config{Role: app.RoleAPI})
	open, _ := hoursFrom(-time.Hour)
	closed, opens := hoursFrom(3 * time.Hour)
	s.call("PUT /v1/calendars/c", `{"hours": %q}`, open).is(201, "is_open", "true", "opens_at", "null")
	service := s.session()
	service.value(`SET timezone = 'Australia/Lord_Howe'; SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard; SET default_transaction_isolation = serializable`)
	service.value(`SELECT duetime.schedule('k', executor => 'mail', register => true, calendar => 'c', expires_after => '1 hour')`)

	s.call("PUT /v1/calendars/c", `{"hours": %q}`, closed).is(200)
	service.gives("0", `SELECT count(*) FROM duetime.take('mail')`)
	check.Equal(t, "it waits for the opening",
		s.get("/v1/tasks/k").is(200, "attempts", "0", "last_error", "null").time("run_at").Equal(opens), true)
	service.gives("t", `SELECT due_at = $1 FROM duetime.schedule('days', executor => 'mail', calendar => 'c', working_days => 200)`, opens.AddDate(0, 0, 200))

	jobstest.Jump(t, s.Pool(), 3*time.Hour)
	service.gives("k", `SELECT key FROM duetime.take('mail')`)

	service.value(`SELECT duetime.schedule(executor => 'mail', calendar => 'c') FROM generate_series(1, 300)`)
	service.value(`SELECT duetime.schedule('behind', executor => 'mail')`)
	jobstest.Jump(t, s.Pool(), 3*time.Hour)
	service.gives("behind", `SELECT key FROM duetime.take('mail')`)
}
