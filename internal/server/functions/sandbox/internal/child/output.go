package child

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/duetime/duetime/internal/server/functions/sandbox/internal/wire"
)

// stepEvery is the least time between two messages of progress.
const stepEvery = 100 * time.Millisecond

// output bounds what a run sends to its node, so that a loop which logs costs only the child.
type output struct {
	send         func(wire.Message)
	lines, bytes int

	unsent  *wire.Step
	sentAt  time.Time
	flushAt <-chan time.Time // nil unless there is an unsent step
}

func (o *output) full() bool { return o.lines >= maxLines || o.bytes >= maxLogBytes }

func (o *output) log(line wire.Line) {
	if o.full() {
		return
	}
	line.Text = line.Text[:min(len(line.Text), maxLineBytes)]
	o.lines, o.bytes = o.lines+1, o.bytes+len(line.Text)
	o.send(wire.Message{Kind: wire.Log, Text: wire.Encode(line)})
	if o.full() {
		notice := fmt.Sprintf("the rest of the log is dropped: an attempt may write %d lines, and %d MiB", maxLines, maxLogBytes>>20)
		o.send(wire.Message{Kind: wire.Log, Text: wire.Encode(wire.Line{Level: slog.LevelError, Text: notice})})
	}
}

func (o *output) progress(step wire.Step) {
	step.Message = step.Message[:min(len(step.Message), maxLineBytes)]
	if o.unsent = &step; time.Since(o.sentAt) >= stepEvery {
		o.flush()
	} else if o.flushAt == nil {
		o.flushAt = time.After(stepEvery)
	}
}

func (o *output) flush() {
	if o.unsent != nil {
		o.send(wire.Message{Kind: wire.Progress, Text: wire.Encode(*o.unsent)})
		o.unsent, o.sentAt, o.flushAt = nil, time.Now(), nil
	}
}
