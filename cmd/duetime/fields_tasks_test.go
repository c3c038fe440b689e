package main

import (
	"encoding/csv"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/when"
)

func TestEveryFieldOfATaskIsStoredByEveryWayIn(t *testing.T) {
	asJSON := func(task sample) string { return string(encode(filled[request.Task](task))) }
	imported := goOnly.and("an import never takes a key from a stored task", "OnConflict", "MaxWait")
	inGo := exempt("it only skips a check", "Unregistered").and("a time.Time has its own zone", "Timezone")
	ways := []struct {
		name   string
		exempt exemptions
		add    func(station, sample)
	}{
		{"Add", inGo, func(s station, task sample) { check.Must(jobs.Add(s.t.Context(), s.Pool(), task.spec())) }},
		{"AddMany", inGo, func(s station, task sample) {
			check.Must(jobs.AddMany(s.t.Context(), s.Pool(), []jobs.Spec{task.spec()}))
		}},
		{"HTTP", goOnly, func(s station, task sample) { s.call(http.MethodPost, "/v1/tasks", asJSON(task)) }},
		{"an HTTP batch", goOnly, func(s station, task sample) { s.call(http.MethodPost, "/v1/batch", `{"tasks": [`+asJSON(task)+`]}`) }},
		{"the command line", goOnly, func(s station, task sample) {
			s.run(append([]string{"task", "add", task["Key"]}, task.flags()...)...)
		}},
		{"an import of JSON Lines", imported, func(s station, task sample) {
			s.write("tasks.jsonl", asJSON(task))
			s.run("task", "import", "tasks.jsonl")
		}},
		{"an import of CSV", imported, func(s station, task sample) {
			s.write("tasks.csv", csvOfJSON(asJSON(task)))
			s.run("task", "import", "tasks.csv")
		}},
		{"SQL", goOnly, func(s station, task sample) {
			check.Must(s.Pool().Exec(s.t.Context(), `SELECT duetime.schedule(payload => nullif($1, ''), options => $2)`,
				task["Payload"], asJSON(task.without("Payload")))) // As jsonb, a payload would not keep its bytes.
		}},
		{"the console", goOnly.and("the form has no input", notInForms...), func(s station, task sample) { s.submit("/tasks/new", url.Values{}, task) }},
	}
	s := newStation(t)
	for _, way := range ways {
		s.eachSample(way.name, way.exempt, func(s station, key string, want sample) {
			var holder jobs.Scheduled
			if want["OnConflict"] == "replace" {
				holder = check.Must(jobs.Add(s.t.Context(), s.Pool(),
					jobs.Spec{Executor: sampleExecutor, Key: key, Due: jobs.After(time.Hour)}))
			}
			way.add(s, want)
			want.wantIn(s.t, s.stored(key, holder.ID))
		})
	}
}

// stored returns a task's fields. Those that are not stored as such are known by their effect.
func (s station) stored(key string, holder int64) sample {
	task := check.Must(jobs.Get(s.t.Context(), s.Pool(), key))
	got := sampleOfTask(task)
	got["Delay"] = when.FormatDuration(task.RunAt.Sub(task.CreatedAt))
	got["WorkingDays"] = strings.TrimSuffix(got["Delay"], "d") // The sample calendar is always open.
	got["Timezone"] = sampleZone                               // Without it, RunAt is refused or differs.
	if task.ID != holder {
		got["OnConflict"] = string(jobs.Replace)
	}
	var node, share string
	var maxWait time.Duration
	row := s.Pool().QueryRow(s.t.Context(), `SELECT coalesce(node, ''), coalesce(metadata ->> 'share', ''),
		coalesce((metadata -> 'max_wait_us')::bigint, 0) * 1000 FROM duetime.river_job WHERE id = $1`, task.ID)
	check.OK(s.t, row.Scan(&node, &share, (*int64)(&maxWait)))
	if maxWait != 0 {
		got["OnConflict"], got["MaxWait"] = string(jobs.Debounce), when.FormatDuration(maxWait)
	}
	got["Node"], got["Share"] = node, share
	return got
}

func sampleOfTask(task jobs.Info) sample { return sampleOf(task).withCallback(task.Content) }

