package main

import (
	"cmp"
	"context"
	"html"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

// The exemptions that several ways share.
var (
	goOnly = exempt("it is for Go programs and the planner", "Envelope", "Lane", "Node", "Shard.Index", "Shard.Count", "Unregistered").
		and("it follows from the caller's token", "Signer", "Share")
	notStored = exempt("it only says how to add the task", "Delay", "WorkingDays", "Timezone", "OnConflict", "MaxWait", "Unregistered").
			and("only the claim reads it", "Node", "Share")
	notShown = notStored.and("it may hold secrets, or is duetime's own", "Envelope", "Lane", "Signer").
			and("a shard's key ends in its index", "Shard.Index", "Shard.Count")
	notInForms = []string{"After", "When", "OnConflict", "MaxWait"}
)

// A station is a server, with every way into it and out of it.
type station struct {
	*app.Server
	shell
	given *sync.Map // the jobs.Info that an executor was given, by key
}

func newStation(t *testing.T) station {
	s := station{shell: newShell(t), given: new(sync.Map)}
	s.Server = check.Must(app.Start(t.Context(), app.Config{
		Database: app.Database{DatabaseURL: jobstest.Database(t).Config().ConnString(), DataDir: t.TempDir()},
		Listen:   "127.0.0.1:0", Queues: []string{sampleQueue}, Lease: check.Timeout, Logger: slog.New(slog.DiscardHandler),
		Setup: func(runner *jobs.Runner) {
			jobs.Define[struct{}](sampleExecutor).Handle(runner, func(context.Context, jobs.Task[struct{}]) error { return nil })
			// It stands in for every executor, so that no callback is sent.
			runner.Use(func(_ context.Context, tasks []jobs.Info, _ func(context.Context) error) error {
				s.given.Store(tasks[0].Key, tasks[0])
				return nil
			})
		},
	}))
	t.Cleanup(func() { check.OK(t, s.Stop()) })
	s.shell = s.with("DUETIME_URL="+s.URL(), "DUETIME_TOKEN="+s.Token())
	s.call(http.MethodPut, "/v1/endpoints/sample-endpoint", `{"url": "http://127.0.0.1/sample"}`)
	s.call(http.MethodPut, "/v1/calendars/sample-calendar", `{}`)
	check.Must(jobs.Add(t.Context(), s.Pool(), jobs.Spec{Executor: sampleExecutor, Queue: sampleQueue, Key: sampleParent}))
	return s
}

// eachSample runs a subtest for each sample of a way. name is a key or a schedule's name that no other subtest has.
func (s station) eachSample(way string, without exemptions, test func(s station, name string, want sample)) {
	for label, want := range samples(s.t, without) {
		s.t.Run(way+", "+label, func(t *testing.T) {
			sub := s
			sub.t = t
			name := strings.ReplaceAll(way+" "+label, " ", "-")
			if want["Key"] != "" {
				want["Key"] = name
			}
			test(sub, name, want)
		})
	}
}

// call requires a request to the API or the console to succeed, and returns the reply.
func (s station) call(method, path, body string) string {
	s.t.Helper()
	request := check.Must(http.NewRequestWithContext(s.t.Context(), method, s.URL()+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+s.Token())
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // The API reads JSON whatever this says.
	request.AddCookie(&http.Cookie{Name: "duetime_zone", Value: sampleZone})
	reply := check.Send(s.t, http.DefaultTransport, request)
	check.True(s.t, reply.Status < http.StatusBadRequest, "%s %s answered %d: %.2000s", method, path, reply.Status, reply.Body)
	return reply.Body
}

// flatName is a field's name among flags, a form's inputs or SQL arguments.
func flatName(name, separator string) string {
	return spelled(strings.Replace(name, "Retry.MaxAttempts", "MaxAttempts", 1), separator)
}

// flags returns the sample as a command line would give it, but for its key.
func (s sample) flags() (args []string) {
	for name, value := range s.without("Key") {
		args = append(args, "--"+strings.Replace(flatName(name, "-"), "headers", "header", 1)+"="+value)
	}
	return args
}

// submit adds to a form those fields of the sample that its page has an input for, and posts it.
func (s station) submit(path string, form url.Values, fields sample) {
	s.t.Helper()
	page := s.call(http.MethodGet, path, "")
	for name, value := range fields {
		if input := flatName(name, "_"); strings.Contains(page, ` name="`+input+`"`) {
			form.Set(input, value)
		}
	}
	s.call(http.MethodPost, path, form.Encode())
}

// onPage returns those fields of the sample that a page of the console shows.
func (s station) onPage(path string, fields sample) sample {
	page := html.UnescapeString(s.call(http.MethodGet, path, ""))
	// These values look otherwise on a page, or would be found there by chance.
	markup := sample{"Priority": "Priority<dd>3", "When": "<small>finished", "Payload": `"id": 9007199254740993`, "Method": ">PUT<",
		"Success.JSON": `"json":{"code":200}`, "Retry.Backoff": "Backoff<dd>Fixed", "Async": "After a 202<dd>"}
	if at, err := time.ParseInLocation(localLayout, fields["RunAt"], zone()); err == nil {
		markup["RunAt"] = at.UTC().Format(localLayout)
	}
	shown := sample{}
	for name, value := range fields {
		if strings.Contains(page, cmp.Or(markup[name], value)) {
			shown[name] = value
		}
	}
	return shown
}
