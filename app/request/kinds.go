package request

import (
	"context"
	"encoding/json"

	"github.com/duetime/duetime/app/internal/alerts"
	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/internal/binding"
	"github.com/duetime/duetime/internal/kind"
	"github.com/duetime/duetime/internal/xxljob"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/email"
	"github.com/duetime/duetime/jobs/webhook"
)

// DefaultExecutor runs a task whose request names no executor.
const DefaultExecutor = webhook.Name

// asRequested returns an executor's name as a request gives it, which for the default is not at all.
func asRequested(executor string) string {
	if executor == DefaultExecutor {
		return ""
	}
	return executor
}

// kindOf returns the first kind that covers a task. A new kind of work is one
// more line here. The list is no setting, since a program that mounts the API
// or the console must guard the same tasks as every other node of its database.
func kindOf(name, key string) kind.Kind {
	for _, k := range [...]kind.Kind{
		alerts.Kind(), // These are callbacks too, so they come first.
		webhook.Kind(),
		email.Kind(),
		orders.Kind(),
		xxljob.Kind(),
	} {
		if k.Covers(name, key) {
			return k
		}
	}
	return kind.Plain{}
}

// HideReplies takes out of a task's attempts whatever its kind of work keeps secret.
func HideReplies(task jobs.Info, attempts []jobs.Attempt) {
	k := kindOf(task.Executor, task.Key)
	for i := range attempts {
		attempts[i].Reply = k.ShowReply(attempts[i].Reply)
	}
}

// ResultOf returns a task's result as it may be shown. A callback's result is its reply, so what hides one hides the other.
func ResultOf(task jobs.Info) json.RawMessage {
	if result := string(task.Result); kindOf(task.Executor, task.Key).ShowReply(result) != result {
		return nil
	}
	return task.Result
}

// withToken has the task of a function carry the caller's token, if that has limits for the function to keep.
func withToken(ctx context.Context, executor string, content jobs.Content) jobs.Content {
	if envelope := binding.FunctionsFrom(ctx).Envelope(executor); envelope != nil {
		content.Envelope = envelope
	}
	return content
}
