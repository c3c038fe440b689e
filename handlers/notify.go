package handlers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/when"
)

type notification struct {
	TransNo      string        `json:"transNo"`
	TaskCode     *string       `json:"taskCode"`
	NotifyDate   *string       `json:"notifyDate" doc:"yyyyMMddHHmmss in DUETIME_TIMEZONE; null if that is unset."`
	NotifyURL    *string       `json:"notifyUrl"`
	NotifyParams *string       `json:"notifyParams"`
	IsRetry      bool          `json:"isRetry"`
	RetryTimes   int           `json:"retryTimes" doc:"Attempts after the first."`
	IsFinished   bool          `json:"isFinished"`
	FinishedGmt  *rest.Instant `json:"finishedGmt"`
	CreateBy     *string       `json:"createBy"`
	CreateGmt    rest.Instant  `json:"createGmt"`
	ModifiedBy   *string       `json:"modifiedBy"`
	ModifiedGmt  *rest.Instant `json:"modifiedGmt"`
	RunAt        rest.Instant  `json:"runAt"`
	State        jobs.State    `json:"state" enum:"pending,running,succeeded,failed,cancelled"`
	Created      *bool         `json:"created,omitempty" doc:"In the reply to scheduling: false if the transNo was taken."`
}

func (a *api) notificationOf(t jobs.Info) notification {
	shown := request.TemplateOfTask(t)
	n := notification{
		TransNo: t.Key, TaskCode: rest.OrNull(t.Group), NotifyURL: rest.OrNull(shown.URL),
		NotifyParams: cmp.Or(shown.Body, rest.OrNull(string(shown.Payload))),
		IsRetry:      t.Retry.MaxAttempts != 1, RetryTimes: max(t.Attempts-1, 0), IsFinished: t.State.Finished(),
		FinishedGmt: rest.InstantOrNull(t.FinishedAt),
		CreateBy:    rest.OrNull(t.CreatedBy), CreateGmt: rest.InstantOf(t.CreatedAt), ModifiedBy: rest.OrNull(t.ModifiedBy),
		ModifiedGmt: rest.InstantOrNull(t.ModifiedAt),
		RunAt:       rest.InstantOf(t.RunAt), State: t.State,
	}
	if a.Rules.Zone != nil {
		n.NotifyDate = new(t.RunAt.In(a.Rules.Zone).Format("20060102150405"))
	}
	return n
}

type notificationRequest struct {
	TransNo      string          `json:"transNo" doc:"The task's key."`
	TaskCode     string          `json:"taskCode" doc:"The task's group."`
	NotifyDate   request.Instant `json:"notifyDate" doc:"yyyyMMddHHmmss in DUETIME_TIMEZONE."`
	NotifyURL    string          `json:"notifyUrl"`
	NotifyParams string          `json:"notifyParams,omitempty" doc:"JSON in a string: the callback's body."`
	IsRetry      bool            `json:"isRetry,omitempty" doc:"Without it there is one attempt."`
}

func (a *api) createNotification(ctx context.Context, in *rest.JSONBody[notificationRequest]) (*rest.Reply[notification], error) {
	spec, err := a.notificationSpec(ctx, in.JSON)
	if err != nil {
		return nil, inNotifyWords(err)
	}
	scheduled, err := jobs.Add(ctx, a.Pool, spec.With(jobs.Once))
	if err == nil && !scheduled.Created && scheduled.State == jobs.Cancelled {
		scheduled, err = jobs.Add(ctx, a.Pool, spec.With(jobs.Keep)) // A deleted transNo is free again.
	}
	n := a.notificationOf(scheduled.Info)
	n.Created = &scheduled.Created
	return rest.CreatedOr(scheduled.Created, n), inNotifyWords(err)
}

func (a *api) notificationSpec(ctx context.Context, n notificationRequest) (jobs.Spec, error) {
	template := request.Template{URL: n.NotifyURL, Group: n.TaskCode, Payload: json.RawMessage(n.NotifyParams)}
	if !n.IsRetry {
		template.Retry.MaxAttempts = new(1)
	}
	spec, err := template.Spec(ctx, a.Rules)
	if n.NotifyURL == "" {
		err = jobs.Invalid("url", "is missing")
	}
	due, dueErr := a.notifyDue(n.NotifyDate)
	return spec.With(jobs.Key(n.TransNo), due), cmp.Or(jobs.CheckKey("key", n.TransNo), jobs.CheckKey("group", n.TaskCode), dueErr, err)
}

func (a *api) notifyDue(date request.Instant) (jobs.Due, error) {
	at, err := when.ParseCompact(string(date), a.Rules.Zone)
	if errors.Is(err, when.ErrNoZone) {
		return jobs.Due{}, jobs.Invalid("notifyDate", "is a local time, and the server has no zone for it: set DUETIME_TIMEZONE")
	} else if err != nil {
		return jobs.Due{}, jobs.Invalid("notifyDate", "%v", err)
	}
	return jobs.At(at), nil
}

// inNotifyWords has a refusal name the field that the caller sent.
func inNotifyWords(err error) error {
	if refusal, ok := errors.AsType[*jobs.Error](err); ok {
		words := map[string]string{"key": "transNo", "group": "taskCode", "run_at": "notifyDate", "url": "notifyUrl", "payload": "notifyParams"}
		refusal.Field = cmp.Or(words[refusal.Field], refusal.Field)
	}
	return err
}

type transNo struct {
	TransNo string `path:"transNo"`
}

func (a *api) getNotification(ctx context.Context, in *transNo) (*rest.Reply[notification], error) {
	info, err := jobs.Get(ctx, a.Pool, in.TransNo)
	return rest.OK(a.notificationOf(info)), inNotifyWords(err)
}

type notificationMove struct {
	NotifyDate request.Instant `json:"notifyDate" doc:"yyyyMMddHHmmss in DUETIME_TIMEZONE."`
}

type notificationChange struct {
	TransNo string `path:"transNo"`
	rest.JSONBody[notificationMove]
}

func (a *api) moveNotification(ctx context.Context, in *notificationChange) (*rest.Reply[notification], error) {
	due, err := a.notifyDue(in.JSON.NotifyDate)
	if err != nil {
		return nil, err
	}
	info, err := jobs.Move(ctx, a.Pool, in.TransNo, due)
	return rest.OK(a.notificationOf(info)), inNotifyWords(err)
}

func (a *api) deleteNotification(ctx context.Context, in *transNo) (*rest.Reply[notification], error) {
	info, err := jobs.Cancel(ctx, a.Pool, in.TransNo)
	return &rest.Reply[notification]{Status: cancelStatus(info), Body: a.notificationOf(info)}, inNotifyWords(err)
}
