package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs/schedule"
)

type scheduleCommands struct {
	remoteFlags

	Put     schedulePut     `cmd:"" aliases:"add" help:"Declare a schedule. The same again changes nothing."`
	Import  scheduleImport  `cmd:"" help:"Declare a schedule for each of xxl-job's jobs."`
	Get     getCommand      `cmd:"" help:"Show a schedule and its next times."`
	List    listCommand     `cmd:"" help:"List the schedules."`
	Pause   actionCommand   `cmd:"" help:"Stop a schedule from firing."`
	Resume  actionCommand   `cmd:"" help:"Let a paused schedule go on."`
	Run     scheduleRun     `cmd:"" help:"Fire a schedule once more, now."`
	Firings scheduleFirings `cmd:"" help:"List a schedule's firings, the skipped ones too."`
	Delete  deleteCommand   `cmd:"" help:"Delete a schedule, and cancel its pending tasks."`
}

func (scheduleCommands) Help() string { return schedulePut{}.Help() }

type schedulePut struct {
	itemName
	Cron         string              `placeholder:"EXPRESSION" help:"A Unix, Spring or Quartz expression."`
	Every        request.Duration    `placeholder:"DURATION" help:"Or a fixed rate."`
	AfterEach    request.Duration    `placeholder:"DURATION" help:"Or a fixed pause after each run."`
	Manual       bool                `help:"Or only when it is run, or as another's child."`
	Dialect      schedule.Dialect    `placeholder:"NAME" help:"unix, spring or quartz, where they disagree."`
	Timezone     string              `env:"DUETIME_TIMEZONE" placeholder:"ZONE" help:"IANA zone of the expression and the times."`
	StartAt      request.Instant     `placeholder:"TIME" help:"No firing before this."`
	InitialDelay request.Duration    `placeholder:"DURATION" help:"Or none for this long."`
	EndAt        request.Instant     `placeholder:"TIME" help:"No firing after this."`
	WhenClosed   schedule.WhenClosed `placeholder:"skip" help:"For a firing while --calendar is closed: skip, or next."`
	Misfire      schedule.Misfire    `placeholder:"once" help:"For missed firings: once, skip or all."`
	Overlap      schedule.Overlap    `placeholder:"skip" help:"While the last run is going: skip, queue, replace or allow."`
	Shards       request.Shards      `placeholder:"N" help:"Tasks to a firing: a number, nodes or instances."`
	Description  string              `placeholder:"TEXT" help:"What it is for."`
	Child        []string            `sep:"none" placeholder:"NAME" help:"A schedule to fire after each success. Repeatable."`
	AlertEmail   string              `placeholder:"ADDRESSES" help:"Who is told of its failures and skipped firings."`
	Paused       bool                `help:"Create it paused."`
	templateFlags
}

func (schedulePut) Help() string {
	return examples("duetime schedule put report --cron '0 9 * * MON' --timezone Europe/Paris --url https://shop.example/report",
		"duetime schedule put sweep --every 5m --url https://shop.example/sweep")
}

func (c schedulePut) Run(ctx context.Context, r *remote) error {
	template, err := c.template()
	if err != nil {
		return err
	}
	template.Calendar = "" // The flag names the schedule's calendar, which its tasks keep to.
	timing := encode(struct {
		request.Schedule
		Task *struct{} `json:"task,omitempty"` // hides the schedule's own
	}{Schedule: request.Schedule{
		Cron: c.Cron, Dialect: c.Dialect, Timezone: c.Timezone, Every: c.Every, AfterEach: c.AfterEach, StartAt: c.StartAt,
		InitialDelay: c.InitialDelay, EndAt: c.EndAt, Misfire: c.Misfire, Overlap: c.Overlap, Shards: c.Shards, Paused: c.Paused,
		Calendar: c.Calendar, WhenClosed: c.WhenClosed,
		Manual: c.Manual, Description: c.Description, Children: c.Child, AlertEmail: c.AlertEmail,
	}})
	return r.show(ctx, http.MethodPut, r.item(c.Name), withField(timing, "task", withField(encode(template), "payload", []byte(c.Payload))))
}

type scheduleFirings struct {
	itemName
	Limit int `default:"20" help:"The most to list; 0 for all."`
}

func (c scheduleFirings) Run(ctx context.Context, r *remote) error {
	return r.list(ctx, r.item(c.Name)+"/firings", url.Values{}, c.Limit, "at", "state", "count", "origin", "cause")
}

type scheduleRun struct {
	itemName
	Payload json.RawMessage `placeholder:"JSON" help:"In place of the task's own, for this firing alone."`
}

func (c scheduleRun) Run(ctx context.Context, r *remote) error {
	var fired struct{ Items []json.RawMessage }
	if err := r.read(ctx, http.MethodPost, r.item(c.Name)+"/run", withField([]byte("{}"), "payload", c.Payload), &fired); err != nil {
		return err
	}
	return printTable(r.json, fired.Items, "key", "state", "run_at")
}
