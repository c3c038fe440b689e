package child

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"modernc.org/quickjs"

	"github.com/duetime/duetime/internal/server/functions/sandbox/internal/wire"
)

// A run is one call of a function, in an engine of its own, so that nothing is left for the next.
type run struct {
	child   *child
	id      uint32
	code    *script
	answers chan wire.Message
	stop    func()
	stopped chan struct{}

	// The rest belongs to the run's own goroutine.
	vm     *quickjs.VM
	ending *wire.Ending
	open   int // calls that await their answers
	output output
}

func newRun(c *child, id uint32) *run {
	r := &run{child: c, id: id, code: c.code, answers: make(chan wire.Message, wire.MaxOpenCalls), stopped: make(chan struct{})}
	r.stop = sync.OnceFunc(func() { close(r.stopped) })
	r.output.send = r.send
	return r
}

func (r *run) receive(m wire.Message) {
	if m.Kind == wire.Stop {
		r.stop()
	} else {
		r.answers <- m // There is room for one to each open call.
	}
}

func (r *run) send(m wire.Message) {
	m.Run = r.id
	r.child.send(m)
}

// execute runs the code to its end, and sends the outcome to the node.
func (r *run) execute(start string) {
	var err error
	if r.vm, err = quickjs.NewVM(); err == nil {
		defer r.vm.Close() // after the outcome has been sent, since it takes a while
		err = r.interruptibly(func() error { return r.loop(start) })
	}
	ending := r.ending
	if err != nil {
		ending = &wire.Ending{How: wire.Threw, Error: err.Error()}
		if thrown, ok := errors.AsType[*quickjs.Error](err); ok {
			ending.Stack = thrown.Stack
		}
	}
	if r.vm == nil || ending.How == wire.Threw && outOfMemory(ending.Error) {
		ending.Error = fmt.Sprintf("out of memory: an attempt may use %d MiB", runMemory>>20)
		if r.vm == nil || lacksMemory() {
			ending.How = wire.OutOfMemory
			ending.Error = fmt.Sprintf("the function's attempts together used the %d MiB of their process", processMemory>>20)
		}
	}
	r.output.flush()
	r.send(wire.Message{Kind: wire.End, Text: wire.Encode(*ending)})
}

// outOfMemory knows the engine's error, and the null that it throws when it has no memory even for that.
func outOfMemory(message string) bool {
	return message == "null" || strings.HasPrefix(message, "InternalError: out of memory")
}

// interruptibly interrupts the engine from when the run is stopped until work returns. Once is not enough, since each entry clears that.
func (r *run) interruptibly(work func() error) error {
	var interrupter sync.WaitGroup
	done := make(chan struct{})
	defer interrupter.Wait()
	defer close(done)
	interrupter.Go(func() {
		select {
		case <-done:
			return
		case <-r.stopped:
		}
		for again := time.Tick(5 * time.Millisecond); ; {
			r.vm.Interrupt()
			select {
			case <-done:
				return
			case <-again:
			}
		}
	})
	return work()
}

var errStopped = errors.New("stopped")

// loop feeds js/core.js its events: the start, and then each answer and each timer.
func (r *run) loop(start string) error {
	r.vm.SetMemoryLimit(runMemory)
	r.vm.SetMaxStackSize(maxDepth)
	if err := r.vm.RegisterHostFunc("host", r.host); err != nil {
		return err
	}
	turn, err := r.child.parts["core"].evaluate(r.vm)
	if err != nil {
		return err
	}
	defer turn.Free()
	module, err := r.code.evaluate(r.vm)
	if err != nil {
		return err
	}
	defer module.Free()

	for err = r.dispatch(turn, "start", module, start); err == nil && r.ending == nil; {
		var due <-chan time.Time
		wait, waitErr := turn.Call(quickjs.UndefinedValue, "wait")
		if waitErr != nil {
			return waitErr
		} else if milliseconds, set := wait.(int); set {
			due = time.After(time.Duration(milliseconds) * time.Millisecond)
		} else if r.open == 0 {
			return errors.New("the function awaits a promise that nothing is left to settle")
		}
		select {
		case <-r.stopped:
			return errStopped
		case <-r.output.flushAt:
			r.output.flush()
		case <-due:
			err = r.dispatch(turn, "timer")
		case answer := <-r.answers:
			r.open--
			err = r.dispatch(turn, "answer", int(answer.Call), answer.Kind == wire.Answer, string(answer.Text), string(answer.Body))
		}
	}
	return err
}

// dispatch calls into the engine, and then runs all the promises' reactions that follow.
func (r *run) dispatch(turn quickjs.Value, args ...any) error {
	const mostJobs = 1 << 20 // at which the engine pauses, with an error
	_, err := turn.Call(quickjs.UndefinedValue, args...)
	for more := err == nil; more; {
		var jobs int
		jobs, err = r.vm.ExecutePendingJobs()
		more = jobs == mostJobs
		select {
		case <-r.stopped:
			return errStopped
		default:
		}
	}
	return err
}
