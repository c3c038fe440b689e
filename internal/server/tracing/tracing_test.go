package tracing

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

// spanOf returns the span of one attempt of work.
func spanOf(work func(context.Context) error) sdk.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	tracer := Tracer{tracer: sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("")}
	func() {
		defer func() { _ = recover() }() // as the runner does
		_ = tracer.Attempts(context.Background(), []jobs.Info{{}}, work)
	}()
	return recorder.Ended()[0]
}

func TestASpanIsAnErrorOnlyIfATaskFails(t *testing.T) {
	later, broken := jobs.Later(jobs.After(time.Second)), errors.New("broken")
	for name, c := range map[string]struct {
		answer error
		want   codes.Code
	}{
		"success":                  {nil, codes.Unset},
		"Later":                    {later, codes.Unset},
		"a wrapped Later":          {fmt.Errorf("wait: %w", later), codes.Unset},
		"Detach":                   {jobs.Detach(), codes.Unset},
		"Except with Later":        {jobs.Except{1: later}, codes.Unset},
		"an error":                 {broken, codes.Error},
		"Fatal":                    {jobs.Fatal(broken), codes.Error},
		"RetryAfter with no cause": {jobs.RetryAfter(time.Second, nil), codes.Error},
		"Except with an error":     {jobs.Except{1: later, 2: broken}, codes.Error},
	} {
		check.Equal(t, "the status of "+name, spanOf(func(context.Context) error { return c.answer }).Status(), sdk.Status{Code: c.want})
	}
}

func TestAPanicIsAnErrorWhoseTextStaysOutOfTheSpan(t *testing.T) {
	span := spanOf(func(context.Context) error { panic("a secret") })
	check.Equal(t, "the status", span.Status(), sdk.Status{Code: codes.Error})
	check.Equal(t, "the number of events", len(span.Events()), 0)
}
