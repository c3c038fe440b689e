package alerts

import (
	"context"
	"strings"

	"github.com/duetime/duetime/internal/server/worktype"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// WorkType is the type of an alert's callback, and of the spare queue. The URL of a
// chat service is its credential, so no part of it is shown. An alert is known
// by its key alone, which covers those that any version has stored.
func WorkType() worktype.Type { return callbacks{} }

type callbacks struct{ worktype.Plain }

func (callbacks) Covers(name, key string) bool { return name == spareQueue || isCallback(name, key) }

func isCallback(executor, key string) bool {
	return executor == webhook.Name && strings.HasPrefix(key, keyPrefix)
}

// Allow keeps other work out of the spare queue, where it would run even on a node of the role api.
func (callbacks) Allow(_ context.Context, field, name string) error {
	return jobs.Invalid(field, "%s is only for duetime's own alerts", name)
}

// Edit refuses every change. A new Host header could take the URL to another
// receiver, and a new payload would use the URL without knowing it.
func (callbacks) Edit(jobs.Info, worktype.Work) (jobs.Content, error) {
	return jobs.Content{}, jobs.Refusal(jobs.ErrForbidden, "alert_task", "",
		"an alert can be moved, run or cancelled, but not edited: its URL is a secret")
}

func (callbacks) Show(content jobs.Content) worktype.Work {
	work := worktype.Callback{}.Show(content)
	if work.URL != "" {
		work.URL = hidden
	}
	return work
}

// ShowReply hides the whole reply, since many servers quote the path in theirs.
func (callbacks) ShowReply(reply string) string {
	if reply == "" {
		return ""
	}
	return hidden
}