func TestEveryFieldOfATaskComesBackByEveryWayOut(t *testing.T) {
	shown := func(text string) sample { return sampleOf(decoded[request.Task](text)) }
	ways := []struct {
		name     string
		exempt   exemptions
		redacted bool
		read     func(s station, key string, want sample) sample
	}{
		{"Get", notStored, false, func(s station, key string, _ sample) sample {
			return sampleOfTask(check.Must(jobs.Get(s.t.Context(), s.Pool(), key)))
		}},
		{"List", notStored, false, func(s station, key string, _ sample) sample {
			tasks, _, err := jobs.List(s.t.Context(), s.Pool(), jobs.Filter{KeyPrefix: key}, jobs.Page{})
			return sampleOfTask(check.Must(tasks, err)[0])
		}},
		{"the holder that AddMany returns", notStored, false, func(s station, key string, _ sample) sample {
			return sampleOfTask(check.Must(jobs.AddMany(s.t.Context(), s.Pool(),
				[]jobs.Spec{{Executor: sampleExecutor, Key: key}}))[0].Info)
		}},
		{"the new task that AddMany returns", notStored, false, func(s station, _ string, want sample) sample {
			return sampleOfTask(check.Must(jobs.AddMany(s.t.Context(), s.Pool(), []jobs.Spec{want.spec().With(jobs.Replace)}))[0].Info)
		}},
		{"an executor", notStored.and("the task has to be due", "RunAt"), false, func(s station, key string, _ sample) sample {
			var task any
			check.Eventually(s.t, "the task to run", func() (ran bool) {
				task, ran = s.given.Load(key)
				return ran
			})
			return sampleOfTask(task.(jobs.Info))
		}},
		{"HTTP", notShown, true, func(s station, key string, _ sample) sample {
			return shown(s.call(http.MethodGet, "/v1/tasks/"+key, ""))
		}},
		{"an HTTP list", notShown, true, func(s station, key string, _ sample) sample {
			return sampleOf(decoded[struct{ Items []request.Task }](s.call(http.MethodGet, "/v1/tasks?key_prefix="+key, "")).Items[0])
		}},
		{"the command line", notShown, true, func(s station, key string, _ sample) sample {
			return shown(s.run("task", "get", key, "--json").stdout)
		}},
		{"an export of JSON Lines", notShown, true, func(s station, key string, _ sample) sample {
			return shown(s.run("task", "export", "--key-prefix", key).stdout)
		}},
		{"an export of CSV", notShown, true, func(s station, key string, _ sample) sample {
			return shown(jsonOfCSV(s.run("task", "export", "--csv", "--key-prefix", key).stdout))
		}},
		{
			"the console",
			notStored.and("it may hold secrets, or is duetime's own", "Envelope", "Lane", "Signer"),
			true,
			func(s station, key string, want sample) sample { return s.onPage("/task?key="+key, want) },
		},
	}
	s := newStation(t)
	for _, way := range ways {
		s.eachSample(way.name, way.exempt, func(s station, key string, want sample) {
			spec := want.spec()
			if way.exempt["RunAt"] == "" && want["RunAt"] == "" {
				spec.Due = jobs.After(time.Hour)
			}
			check.Must(jobs.Add(s.t.Context(), s.Pool(), spec))
			if way.redacted {
				want = want.redacted()
			}
			want.wantIn(s.t, way.read(s, key, want))
		})
	}
}

// csvOfJSON writes an object as a header and a row. A cell is a string's text, or any other value's JSON.
func csvOfJSON(object string) string {
	members := decoded[map[string]json.RawMessage](object)
	header, row := slices.Sorted(maps.Keys(members)), []string{}
	for _, name := range header {
		text := string(members[name])
		if text[0] == '"' {
			text = decoded[string](text)
		}
		row = append(row, text)
	}
	var file strings.Builder
	return check.Must(&file, csv.NewWriter(&file).WriteAll([][]string{header, row})).String()
}

// jsonOfCSV is the inverse of csvOfJSON. No text in a sample is also JSON.
func jsonOfCSV(file string) string {
	records := check.Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(file, "\uFEFF"))).ReadAll())
	members := map[string]json.RawMessage{}
	for i, text := range records[1] {
		if json.Valid([]byte(text)) {
			members[records[0][i]] = json.RawMessage(text)
		} else if text != "" {
			members[records[0][i]] = encode(text)
		}
	}
	return string(encode(members))
}
