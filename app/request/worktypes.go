package request

import (
	"context"
	"encoding/json"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/internal/auth"
	"github.com/duetime/duetime/internal/server/alerts"
	"github.com/duetime/duetime/internal/server/functions"
	"github.com/duetime/duetime/internal/server/worktype"
	"github.com/duetime/duetime/internal/server/xxljob"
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

// workTypeOf returns the first type that covers a task. A new type of work is one
// more line here. The list is no setting, since a program that mounts the API
// or the console must guard the same tasks as every other node of its database.
func workTypeOf(name, key string) worktype.Type {
	for _, workType := range [...]worktype.Type{
		alerts.WorkType(), // These are callbacks too, so they come first.
		worktype.Callback{},
		xxljob.WorkType(),
		// Mail goes out in the company's name, and a deadline can name any order.
		worktype.Reserved{Executors: []string{email.Name, orders.CancelUnpaid.Name(), orders.AutoConfirm.Name()}},
	} {
		if workType.Covers(name, key) {
			return workType
		}
	}
	return worktype.Plain{}
}

// workTypeFor is workTypeOf for what the context's caller writes, which for a function depends on who that is.
func workTypeFor(ctx context.Context, name, key string) worktype.Type {
	builtIn := workTypeOf(name, key)
	if function := (functions.WorkType{Caller: auth.From(ctx)}); builtIn == (worktype.Plain{}) && function.Covers(name, key) {
		return function
	}
	return builtIn
}

// HideReplies takes out of a task's attempts whatever its type of work keeps secret.
func HideReplies(task jobs.Info, attempts []jobs.Attempt) {
	workType := workTypeOf(task.Executor, task.Key)
	for i := range attempts {
		attempts[i].Reply = workType.ShowReply(attempts[i].Reply)
	}
}

// ResultOf returns a task's result as it may be shown. A callback's result is its reply, so what hides one hides the other.
func ResultOf(task jobs.Info) json.RawMessage {
	if result := string(task.Result); workTypeOf(task.Executor, task.Key).ShowReply(result) != result {
		return nil
	}
	return task.Result
}
