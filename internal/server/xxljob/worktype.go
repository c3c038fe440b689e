package xxljob

import (
	"github.com/duetime/duetime/internal/server/worktype"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/jobs"
)

// WorkType tells the API and the console to check the payloads of these tasks, and
// to keep them from a token with a key prefix, since no prefix confines a handler.
func WorkType() worktype.Type { return runs{} }

type runs struct{ worktype.Reserved }

func (runs) Covers(name, _ string) bool { return name == registry.Executor }

func (r runs) Read(work worktype.Work) (jobs.Content, error) { return checked(r.Reserved.Read(work)) }

func (r runs) Edit(task jobs.Info, change worktype.Work) (jobs.Content, error) {
	return checked(r.Reserved.Edit(task, change))
}

// checked refuses a payload that names no job, and gives the content its lane.
func checked(content jobs.Content, err error) (jobs.Content, error) {
	if err != nil {
		return content, err
	}
	payload, err := ParsePayload(content.RawPayload)
	content.Lane = ""
	// A job's few ids bound the attempts that an executor which hangs can hold up. This route calls it before taking one.
	if payload.Route == Failover {
		content.Lane = registry.Executor + ":" + payload.App
	}
	return content, err
}
