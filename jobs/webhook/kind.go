package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"github.com/duetime/duetime/internal/kind"
	"github.com/duetime/duetime/jobs"
)

// Kind tells duetime's API and console how to read, edit and show callbacks. Other programs have no use for it.
func Kind() kind.Kind { return callbacks{} }

type callbacks struct{ kind.Plain }

func (callbacks) Covers(name, _ string) bool { return name == Name }

func (callbacks) Read(work kind.Work) (jobs.Content, error) {
	if work.URL == "" && work.Endpoint == "" && work.Path == nil {
		return jobs.Content{}, jobs.Invalid("url", "is missing: give url or endpoint, for a callback, or else executor")
	}
	if work.Body != nil && string(work.Payload) == "null" {
		work.Payload = nil
	}
	spec, err := Request{
		URL: work.URL, Method: work.Method, Headers: work.Headers, Payload: work.Payload, Body: work.Body, Async: work.Async, Signer: work.Signer,
		Endpoint: work.Endpoint, Path: *cmp.Or(work.Path, new("")), Success: (*Success)(work.Success),
	}.Spec()
	return spec.Content, err
}

func (callbacks) Edit(task jobs.Info, change kind.Work) (jobs.Content, error) {
	r, err := Read(task.Content)
	if err != nil {
		return jobs.Content{}, jobs.Invalid("url", "%v", err)
	}
	// Read has filled in the default method, which the task's history would take for an edit.
	var stored envelope
	_ = json.Unmarshal(task.Envelope, &stored) // Read has done the same.
	r.Method = stored.Method
	// A task that is given a URL leaves its endpoint, whose credentials so go nowhere else.
	if change.URL != "" {
		r.Path = ""
	}
	if change.URL != "" || change.Endpoint != "" {
		r.URL, r.Endpoint = change.URL, change.Endpoint
	}
	r.Path, r.Success = *cmp.Or(change.Path, &r.Path), cmp.Or((*Success)(change.Success), r.Success)
	if change.Headers != nil {
		r.Headers = change.Headers
	}
	if change.Payload != nil || change.Body != nil {
		r.Payload, r.Body = change.Payload, change.Body
	}
	// What a confined token has written is never signed with the cluster's secret.
	r.Signer = cmp.Or(change.Signer, r.Signer)
	spec, err := r.Spec()
	return spec.Content, err
}

func (callbacks) Redirect(task jobs.Info, change kind.Redirection) (jobs.Content, error) {
	var e envelope
	if json.Unmarshal(task.Envelope, &e) != nil || e.URL == "" && task.Endpoint == "" {
		return task.Content, nil // It is no callback that could be sent.
	}
	before := encode(e)
	if change.Host != "" && e.URL != "" {
		// The rest stays byte for byte, since a signature may cover it.
		parts := aroundHost.FindStringSubmatch(e.URL)
		e.URL = parts[1] + change.Host + parts[2]
	}
	for name, value := range change.Headers {
		maps.DeleteFunc(e.Headers, func(old, _ string) bool { return strings.EqualFold(old, name) })
		if value != nil {
			if e.Headers == nil {
				e.Headers = map[string]string{}
			}
			e.Headers[name] = *value
		}
	}
	if bytes.Equal(encode(e), before) {
		return task.Content, nil
	}
	e.Signer = cmp.Or(change.Signer, e.Signer)
	content, err := e.content(task.Endpoint)
	return content, jobs.Within("set", err)
}

// aroundHost matches any URL, with what comes before its host and port, and what comes after.
var aroundHost = regexp.MustCompile(`(?s)^([^/]*//(?:[^/?#]*@)?)?[^/?#]*(.*)$`)

func (c callbacks) Show(content jobs.Content) kind.Work {
	r, err := Read(content)
	if err != nil {
		return c.Plain.Show(content)
	}
	r = r.Redacted()
	return kind.Work{
		URL: r.URL, Endpoint: r.Endpoint, Path: &r.Path, Method: r.Method, Headers: r.Headers,
		Payload: r.Payload, Body: r.Body, Async: r.Async, Success: (*kind.Success)(r.Success),
	}
}
