package worktype

import (
	"cmp"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// Callback is the type of the tasks that call a URL or an endpoint.
type Callback struct{ Plain }

// Covers covers the executor of callbacks.
func (Callback) Covers(name, _ string) bool { return name == webhook.Name }

// Read needs a URL or an endpoint.
func (Callback) Read(work Work) (jobs.Content, error) {
	if work.URL == "" && work.Endpoint == "" && work.Path == nil {
		return jobs.Content{}, jobs.Invalid("url", "is missing: give url or endpoint, for a callback, or else executor")
	}
	if work.Body != nil && string(work.Payload) == "null" {
		work.Payload = nil
	}
	spec, err := webhook.Request{
		URL: work.URL, Method: work.Method, Headers: work.Headers, Payload: work.Payload, Body: work.Body, Async: work.Async, Signer: work.Signer,
		Endpoint: work.Endpoint, Path: *cmp.Or(work.Path, new("")), Success: work.Success,
	}.Spec()
	return spec.Content, err
}

// Edit changes any part but the method, and whether it is async.
func (Callback) Edit(task jobs.Info, change Work) (jobs.Content, error) {
	return webhook.Change{
		URL: change.URL, Endpoint: change.Endpoint, Path: change.Path, Headers: change.Headers,
		Payload: change.Payload, Body: change.Body, Success: change.Success, Signer: change.Signer,
	}.Apply(task.Content)
}

// Redirect changes the host and the headers.
func (Callback) Redirect(task jobs.Info, change webhook.Redirection) (jobs.Content, error) {
	content, err := change.Apply(task.Content)
	return content, jobs.Within("set", err)
}

// Show hides the values of headers, and a URL's password.
func (c Callback) Show(content jobs.Content) Work {
	r, err := webhook.Read(content)
	if err != nil {
		return c.Plain.Show(content)
	}
	r = r.Redacted()
	return Work{
		URL: r.URL, Endpoint: r.Endpoint, Path: &r.Path, Method: r.Method, Headers: r.Headers,
		Payload: r.Payload, Body: r.Body, Async: r.Async, Success: r.Success,
	}
}
