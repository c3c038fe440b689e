// Package chat posts an alert to a chat service, in that service's own form,
// and reads in the reply whether it was taken. Several answer 200 when it was not.
package chat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/duetime/duetime/jobs/when"
)

// A Message is the part of an alert that every format has. In JSON it is that format's body.
type Message struct {
	Topic   string `json:"alert"`
	At      string `json:"at"`
	Count   int    `json:"count"` // of what the summary names
	Summary string `json:"summary"`
	Text    string `json:"text"` // the summary, an empty line and the details
}

// NewMessage joins the details, which may hold users' text, into a message.
func NewMessage(topic string, at time.Time, count int, summary string, details []string) Message {
	summary = "duetime: " + summary
	text := summary + "\n\n" + strings.Join(details, "\n")
	return Message{Topic: topic, At: when.FormatInstant(at), Count: count, Summary: summary, Text: text}
}

// TestMessage is what an operator sends to see whether alerts arrive.
func TestMessage(at time.Time) Message {
	return NewMessage("test", at, 1, "this is a test alert", []string{"Alerts arrive here. Nothing is wrong."})
}

// A Webhook is where alerts are posted.
type Webhook struct {
	Format Format
	url    url.URL
	secret string
}

// Open checks the settings of a webhook. Without a format, a known host picks it. No error quotes the URL, which is a credential.
func Open(address, format, secret string) (Webhook, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return Webhook{}, errors.New("DUETIME_ALERT_URL: must start with http:// or https:// and a host")
	}
	given := Format(strings.ToLower(strings.TrimSpace(format)))
	r := Webhook{Format: cmp.Or(given, formatOf(u)), url: *u, secret: strings.TrimSpace(secret)}
	switch {
	case !slices.Contains(formats(), r.Format):
		return Webhook{}, fmt.Errorf("DUETIME_ALERT_FORMAT: %.40q is not one of %q", format, formats())
	case r.secret != "" && r.Format != DingTalk && r.Format != Feishu:
		return Webhook{}, fmt.Errorf("DUETIME_ALERT_SECRET: only dingtalk and feishu sign with one, and the format is %s: "+
			"unset it, or set DUETIME_ALERT_FORMAT", r.Format)
	}
	return r, nil
}

const maxReply = 64 << 10

// Post sends a message once. It is signed anew each time, since a signature holds for only an hour.
func (r Webhook) Post(ctx context.Context, transport http.RoundTripper, m Message) error {
	now := time.Now()
	request := (&http.Request{Method: http.MethodPost, URL: r.target(now), Header: http.Header{
		"Content-Type": {"application/json; charset=utf-8"}, "User-Agent": {"duetime"},
	}}).WithContext(ctx)
	if password, _ := r.url.User.Password(); r.url.User != nil {
		request.SetBasicAuth(r.url.User.Username(), password)
	}
	body := r.body(m, now)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))

	reply, err := transport.RoundTrip(request) // Unlike a client, it follows no redirect, and its errors leave out the URL.
	if err != nil {
		return fmt.Errorf("call %s: %w", r.url.Host, err)
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	if err != nil {
		return fmt.Errorf("read the reply of %s: %w", r.url.Host, err)
	}
	if refusal := r.Format.refusal(reply.StatusCode, text); refusal != "" {
		return fmt.Errorf("%s did not take the alert: %.300s", r.url.Host, r.mask(refusal, request.URL))
	}
	return nil
}

// mask takes out of a reply whatever part of the URL could be a credential. Many servers quote it.
func (r Webhook) mask(text string, sent *url.URL) string {
	const shortest = 8
	password, _ := sent.User.Password()
	parts := slices.Concat([]string{r.secret, password}, strings.Split(sent.Path, "/"), strings.Split(sent.EscapedPath(), "/"))
	for _, values := range sent.Query() {
		parts = append(parts, values[0], url.QueryEscape(values[0]))
	}
	for _, part := range parts {
		if len(part) >= shortest {
			text = strings.ReplaceAll(text, part, "REDACTED")
		}
	}
	return text
}

// encode writes a body, which is made of strings and numbers and so cannot fail.
func encode[T any](body T) []byte {
	text, _ := json.Marshal(body)
	return text
}
