package xxlexecutor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A thread does the runs of one jobId in turn. It lasts while it has any.
type thread struct {
	work  string // its handler, or the version of its script
	queue []*Run
	ctx   context.Context
	stop  context.CancelCauseFunc
}

// A stopReason starts the message of each run that is killed. With an empty one, they are not reported.
type stopReason string

func (r stopReason) Error() string { return string(r) }

// enqueue and stopThread need e.mu.
func (e *Executor) enqueue(run *Run) object {
	name := run.GlueType
	if name == "BEAN" {
		name = run.Handler
	}
	handler, work := e.config.Handlers[name], fmt.Sprint(name, run.GlueTime)
	switch t := e.threads[run.JobID]; {
	case handler == nil:
		return failure("job handler [%s] not found.", name)
	case t == nil:
	case t.work != work:
		e.stopThread(run.JobID, "change jobhandler or glue type, and terminate the old job thread.")
	case run.Block == "DISCARD_LATER":
		return failure("block strategy effect：Discard Later")
	case run.Block == "COVER_EARLY":
		e.stopThread(run.JobID, "block strategy effect：Cover Early")
	case slices.ContainsFunc(t.queue, func(queued *Run) bool { return queued.LogID == run.LogID }):
		return failure("repeate trigger job, logId:%d", run.LogID)
	}

	t := e.threads[run.JobID]
	if t == nil {
		t = &thread{work: work}
		t.ctx, t.stop = context.WithCancelCause(e.life)
		e.threads[run.JobID] = t
		e.work.Go(func() { e.drain(run.JobID, t, handler) })
	}
	run.executor = e
	t.queue, e.runs = append(t.queue, run), append(e.runs, *run)
	return object{"code": 200}
}

func (e *Executor) stopThread(job int32, reason stopReason) {
	if t := e.threads[job]; t != nil {
		t.stop(reason)
		delete(e.threads, job)
	}
}

func (e *Executor) stopThreads(reason stopReason) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for job := range e.threads {
		e.stopThread(job, reason)
	}
}

func (e *Executor) drain(job int32, t *thread, handler Handler) {
	defer t.stop(nil)
	for run := e.next(job, t); run != nil; run = e.next(job, t) {
		code, message, state := 500, "", " [job not executed, in the job queue, killed.]"
		if t.ctx.Err() == nil {
			code, message = execute(t.ctx, handler, run)
			state = " [job running, killed]"
		}
		if reason, stopped := errors.AsType[stopReason](context.Cause(t.ctx)); stopped && reason == "" {
			continue
		} else if stopped {
			code, message = 500, string(reason)+state
		}
		e.work.Go(func() { e.callBack(run, code, message) })
	}
}

func (e *Executor) next(job int32, t *thread) (run *Run) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(t.queue) > 0 {
		run, t.queue = t.queue[0], t.queue[1:]
	} else if e.threads[job] == t {
		delete(e.threads, job)
	}
	return run
}

func execute(ctx context.Context, handler Handler, run *Run) (code int, message string) {
	if run.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(run.Timeout)*time.Second)
		defer cancel()
	}
	run.Log("<br>----------- xxl-job job execute start -----------<br>----------- Param:" + run.Param)
	defer run.Log("<br>----------- xxl-job job execute end(finish) -----------")
	message, err := handler(ctx, run)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return 502, "job execute timeout "
	} else if err != nil {
		return 500, err.Error()
	}
	return 200, message
}
