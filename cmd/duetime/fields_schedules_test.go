package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// A position is where a schedule holds a task: as its own, or as its follow-up.
type position string

const (
	ownTask  position = "its task"
	followUp position = "its follow-up"
)

// exempt adds to a way's exemptions those of every schedule.
func (p position) exempt(way exemptions) exemptions {
	all := exempt("the schedule sets it for each firing", "Key", "Group", "RunAt", "Delay", "WorkingDays", "Timezone", "OnConflict", "MaxWait", "After", "Node", "Shard.Index", "Shard.Count").
		and("it only skips a check", "Unregistered")
	if p == ownTask {
		all = all.and("only a follow-up waits for other tasks", "When")
	}
	maps.Copy(all, way)
	return all
}

func (p position) put(s station, name string, task sample) {
	spec := schedule.Spec{Name: name, Every: time.Hour, Paused: true, Task: task.spec()}
	if p == followUp {
		spec.Task, spec.Then = jobs.Spec{Executor: sampleExecutor}, new(task.spec())
	}
	_, _, err := schedule.Put(s.t.Context(), s.Pool(), spec)
	check.OK(s.t, err)
}

func (p position) get(s station, name string) sample {
	info := check.Must(schedule.Get(s.t.Context(), s.Pool(), name))
	if p == followUp {
		return sampleOf(*info.Then).withCallback(info.Then.Content)
	}
	return sampleOf(info.Task).withCallback(info.Task.Content)
}

func (p position) putByHTTP(s station, name string, task sample) {
	body := request.Schedule{Every: "1h", Paused: true, Task: new(filled[request.Template](task))}
	if p == followUp {
		body.Task, body.Then = &request.Template{Executor: sampleExecutor}, new(filled[request.FollowUp](task))
	}
	s.call(http.MethodPut, "/v1/schedules/"+name, string(encode(body)))
}

func (p position) getByHTTP(s station, name string) sample {
	shown := decoded[request.Schedule](s.call(http.MethodGet, "/v1/schedules/"+name, ""))
	if p == followUp {
		return sampleOf(*shown.Then)
	}
	return sampleOf(*shown.Task)
}

func TestEveryFieldOfASchedulesTasksIsStoredShownAndFired(t *testing.T) {
	s := newStation(t)
	for _, p := range []position{ownTask, followUp} {
		s.eachSample(string(p)+" in Go", p.exempt(nil), func(s station, name string, want sample) {
			p.put(s, name, want)
			want.wantIn(s.t, p.get(s, name))
		})
		s.eachSample(string(p)+" in by HTTP", p.exempt(goOnly), func(s station, name string, want sample) {
			p.putByHTTP(s, name, want)
			want.wantIn(s.t, p.get(s, name))
		})
		s.eachSample(string(p)+" out by HTTP", p.exempt(notShown), func(s station, name string, want sample) {
			p.put(s, name, want)
			want.redacted().wantIn(s.t, p.getByHTTP(s, name))
		})
		s.eachSample(string(p)+" in a firing", p.exempt(nil), func(s station, name string, want sample) {
			p.put(s, name, want)
			fired := check.Must(schedule.RunNow(s.t.Context(), s.Pool(), name))
			want.wantIn(s.t, s.stored(fired[len(fired)-1].Key, 0))
		})
	}

	// These two ways cannot declare a follow-up.
	s.eachSample("the command line", ownTask.exempt(goOnly.and("the flag sets the schedule's own", "Calendar")), func(s station, name string, want sample) {
		s.run(append([]string{"schedule", "put", name, "--every=1h", "--paused"}, want.flags()...)...)
		want.wantIn(s.t, ownTask.get(s, name))
	})
	s.eachSample("the console", ownTask.exempt(goOnly.and("the form has no input", notInForms...).and("the form sets the schedule's own", "Calendar")), func(s station, name string, want sample) {
		s.submit("/schedules/edit", url.Values{"new_name": {name}, "kind": {"every"}, "rule": {"1h"}}, want)
		want.wantIn(s.t, ownTask.get(s, name))
	})
}

func TestTheCommandLineAndTheConsoleDeclareEveryFieldOfASchedule(t *testing.T) {
	s := newStation(t)
	s.call(http.MethodPut, "/v1/calendars/always", "{}")
	for _, child := range []string{"first, child", "second"} {
		s.run("schedule", "put", child, "--manual", "--executor", sampleExecutor)
	}
	s.run("schedule", "put", "flags", "--manual", "--executor", sampleExecutor, "--description", "日结", "--calendar=always", "--when-closed=next",
		"--child", "first, child", "--child", "second", "--alert-email", "ann@example.com")
	s.submit("/schedules/edit", url.Values{
		"new_name": {"form"}, "kind": {"manual"}, "description": {"日结"}, "schedule_calendar": {"always"}, "when_closed": {"next"},
		"children": {"first, child\r\nsecond\r\n"}, "alert_email": {"ann@example.com"},
	}, sample{"Executor": sampleExecutor})
	for _, name := range []string{"flags", "form"} {
		got := check.Must(schedule.Get(t.Context(), s.Pool(), name))
		check.Equal(t, name,
			fmt.Sprintf("%t %s %s %s %q %s", got.Manual, got.Description, got.Calendar, got.WhenClosed, got.Children, got.AlertEmail),
			`true 日结 always next ["first, child" "second"] ann@example.com`)
	}
	s.run("schedule", "run", "flags", "--payload", `{"day": 1}`)
	runs, _, err := jobs.List(t.Context(), s.Pool(), schedule.Runs("flags"), jobs.Page{})
	check.True(t, err == nil && len(runs) == 1 && string(runs[0].RawPayload) == `{"day": 1}`, "its runs are %+v (%v)", runs, err)
}
