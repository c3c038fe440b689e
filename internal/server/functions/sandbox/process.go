package sandbox

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/duetime/duetime/internal/server/functions/sandbox/internal/wire"
)

const (
	// niceness has the kernel prefer the node and the database to code that spins.
	niceness = 10
	// writeTimeout is how long a child may leave its input unread before it is killed.
	writeTimeout = 20 * time.Second
)

// A process is a child, as its node sees it.
type process struct {
	command *exec.Cmd
	input   *os.File
	lastRun atomic.Uint32
	inboxes sync.Map // run → inbox

	writing sync.Mutex
	loaded  *Program // the last that was sent

	ended chan struct{}
	cause string // valid once ended is closed
}

// An inbox takes a run's messages until its reader has left.
type inbox struct {
	messages chan wire.Message
	left     chan struct{}
}

// startProcess adds the goroutine that waits for the child to exits.
func startProcess(exits *sync.WaitGroup) (_ *process, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start a process for the function: %w", err)
		}
	}()
	path, err := ownProgram()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	stderr := new(firstBytes)
	command := &exec.Cmd{
		Path: path, Args: []string{wire.ChildName}, Env: []string{}, Dir: "/", Stdin: theirs, Stderr: stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // Only as a group can all of its threads be given a niceness.
	}
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	_ = syscall.Setpriority(syscall.PRIO_PGRP, command.Process.Pid, niceness) // It fails if the node is nicer already.

	p := &process{command: command, input: ours, ended: make(chan struct{})}
	exits.Go(func() {
		p.deliver(output)
		p.kill()
		exit := command.Wait()
		_ = ours.Close()
		line, _, _ := strings.Cut(string(*stderr), "\n")
		p.cause = cmp.Or(line, fmt.Sprint(exit))
		close(p.ended)
	})
	return p, nil
}

// deliver returns when the child has ended, or has said something that is no message.
func (p *process) deliver(output io.Reader) {
	for output := bufio.NewReader(output); ; {
		message, err := wire.Read(output)
		if err != nil {
			return
		}
		if to, open := p.inboxes.Load(message.Run); open {
			select {
			case to.(inbox).messages <- message:
			case <-to.(inbox).left:
			}
		}
	}
}

// open returns a new run's id and messages. The caller must leave.
func (p *process) open() (run uint32, messages <-chan wire.Message, leave func()) {
	run, in := p.lastRun.Add(1), inbox{make(chan wire.Message, 4), make(chan struct{})}
	p.inboxes.Store(run, in)
	return run, in.messages, func() {
		p.inboxes.Delete(run)
		close(in.left)
	}
}

// send writes a message, after a program if that is not nil and the child has another. A failure ends the child.
func (p *process) send(m wire.Message, program *Program) {
	p.writing.Lock()
	defer p.writing.Unlock()
	var text []byte
	if program != nil && program != p.loaded {
		text, p.loaded = wire.Message{Kind: wire.Load, Body: []byte(program.Code)}.Append(nil), program
	}
	_ = p.input.SetWriteDeadline(time.Now().Add(writeTimeout)) // It fails only as the write then does.
	if _, err := p.input.Write(m.Append(text)); err != nil {
		p.kill()
	}
}

func (p *process) kill() { _ = p.command.Process.Kill() } // It may have ended.

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (f *firstBytes) Write(text []byte) (int, error) {
	*f = append(*f, text[:min(len(text), 200-len(*f))]...)
	return len(text), nil
}
