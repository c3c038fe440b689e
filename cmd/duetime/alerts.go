package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/server/alerts/chat"
	"github.com/duetime/duetime/internal/wait"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/email"
)

type alertCommands struct {
	Test alertTest `cmd:"" help:"Have the server send a test alert, and say whether it arrived. With --alert-url, send it from here."`
}

func (alertCommands) Help() string { return alertTest{}.Help() }

type alertTest struct {
	remoteFlags
	AlertURL    string `name:"alert-url" env:"DUETIME_ALERT_URL" placeholder:"URL" help:"As for serve."`
	AlertFormat string `env:"DUETIME_ALERT_FORMAT" placeholder:"NAME" help:"As for serve."`
	AlertSecret string `env:"DUETIME_ALERT_SECRET" placeholder:"SECRET" help:"As for serve."`
}

func (alertTest) Help() string {
	return examples("duetime alert test", "duetime alert test --alert-url 'https://oapi.dingtalk.com/robot/send?access_token=…' --alert-secret SEC…")
}

// alertWait is longer than an alert's one attempt may take.
const alertWait = 45 * time.Second

// delivery is how a test alert went by one way.
type delivery struct {
	To        string     `json:"to"`
	State     jobs.State `json:"state"`
	LastError string     `json:"last_error,omitempty"`
}

func (c alertTest) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, alertWait)
	defer cancel()
	send := c.throughServer
	if c.AlertURL != "" {
		send = c.fromHere
	}
	deliveries, err := send(ctx)
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		if d.State != jobs.Succeeded {
			err = errors.Join(err, fmt.Errorf("the test alert by %s did not arrive: %s", d.To, cmp.Or(d.LastError, "it is still "+string(d.State))))
		}
	}
	return cmp.Or(printTable(c.JSON, deliveries, "to", "state"), err)
}

func (c alertTest) fromHere(ctx context.Context) ([]delivery, error) {
	hook, err := chat.Open(c.AlertURL, c.AlertFormat, c.AlertSecret)
	if err != nil {
		return nil, usageError{err}
	}
	notef("Sending from this machine. Unset DUETIME_ALERT_URL to test the server's own settings, network, signature and mail.")
	if err := hook.Post(ctx, http.DefaultTransport, chat.TestMessage(time.Now())); err != nil {
		return []delivery{{string(hook.Format), jobs.Failed, err.Error()}}, nil //nolint:nilerr // It is the delivery's outcome.
	}
	return []delivery{{To: string(hook.Format), State: jobs.Succeeded}}, nil
}

func (c alertTest) throughServer(ctx context.Context) (deliveries []delivery, err error) {
	r, err := c.connect()
	if err != nil {
		return nil, err
	}
	var raised struct{ Items []struct{ Key string } }
	if err := r.read(ctx, http.MethodPost, "/v1/alerts/test", nil, &raised); err != nil {
		return nil, err
	}
	for _, task := range raised.Items {
		d := delivery{To: "url", State: jobs.Pending}
		if strings.HasSuffix(task.Key, ":"+email.Name) {
			d.To = "mail"
		}
		for (d.State == jobs.Pending || d.State == jobs.Running) && wait.Sleep(ctx, 100*time.Millisecond, nil) {
			if err := r.read(ctx, http.MethodGet, member("tasks", task.Key), nil, &d); err != nil && ctx.Err() == nil {
				return nil, err
			}
		}
		deliveries = append(deliveries, d)
	}
	return deliveries, nil
}
