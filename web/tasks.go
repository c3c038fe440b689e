package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/tasklog"
)

func (s *site) taskRoutes() {
	s.form("/task", reading, s.showTask, writing, s.changeTask)
	s.form("/tasks/new", writing, s.showTaskForm, writing, s.createTask)
}

// work is what a task does, as it may be shown.
type work struct {
	request.Template
	Sealed bool
}

// Text returns the body, or else the payload laid out for reading.
func (w work) Text() string {
	if w.Body != nil {
		return *w.Body
	}
	return indented(w.Payload)
}

// Rule returns the success rule as JSON, if there is one.
func (w work) Rule() string {
	text, _ := json.Marshal(w.Success) // It was read from JSON.
	return strings.TrimPrefix(string(text), "{}")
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
	Result  string
	History []jobs.Attempt // newest first
	Log     tasklog.Log
	Parents []parent
	Order   string // the id of the order whose group it is in
}

// AwaitsTurn reports whether the task waits for a serial, a limit or an endpoint, and not for other tasks.
func (p taskPage) AwaitsTurn() bool {
	return p.Waiting && p.WaitingFor != "after" && !strings.HasPrefix(p.WaitingFor, "task ")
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
	p := taskPage{Info: task, Work: work{request.TemplateOfTask(task), task.Sealed}, Result: indented(request.ResultOf(task))}
	if id, ok := strings.CutPrefix(task.Group, "order:"); ok && s.Shop != nil && v.may(readingCluster) {
		if _, err := s.Shop.Get(ctx, id); err == nil {
			p.Order = id
		}
	}
	for _, key := range task.After {
		awaited, err := jobs.Get(ctx, s.Pool, key)
		if err != nil && !refused(err) {
			return view{}, err
		}
		p.Parents = append(p.Parents, parent{key, awaited.State})
	}
	var historyErr, logErr error
	p.History, historyErr = jobs.Attempts(ctx, s.Pool, task.Key)
	request.HideReplies(task, p.History)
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
