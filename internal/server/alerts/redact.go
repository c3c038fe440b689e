package alerts

import (
	"context"
	"regexp"

	"github.com/duetime/duetime/jobs"
)

// hidden stands for a secret, as it does in a callback's headers.
const hidden = "REDACTED"

// quoted matches quoted text, even if it was cut short. A callback's error
// quotes whatever the receiver sent, such as a redirect's target, and that may
// repeat the URL.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?`)

// redactErrors keeps the alert URL out of errors, which are logged, stored and shown in River UI.
func redactErrors(runner *jobs.Runner) {
	runner.Use(func(ctx context.Context, tasks []jobs.Info, next func(context.Context) error) error {
		err := next(ctx)
		if err != nil && isCallback(tasks[0].Executor, tasks[0].Key) {
			return redactedError{err}
		}
		return err
	})
}

// redactedError changes only an error's text, so that it still decides how the task is retried.
type redactedError struct{ cause error }

func (e redactedError) Error() string {
	return quoted.ReplaceAllString(e.cause.Error(), `"`+hidden+`"`)
}
func (e redactedError) Unwrap() error { return e.cause }
