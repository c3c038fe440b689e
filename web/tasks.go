package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/tasklog"
	"github.com/duetime/duetime/jobs/webhook"
)

func (s *site) taskRoutes() {
	s.form("/task", reading, s.showTask, writing, s.changeTask)
	s.form("/tasks/new", writing, s.showTaskForm, writing, s.createTask)
}

// work is what a task does, as it may be shown.
type work struct {
	Executor string
	Callback *webhook.Request // redacted
	Payload  string
	Sealed   bool
}

func workOf(executor string, content jobs.Content, sealed bool) work {
	w := work{Executor: executor, Payload: indented(content.RawPayload), Sealed: sealed}
	if callback, err := webhook.Read(content); executor == webhook.Name && err == nil {
		w.Callback, w.Payload = new(callback.Redacted()), indented(callback.Payload)
		if callback.Body != nil {
			w.Payload = *callback.Body
		}
	}
	return w
}

// indented only adds white space, so numbers keep their digits. It leaves a large payload alone, which could grow sixtyfold.
func indented(payload json.RawMessage) string {
	var text bytes.Buffer
	if len(payload) > 32<<10 || json.Indent(&text, payload, "", "  ") != nil {
		return string(payload)
	}
	return text.String()
}

type taskPage struct {
	jobs.Info
	Work    work
	History []jobs.Attempt // newest first
	Log     tasklog.Log
	Parents []parent
	Order   string // the id of the order whose group it is in
}

// A parent is a task that another waits for. Its state is empty if it is gone, or not the viewer's to see.
type parent struct {
	Key   string
	State jobs.State
}

func (s *site) showTask(v *visit) (view, error) {
	ctx := v.Context()
	task, err := jobs.Get(ctx, s.Pool, v.param("key"))
	if err != nil {
		return view{}, err
	}
	p := taskPage{Info: task, Work: workOf(task.Executor, task.Content, task.Sealed)}
	if id, ok := strings.CutPrefix(task.Group, "order:"); ok && s.Shop != nil && v.may(readingCluster) {
		if _, err := s.Shop.Get(ctx, id); err == nil {
			p.Order = id
		}
	}
	for _, key := range task.After {
		awaited, err := jobs.Get(ctx, s.Pool, key)
		if _, refused := errors.AsType[*jobs.Error](err); err != nil && !refused {
			return view{}, err
		}
		p.Parents = append(p.Parents, parent{key, awaited.State})
	}
	var historyErr, logErr error
	p.History, historyErr = jobs.Attempts(ctx, s.Pool, task.Key)
	slices.Reverse(p.History)
	p.Log, logErr = tasklog.Read(ctx, s.Pool, task, 0)
	page := view{template: "task", Section: "tasks", Title: task.Key, Data: p}
	if !task.State.Finished() {
		page.Refresh = time.Second
	}
	return page, cmp.Or(historyErr, logErr)
}

func (s *site) changeTask(v *visit) (view, error) {
	ctx, key := v.Context(), v.param("key")
	var err error
	switch v.field("do") {
	case "run":
		_, err = jobs.RunNow(ctx, s.Pool, key)
	case "cancel":
		_, err = jobs.Cancel(ctx, s.Pool, key)
	case "move":
		var change jobs.Change
		if change, err = (request.Change{Timing: timingOf(v), Shift: request.Duration(v.field("shift"))}).Parse(ctx, s.Rules); err == nil {
			_, err = jobs.Update(ctx, s.Pool, key, change)
		}
	default:
		err = v.unknownAction()
	}
	return redirect("/task", "key", key), err
}

func (s *site) showTaskForm(v *visit) (view, error) {
	executors, err := s.executorsFor(v)
	return view{template: "newtask", Section: "tasks", Title: v.t("New task"), Data: executors}, err
}

// executorsFor returns the executors that a form may offer in place of a callback.
func (s *site) executorsFor(v *visit) ([]string, error) {
	names, err := jobs.Executors(v.Context(), s.Pool)
	return slices.DeleteFunc(names, func(name string) bool {
		return name == webhook.Name || (v.token.KeyPrefix != "" && slices.Contains(s.Rules.Reserved, name))
	}), err
}

func (s *site) createTask(v *visit) (view, error) {
	template, err := templateOf(v)
	if err != nil {
		return view{}, err
	}
	asked := request.Task{Timing: timingOf(v), Template: template, OnConflict: jobs.Refuse}
	asked.Group = v.field("group")
	if key := v.field("key"); key != "" {
		asked.Key = &key
	}
	spec, err := asked.Spec(v.Context(), s.Rules)
	if err != nil {
		return view{}, err
	}
	task, err := jobs.Add(v.Context(), s.Pool, spec)
	return redirect("/task", "key", task.Key), err
}

func timingOf(v *visit) request.Timing {
	return request.Timing{RunAt: request.Instant(v.field("run_at")), Delay: request.Duration(v.field("delay")), Timezone: v.zoneName()}
}

// templateOf reads the fields that the forms of a task and of a schedule share.
func templateOf(v *visit) (request.Template, error) {
	t := request.Template{Executor: v.field("executor"), Timeout: request.Duration(v.field("timeout"))}
	if payload := v.field("payload"); payload != "" {
		t.Payload = json.RawMessage(payload)
	}
	if text := v.field("max_attempts"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil {
			return t, jobs.Invalid("max_attempts", "%.80q is not a whole number", text)
		}
		t.Retry.MaxAttempts = &n
	}
	if t.Executor != "" {
		return t, nil // The form hides a callback's fields.
	}
	t.URL, t.Method, t.Headers = v.field("url"), v.field("method"), map[string]string{}
	for i, line := range strings.Split(v.field("headers"), "\n") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			t.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
		} else if strings.TrimSpace(line) != "" {
			return t, jobs.Invalid("headers", "line %d is not in the form Name: value", i+1)
		}
	}
	return t, nil
}
