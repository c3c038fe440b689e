package handlers

import (
	"cmp"
	"context"
	"errors"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/tasklog"
)

// ReportPath is where the receiver of an async callback reports, with its ticket appended.
const ReportPath = "/v1/reports/"

func (a *api) reportRoutes() {
	route(a, operation{route: "POST " + ReportPath + "{ticket}", id: "report", public: true,
		summary: "Report on an async callback, at the URL in its Duetime-Report header"}, a.report)
}

type reportRequest struct {
	State    jobs.State `json:"state,omitempty" enum:"succeeded,failed" doc:"Ends the attempt. Without it, the report starts the timeout anew."`
	Error    string     `json:"error,omitempty" doc:"Why it failed."`
	Progress *float64   `json:"progress,omitempty" minimum:"0" maximum:"100" doc:"In percent."`
	Log      []string   `json:"log,omitempty" doc:"Lines for the task's log."`
}

type ticketedReport struct {
	Ticket string `path:"ticket"`
	jsonBody[reportRequest]
}

type reportReply struct {
	State jobs.State `json:"state" enum:"pending,running,succeeded,failed,cancelled" doc:"The task's, after this report."`
	Stop  bool       `json:"stop" doc:"The task has been cancelled: stop, and report failed."`
}

func (a *api) report(ctx context.Context, in *ticketedReport) (*reply[reportReply], error) {
	report, err := a.Reports.Open(in.Ticket)
	if err = cmp.Or(err, in.JSON.validate()); err != nil {
		return nil, err
	}
	// A sign of life first: only a running attempt may log, and a follower must see its lines before its end.
	info, err := report.Send(ctx, a.Pool)
	if err == nil {
		err = tasklog.Append(ctx, a.Pool, info, in.JSON.lines(), in.JSON.progress())
	}
	if err == nil && in.JSON.State != "" {
		report.Done = true
		if in.JSON.State == jobs.Failed {
			report.Err = errors.New(cmp.Or(in.JSON.Error, "the receiver reported a failure"))
		}
		info, err = report.Send(ctx, a.Pool)
	}
	return ok(reportReply{State: info.State, Stop: info.Stopping}), err
}

func (r reportRequest) validate() error {
	switch {
	case r.State != "" && r.State != jobs.Succeeded && r.State != jobs.Failed:
		return jobs.Invalid("state", "%.80q is not succeeded or failed; leave it out while the work goes on", r.State)
	case r.Error != "" && r.State != jobs.Failed:
		return jobs.Invalid("error", "needs the state failed")
	case r.Progress != nil:
		return r.progress().Validate()
	}
	return nil
}

func (r reportRequest) lines() []tasklog.Line {
	return listOf(r.Log, func(text string) tasklog.Line { return tasklog.Line{Text: text} }).Items
}

func (r reportRequest) progress() *tasklog.Progress {
	if r.Progress == nil {
		return nil
	}
	return &tasklog.Progress{Percent: *r.Progress}
}
