package schedule_test

import (
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

func TestTemplatesOfEarlierFormatsAreReadWhole(t *testing.T) {
	const (
		flat = `"executor":"report","queue":"slow","priority":2,"payload":"{\"a\": 1}","envelope":"{}","lane":"host","max_attempts":3,` +
			`"backoff":"fixed","delay_ns":1000000000,"max_delay_ns":2000000000,"timeout_ns":3000000000,"expires_after_ns":4000000000`
		then = `"then":{"executor":"report","timeout_ns":5000000000,"when":"failed"}`
	)
	w := newWorld(t)
	for serial, stored := range map[string]string{
		"":  `{"task":{` + flat + `},` + then + `}`,
		"s": `[{"task":{` + flat + `,"format":22,"options":{"serial":"s"}},` + then + `}]`,
	} {
		spec := schedule.Spec{
			Name: "named " + serial, Every: time.Hour,
			Task: jobs.Spec{
				Executor: "report", Queue: "slow", Priority: 2, Unregistered: true, Serial: serial,
				Content: jobs.Content{RawPayload: []byte(`{"a": 1}`), Envelope: []byte(`{}`), Lane: "host"},
				Retry:   jobs.Retry{MaxAttempts: 3, Backoff: jobs.Fixed, Delay: time.Second, MaxDelay: 2 * time.Second},
				Timeout: 3 * time.Second, ExpiresAfter: 4 * time.Second,
			},
			Then: &jobs.Spec{Executor: "report", Timeout: 5 * time.Second, When: jobs.WhenFailed, Unregistered: true},
		}
		w.put(spec)
		w.exec(`UPDATE duetime.schedule SET template = $1 WHERE name = $2`, stored, spec.Name)
		got := w.get(spec.Name)
		check.Equal(t, "the tasks", []jobs.Spec{got.Task, *got.Then}, []jobs.Spec{spec.Task, *spec.Then})
		check.Equal(t, "when it was changed by being declared again", w.put(spec).ModifiedAt, time.Time{})
	}
}
