package web

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
)

// bindTemplate binds the fields that the forms of a task and of a schedule share.
func bindTemplate(t *request.Template) bindings {
	return slices.Concat(bindings{
		bindText("executor", &t.Executor), bindText("queue", &t.Queue), bindCount("priority", &t.Priority), bindJSON("payload", &t.Payload),
		bindText("method", &t.Method), bindText("url", &t.URL), bindText("endpoint", &t.Endpoint), bindText("path", &t.Path),
		bindHeaders(&t.Headers), bindBody("body", &t.Body), bindFlag("async", &t.Async),
		bindText("timeout", &t.Timeout), bindText("calendar", &t.Calendar),
		bindText("limit_key", &t.Limit.Key), bindCount("limit_concurrency", &t.Limit.Concurrency), bindRate("limit_rate", &t.Limit.Rate),
	}, bindSuccess(&t.Success), bindRetry(&t.Retry), bindOptions(t))
}

func bindSuccess(s *request.Success) bindings {
	return bindings{bindNumbers("success_status", &s.Status), bindBody("success_body", &s.Body), bindJSON("success_json", &s.JSON)}
}

func bindRetry(r *request.Retry) bindings {
	return bindings{
		bindCount("max_attempts", &r.MaxAttempts), bindText("retry_backoff", &r.Backoff),
		bindText("retry_delay", &r.Delay), bindText("retry_max_delay", &r.MaxDelay),
		bind("retry_delays", &r.Delays, string(r.Delays), func(typed string) (request.Durations, error) {
			return request.Durations(strings.Join(names(typed), ",")), nil
		}),
	}
}

// editTemplate applies a form to a template, and reports whether that has changed it.
func editTemplate(t *request.Template, form url.Values) (bool, error) {
	changed, err := bindTemplate(t).apply(form)
	if t.Executor != "" { // The form hides a callback's fields, but still sends them.
		t.Method, t.URL, t.Endpoint, t.Path, t.Headers, t.Body, t.Async, t.Success = "", "", "", "", nil, nil, false, request.Success{}
	}
	return changed, err
}

// executorsFor returns the executors that a form may offer in place of a callback.
func (s *site) executorsFor(v *visit) ([]string, error) {
	names, err := jobs.Executors(v.Context(), s.Pool)
	return slices.DeleteFunc(names, func(name string) bool {
		return name == request.DefaultExecutor || s.Rules.Allow(v.Context(), "executor", name) != nil
	}), err
}

// work is what a task does, as it may be shown.
type work struct {
	request.Template
	Sealed bool
}

// Text returns the body, or else the payload laid out for reading.
func (w work) Text() string {
	if w.Body != nil {
		return *w.Body
	}
	return indented(w.Payload)
}

// Rule returns the success rule as JSON, if there is one.
func (w work) Rule() string {
	text, _ := json.Marshal(w.Success) // It was read from JSON.
	return strings.TrimPrefix(string(text), "{}")
}

// Options returns the fields that have a label.
func (w work) Options() []option { return optionsOf(&w.Template) }

// Settings returns the options that are set, by their fields in a form.
func (w work) Settings() url.Values {
	settings := bindTemplate(&w.Template).values()
	maps.DeleteFunc(settings, func(name string, values []string) bool {
		return values[0] == "" || strings.HasPrefix(name, "success_") ||
			slices.Contains([]string{"executor", "payload", "method", "url", "endpoint", "path", "headers", "body"}, name)
	})
	return settings
}

// indented only adds white space, so numbers keep their digits. It leaves a large payload alone, which could grow sixtyfold.
func indented(payload json.RawMessage) string {
	var text bytes.Buffer
	if len(payload) > 32<<10 || json.Indent(&text, payload, "", "  ") != nil {
		return string(payload)
	}
	return text.String()
}
