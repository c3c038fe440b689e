package web

import (
	"cmp"
	"net/url"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
)

func (s *site) showTaskForm(v *visit) (view, error) {
	executors, err := s.executorsFor(v)
	return view{template: "newtask", Section: "tasks", Title: v.t("New task"), Data: executors, values: url.Values{"executor": {v.param("executor")}}}, err
}

func (s *site) createTask(v *visit) (view, error) {
	asked := request.Task{Timing: timingOf(v), OnConflict: jobs.Refuse}
	_, workErr := editTemplate(&asked.Template, v.PostForm)
	_, err := bindings{bindBody("key", &asked.Key), bindText("group", &asked.Group), bindCount("working_days", &asked.WorkingDays)}.apply(v.PostForm)
	if err = cmp.Or(workErr, err); err != nil {
		return view{}, err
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
