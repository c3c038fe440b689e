package request_test

import (
	"errors"
	"testing"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func TestZeroRulesKeepMailAndOrdersFromAConfinedCaller(t *testing.T) {
	confined := jobs.WithCaller(t.Context(), jobs.Caller{KeyPrefix: "shop:"})
	for name, reserved := range map[string]bool{"email": true, "cancel-unpaid-order": true, "auto-confirm-receipt": true, "webhook": false, "report": false} {
		if err := (request.Rules{}).Allow(confined, "executor", name); errors.Is(err, jobs.ErrForbidden) != reserved {
			t.Errorf("%s, for a confined caller: %v", name, err)
		}
		check.OK(t, (request.Rules{}).Allow(t.Context(), "executor", name))
	}
}

func TestAConfinedCallerMayEditWhatItMaySchedule(t *testing.T) {
	confined := jobs.WithCaller(t.Context(), jobs.Caller{KeyPrefix: "shop:"})
	rules := request.Rules{Reserved: []string{"report", webhook.Name}}
	change := check.Must(request.Change{Mend: request.Mend{Payload: []byte(`1`)}}.Parse(confined, rules))
	for _, c := range []struct {
		template request.Template
		refusal  error
	}{
		{request.Template{URL: "http://127.0.0.1/"}, nil},
		{request.Template{Executor: "other"}, nil},
		{request.Template{Executor: "report"}, jobs.ErrForbidden},
		{request.Template{Executor: "email"}, jobs.ErrForbidden},
	} {
		spec, addErr := c.template.Spec(confined, rules)
		_, editErr := change.Edit(jobs.Info{Executor: spec.Executor, Content: spec.Content})
		if !errors.Is(addErr, c.refusal) || !errors.Is(editErr, c.refusal) {
			t.Errorf("%s: scheduling gave %v and editing %v, want %v", spec.Executor, addErr, editErr, c.refusal)
		}
	}
}
