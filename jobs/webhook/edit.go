package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"github.com/duetime/duetime/jobs"
)

// Change is an edit of a stored callback. Its fields are those of [Request], and a zero one leaves that part alone.
type Change struct {
	URL, Endpoint string
	Path          *string
	Headers       map[string]string
	Payload       json.RawMessage
	Body          *string
	Success       *Success
	Signer        string
}

// Apply returns a callback's content with the change made, for [jobs.Update].
func (change Change) Apply(content jobs.Content) (jobs.Content, error) {
	r, err := Read(content)
	if err != nil {
		return jobs.Content{}, jobs.Invalid("url", "%v", err)
	}
	// Read has filled in the default method, which the task's history would take for an edit.
	var stored envelope
	_ = json.Unmarshal(content.Envelope, &stored) // Read has done the same.
	r.Method = stored.Method
	// A task that is given a URL leaves its endpoint, whose credentials so go nowhere else.
	if change.URL != "" {
		r.Path = ""
	}
	if change.URL != "" || change.Endpoint != "" {
		r.URL, r.Endpoint = change.URL, change.Endpoint
	}
	r.Path, r.Success = *cmp.Or(change.Path, &r.Path), cmp.Or(change.Success, r.Success)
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

// Redirection is what a bulk update does to callbacks.
type Redirection struct {
	Host    string
	Headers map[string]*string // nil removes one
	Signer  string
}

// Apply returns a callback's envelope and lane with the change made. It needs no payload.
func (change Redirection) Apply(content jobs.Content) (jobs.Content, error) {
	var e envelope
	if json.Unmarshal(content.Envelope, &e) != nil || e.URL == "" && content.Endpoint == "" {
		return content, nil // It is no callback that could be sent.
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
		return content, nil
	}
	e.Signer = cmp.Or(change.Signer, e.Signer)
	return e.content(content.Endpoint)
}

// aroundHost matches any URL, with what comes before its host and port, and what comes after.
var aroundHost = regexp.MustCompile(`(?s)^([^/]*//(?:[^/?#]*@)?)?[^/?#]*(.*)$`)
