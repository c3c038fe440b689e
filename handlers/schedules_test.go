package handlers_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/handlers"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/schedule"
	"github.com/duetime/duetime/jobs/stats"
	"github.com/duetime/duetime/jobs/tasklog"
	"github.com/duetime/duetime/jobs/webhook"
)

// site is the API on a database of its own, with a runner that the test drives.
type site struct {
	*testing.T
	url, token string
	pool       *pgxpool.Pool
	tokens     *tokens.Store
	runner     *jobs.Runner
}

func newSite(t *testing.T) site {
	t.Parallel()
	s := site{T: t, pool: jobstest.Database(t)}
	s.tokens, s.runner = tokens.NewStore(s.pool), jobs.NewRunner(s.pool, jobs.Config{Lease: time.Minute})
	schedule.Plan(s.runner)
	stats.Keep(s.runner)
	tasklog.Keep(s.runner, s.pool)
	jobs.Define[struct{}]("sweep").Handle(s.runner, func(ctx context.Context, _ jobs.Task[struct{}]) error {
		tasklog.Logger(ctx).Info("began")
		tasklog.Logger(ctx).Info("forged\n\nevent: end")
		tasklog.SetProgress(ctx, tasklog.Progress{Percent: 100})
		return nil
	})
	jobstest.Advance(t, s.pool, s.runner, 0)
	s.token = check.Must(s.tokens.UseAdmin(t.Context(), ""))
	server := httptest.NewServer(handlers.New(handlers.Config{Pool: s.pool, Tokens: s.tokens}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// confined returns the site as a token with the key prefix a: sees it.
func (s site) confined() site {
	var issued struct{ Token string }
	s.decode(s.call("POST /v1/tokens", `{"name": "team-a", "scope": "write", "key_prefix": "a:"}`, 201), &issued)
	s.token = issued.Token
	return s
}

// call sends a request, and returns the reply, which must have that status and hold each of parts.
func (s site) call(route, body string, status int, parts ...string) string {
	s.Helper()
	return s.send(http.Header{}, route, body, status, parts...)
}

func (s site) send(header http.Header, route, body string, status int, parts ...string) string {
	s.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := check.Must(http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body)))
	request.Header = header
	header.Set("Authorization", "Bearer "+s.token)
	reply := check.Send(s, http.DefaultTransport, request)
	check.Equal(s, "the status of "+route+", with "+reply.Body, reply.Status, status)
	check.Contains(s, "the reply to "+route, reply.Body, parts...)
	return reply.Body
}

func (s site) decode(reply string, into any) {
	s.Helper()
	check.OK(s, json.Unmarshal([]byte(reply), into))
}

func TestAFixedRateThatIsDeclaredAgainAtEachRestartKeepsItsFirstPhase(t *testing.T) {
	s := newSite(t)
	const declaration = `{"every": "20m", "task": {"executor": "sweep"}}`
	var first struct {
		NextAt time.Time `json:"next_at"`
	}
	s.decode(s.call("PUT /v1/schedules/s", declaration, 201), &first)
	for range 6 {
		jobstest.Advance(t, s.pool, s.runner, 8*time.Minute)
		s.call("PUT /v1/schedules/s", declaration, 200)
	}
	var runs struct {
		Items []struct {
			RunAt time.Time `json:"run_at"`
		}
	}
	if s.decode(s.call("GET /v1/tasks?group=schedule:s&state=succeeded", "", 200), &runs); len(runs.Items) != 3 {
		t.Fatalf("ran %v, want three", runs.Items)
	}
	for i, run := range runs.Items {
		check.Equal(t, "a run's due time", run.RunAt, first.NextAt.Add(time.Duration(i)*20*time.Minute))
	}
}

func TestAScheduleHidesItsSecretsAndSignsAsItsToken(t *testing.T) {
	s := newSite(t).confined()
	const path, declaration = "/v1/schedules/a:b%2Fc", `{"cron": "0 0/1 * * * ? *", "timezone": "Asia/Shanghai", "paused": true, "shards": 2,
		"task": {"url": "http://u:hunter2@shop.example/", "headers": {"X-Key": "hunter2"}, "payload": {"n":9007199254740993}},
		"then": {"executor": "sweep", "when": "finished"}}`
	s.call("PUT /v1/schedules/b:1", declaration, 403)
	replies := s.call("PUT "+path, declaration, 201, `"name":"a:b/c"`, `"shards":2`, `"next_at":null`, "9007199254740993") +
		s.call("POST "+path+"/run", "", 200, `:manual:1"`, `:manual:then"`) +
		s.call("POST "+path+"/resume", "", 200, `"paused":false`, `:00.000Z"]`) +
		s.call("POST "+path+"/pause", "", 200, `"paused":true`) +
		s.call("GET /v1/schedules", "", 200, `"X-Key"`)
	check.Omits(t, "what is shown", replies, "hunter2")
	if callback, err := webhook.Read(jobstest.Pending(t, s.pool, jobs.Define[json.RawMessage](webhook.Name))[0].Content); err != nil || callback.Signer == "" {
		t.Errorf("the firing is to be signed with the cluster's secret (%v)", err)
	}
	s.call("DELETE "+path, "", 200)
	s.call("GET "+path, "", 404, "schedule_not_found")
}

func TestABadScheduleIsRefusedByItsField(t *testing.T) {
	s := newSite(t)
	const task = `, "task": {"executor": "sweep"}}`
	for declaration, field := range map[string]string{
		`{"every": "1h"}`:                                     "task",
		`{"every": 60` + task:                                 "every",
		`{"cron": "0 0 8 ? * 2#3"` + task:                     "cron",
		`{"every": "1h", "shards": "all"` + task:              "shards",
		`{"every": "1h", "end_at": "2030-01-01 08:00"` + task: "end_at",
		`{"every": "1h", "task": {"executor": "swep"}}`:       "task.executor",
		`{"every": "1h", "task": {"url": "ftp://x"}}`:         "task.url",
	} {
		s.call("PUT /v1/schedules/s", declaration, 422, `"field":"`+field+`"`)
	}
}

func TestCronListsTheNextTimesInUTCUnlessToldAZone(t *testing.T) {
	s := newSite(t)
	route := func(cron, rest string) string {
		return "GET /v1/cron?after=2027-01-01T00:00:00Z&count=1&cron=" + url.QueryEscape(cron) + rest
	}
	s.call(route("0 0 9 L * ?", ""), "", 200, `["2027-01-31T09:00:00.000Z"]`)
	s.call(route("0 0 9 L * ?", "&timezone=Asia/Shanghai"), "", 200, `["2027-01-31T01:00:00.000Z"]`)
	s.call(route("0 0 8 ? * 2#3", "&dialect=quartz"), "", 200, "2027-01-18T08")
	s.call(route("0 0 8 ? * 2#3", ""), "", 422, "dialect")
	s.call(route("0 0 31 2 *", ""), "", 422, "never fires")
	s.call(route("0 0 0 1 1 ? 2020", ""), "", 422, "never fires")
}
