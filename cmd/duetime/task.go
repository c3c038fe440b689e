package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"reflect"

	"github.com/duetime/duetime/app/request"
)

type taskKey struct {
	Key string `arg:"" help:"The task's key."`
	ID  *int64 `name:"id" placeholder:"ID" help:"That task of the key. A change is refused if a newer one has the key."`
}

// path returns that of one of the task's routes, with its query.
func (k taskKey) path(route string) string {
	if k.ID != nil {
		route += fmt.Sprintf("?id=%d", *k.ID)
	}
	return member("tasks", k.Key) + route
}

type (
	taskGet      struct{ taskKey }
	taskCancel   struct{ taskKey }
	taskHistory  struct{ taskKey }
	taskAttempts struct{ taskKey }
	taskLog      struct{ taskKey }
)

func (c taskGet) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodGet, c.path(""), nil)
}

func (c taskCancel) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodDelete, c.path(""), nil)
}

func (c taskHistory) Run(ctx context.Context, r *remote) error {
	return r.list(ctx, c.path("/history"), url.Values{}, 0, "at", "by", "action", "from", "to")
}

func (c taskAttempts) Run(ctx context.Context, r *remote) error {
	return r.list(ctx, c.path("/attempts"), url.Values{}, 0, "number", "started_at", "lateness_ms", "duration_ms", "outcome", "status", "error")
}

func (c taskLog) Run(ctx context.Context, r *remote) error {
	return r.Follow(ctx, c.path("/log"), func(event string, data json.RawMessage) error {
		if r.json {
			return printJSON(withField(data, "event", encode(event)))
		}
		text, err := describeEvent(event, data)
		if err == nil && event == "log" {
			fmt.Println(printable(text))
		} else if err == nil {
			notef("%s", text)
		}
		return err
	})
}

type taskMove struct {
	taskKey
	request.Timing
	Shift request.Duration `placeholder:"DURATION" help:"Or how far from its present time, as 1h or -1h."`
}

func (taskMove) Help() string {
	return examples("duetime task move coupon:42 --delay 2h", "duetime task move coupon:42 --shift -30m")
}

func (c taskMove) Run(ctx context.Context, r *remote) error {
	if c.RunAt == "" && c.Delay == "" && c.WorkingDays == nil && c.Shift == "" {
		return usagef("give --run-at, --delay, --working-days or --shift")
	}
	return r.show(ctx, http.MethodPatch, c.path(""), encode(request.Change{Timing: c.Timing, Shift: c.Shift}))
}

// mendFlags are a [request.Mend].
type mendFlags struct {
	URL      string  `name:"url" placeholder:"URL" help:"Another URL to call, which also takes it from its endpoint."`
	Endpoint string  `placeholder:"NAME" help:"Or another endpoint."`
	Path     *string `placeholder:"PATH" help:"What follows the endpoint's URL."`
	Payload  string  `placeholder:"JSON" help:"Another payload."`
	Body     *string `placeholder:"TEXT" help:"Or other text to send."`
	headerFlags
	Success request.Success `embed:"" prefix:"success-"`
}

func (f mendFlags) send(ctx context.Context, r *remote, method, path string) error {
	headers, err := f.headers()
	if err = cmp.Or(checkPayload(f.Payload), err); err != nil {
		return err
	}
	mend := request.Mend{URL: f.URL, Endpoint: f.Endpoint, Path: f.Path, Headers: headers, Body: f.Body}
	if !reflect.ValueOf(f.Success).IsZero() {
		mend.Success = &f.Success
	}
	return r.show(ctx, method, path, withField(encode(mend), "payload", []byte(f.Payload)))
}

type taskEdit struct {
	taskKey
	mendFlags
}

func (taskEdit) Help() string {
	return "Any --header replaces all of the task's.\n\n" + examples(`duetime task edit coupon:42 --payload '{"id": 43}'`)
}

func (c taskEdit) Run(ctx context.Context, r *remote) error {
	return c.send(ctx, r, http.MethodPatch, c.path(""))
}

type taskRun struct {
	taskKey
	mendFlags
}

func (taskRun) Help() string {
	return "Any --header replaces all of the task's.\n\n" +
		examples("duetime task run coupon:42", "duetime task run coupon:42 --id 1207 --url https://shop.example/v2/expire")
}

func (c taskRun) Run(ctx context.Context, r *remote) error {
	return c.send(ctx, r, http.MethodPost, c.path("/run"))
}
