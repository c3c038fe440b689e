package tasklog

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
)

// Logger returns a logger whose lines go to [slog.Default] and, from level Info
// up, to the log of the task that ctx belongs to.
func Logger(ctx context.Context) *slog.Logger {
	return slog.New(handler{next: slog.Default().Handler(), to: targetOf(ctx)})
}

// Handler wraps next, so that a line logged with an executor's context is
// stored for its task too, from level Info up:
//
//	slog.SetDefault(slog.New(tasklog.Handler(slog.NewJSONHandler(os.Stderr, nil))))
func Handler(next slog.Handler) slog.Handler { return handler{next: next} }

type handler struct {
	next slog.Handler
	to   *target // nil to take it from each line's context
	// derived repeats the calls of WithAttrs and WithGroup, on the handler that formats a line.
	derived []func(slog.Handler) slog.Handler
}

func (h handler) target(ctx context.Context, level slog.Level) (*target, bool) {
	to := cmp.Or(h.to, targetOf(ctx))
	return to, level >= slog.LevelInfo && to.stores()
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	_, stored := h.target(ctx, level)
	return stored || h.next.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if to, stored := h.target(ctx, record.Level); stored {
		to.add(Line{At: record.Time, Level: record.Level, Text: cut(h.format(ctx, record))})
		// next may be such a handler too, and must not store the line again.
		ctx = context.WithValue(ctx, targetKey{}, (*target)(nil))
	}
	if !h.next.Enabled(ctx, record.Level) {
		return nil
	}
	return h.next.Handle(ctx, record)
}

// format returns the message, and then the attributes as key=value.
func (h handler) format(ctx context.Context, record slog.Record) string {
	var text strings.Builder
	var formatter slog.Handler = slog.NewTextHandler(&text, nil)
	for _, derive := range h.derived {
		formatter = derive(formatter)
	}
	var bare slog.Record
	record.Attrs(func(a slog.Attr) bool {
		bare.AddAttrs(a)
		return true
	})
	_ = formatter.Handle(ctx, bare) // A strings.Builder cannot fail.
	return record.Message + strings.TrimSuffix(strings.TrimPrefix(text.String(), `level=INFO msg=""`), "\n")
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.derive(func(from slog.Handler) slog.Handler { return from.WithAttrs(slices.Clone(attrs)) })
}

func (h handler) WithGroup(name string) slog.Handler {
	return h.derive(func(from slog.Handler) slog.Handler { return from.WithGroup(name) })
}

func (h handler) derive(step func(slog.Handler) slog.Handler) slog.Handler {
	return handler{next: step(h.next), to: h.to, derived: append(slices.Clip(h.derived), step)}
}
