// Package tracing sends OpenTelemetry spans of requests and attempts. The link
// between the two is the trace context that package jobs stores with a task.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/jobs"
)

// flushTimeout is how long a collector may hold up a stop.
const flushTimeout = 3 * time.Second

// A Tracer makes spans and exports them.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// FromEnvironment returns the tracer that the standard OTEL_ variables describe, or nil if they name no collector.
func FromEnvironment(ctx context.Context) (*Tracer, error) {
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if otlp("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	if otlp("PROTOCOL") == "grpc" {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL: traces go over HTTP, not %s: set http/protobuf, and the collector's HTTP port", otlp("PROTOCOL"))
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "duetime")), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("set up the export of traces: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return &Tracer{provider, provider.Tracer("github.com/duetime/duetime")}, nil
}

// Stop sends the spans that remain.
func (t *Tracer) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // Lost spans are no reason for a stop to fail.
}

// Requests gives each request a span, named for the pattern that next leaves
// in the request. The URL is left out, since its path may hold a ticket.
func (t *Tracer) Requests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := t.tracer.Start(ctx, "HTTP", trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		r, reply := r.WithContext(ctx), &statusWriter{w, http.StatusOK}
		next.ServeHTTP(reply, r)

		if method, route, ok := strings.Cut(r.Pattern, " "); ok {
			span.SetName(r.Pattern)
			span.SetAttributes(attribute.String("http.request.method", method), attribute.String("http.route", route))
		}
		span.SetAttributes(attribute.Int("http.response.status_code", reply.status))
		if reply.status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
	})
}

// Attempts is a [jobs.Middleware]. A task's span continues the trace that
// scheduled it; a batch has many such traces, and links to them.
func (t *Tracer) Attempts(ctx context.Context, tasks []jobs.Info, next func(context.Context) error) error {
	origin := func(task jobs.Info) context.Context {
		return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": task.TraceParent, "tracestate": task.TraceState})
	}
	first := tasks[0]
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(attribute.String("duetime.executor", first.Executor), attribute.String("duetime.queue", first.Queue)),
	}
	if len(tasks) == 1 {
		ctx = origin(first)
		options = append(options, trace.WithAttributes(attribute.String("duetime.key", first.Key), attribute.Int("duetime.attempt", first.Attempts)))
	} else {
		options = append(options, trace.WithAttributes(attribute.Int("duetime.batch_size", len(tasks))))
		for _, task := range tasks {
			if task.TraceParent != "" {
				options = append(options, trace.WithLinks(trace.LinkFromContext(origin(task), attribute.String("duetime.key", task.Key))))
			}
		}
	}
	ctx, span := t.tracer.Start(ctx, "run "+first.Executor, options...)
	failed := true // unless next returns
	// End is not deferred directly, since it would then record a panic's text.
	defer func() {
		if failed {
			span.SetStatus(codes.Error, "") // The text may quote a payload. The task's history has it.
		}
		span.End()
	}()
	err := next(ctx)
	failed = failure(err)
	return err
}

// failure reports whether an executor's answer fails any of its tasks, which [jobs.Later] and [jobs.Detach] do not.
func failure(err error) bool {
	if except, ok := errors.AsType[jobs.Except](err); ok {
		return slices.ContainsFunc(slices.Collect(maps.Values(except)), failure)
	}
	if chosen, ok := errors.AsType[*attempt.Error](err); ok {
		return chosen.Failed()
	}
	return err != nil
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Flush is for gin, which does not look through Unwrap.
func (w *statusWriter) Flush()                      { _ = http.NewResponseController(w.ResponseWriter).Flush() }
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
