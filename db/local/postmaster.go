package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// supervise is the shell script that stands between us and PostgreSQL. Its input
// is a pipe that only we write to, so the input ends when we close it or die, and
// the script then asks for a fast shutdown. It asks repeatedly because a
// background command ignores SIGINT until it has set up its own handlers.
// The asker is ended with SIGKILL, since under nohup SIGHUP would not end it.
const supervise = `
exec 9<&0 </dev/null
"$@" 9<&- &
server=$!
trap '' TERM
(read -r _ <&9; while kill -INT $server; do sleep 1; done) 3<&- 4<&- 2>/dev/null &
wait $server
status=$?
kill -KILL $! 2>/dev/null
trap '' HUP
kill -HUP 0
wait 2>/dev/null
exit $status
`

// A postmaster is PostgreSQL's main process, under its supervisor.
type postmaster struct {
	stdin    io.Closer   // the supervisor's; closing it stops the server
	expected atomic.Bool // whether an exit is expected by the caller
	done     chan struct{}
	err      error // set before done is closed
}

// launch runs the server and waits until it is ready. It closes lock when the
// server exits.
func (c *cluster) launch(ctx context.Context, data *os.File, port int, settings []string, lock io.Closer) (*postmaster, error) {
	path, err := c.account.pathTo(ctx, data)
	if err != nil {
		return nil, err
	}
	// A crash leaves the pid file behind, and PostgreSQL refuses to start if the pid has
	// been reused. One that names our port, now free, is of a dead server.
	if readPIDFile(c.dataDir()).port == port {
		if err := os.Remove(filepath.Join(c.dataDir(), pidFileName)); err != nil {
			return nil, err
		}
	}
	log, err := c.newLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()

	args := []string{"-c", supervise, "duetime-postgres", filepath.Join(c.binDir, "postgres"), "-D", path}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	// Last, so that they win. With no Unix socket, the path's length is no concern.
	args = append(args, "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-c", "unix_socket_directories=")

	cmd := c.command(context.WithoutCancel(ctx), data, "/bin/sh", args...)
	cmd.Stdout, cmd.Stderr = log, log
	p := &postmaster{done: make(chan struct{})}
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.expected.Store(true)
	go func() {
		defer close(p.done)
		defer lock.Close()
		if err := cmd.Wait(); err != nil {
			p.err = fmt.Errorf("PostgreSQL ended with %w; %s ends:\n%s", err, c.logPath(), c.logTail())
		}
		if !p.expected.Load() {
			c.logger.Error("the private PostgreSQL has stopped; restart duetime", "log", c.logPath())
		}
	}()

	if err := p.awaitReady(ctx, c.dataDir(), port); err != nil {
		return nil, err
	}
	p.expected.Store(false)
	return p, nil
}

// awaitReady watches the pid file, as pg_ctl does. There is no time limit, since
// recovery takes as long as it must. After an error, the server is not running.
func (p *postmaster) awaitReady(ctx context.Context, dataDir string, port int) error {
	for {
		if f := readPIDFile(dataDir); f.ready && f.port == port {
			return nil
		}
		select {
		case <-p.done:
			if p.err == nil {
				return errors.New("PostgreSQL was shut down while it started")
			}
			return p.err
		case <-ctx.Done():
			_ = p.stop() // how a half-started server ends is of no interest
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

func (p *postmaster) stop() error {
	p.expected.Store(true)
	_ = p.stdin.Close() // closed already if the server has exited
	<-p.done
	return p.err
}

// newLog starts an empty log, and keeps that of the previous start.
func (c *cluster) newLog() (*os.File, error) {
	if err := os.Rename(c.logPath(), c.logPath()+".1"); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(c.logPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
}

// logTail returns the log's last lines on why the server ended. Other lines are
// left out, as they may quote users' data.
func (c *cluster) logTail() string {
	text, err := os.ReadFile(c.logPath())
	if err != nil {
		return err.Error()
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		if causePattern.MatchString(line) {
			lines = append(lines, line)
		}
	}
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-5):], ""))
}

var causePattern = regexp.MustCompile(`^(postgres|duetime-postgres): |\b(LOG|FATAL|PANIC|HINT):  `)

const pidFileName = "postmaster.pid"

// pidFile is what we use of postmaster.pid, whose lines are listed in
// PostgreSQL's pidfile.h. The fields of lines not yet written are zero.
type pidFile struct {
	pid, port int
	ready     bool
}

func readPIDFile(dataDir string) pidFile {
	text, _ := os.ReadFile(filepath.Join(dataDir, pidFileName))
	var lines [8]string
	copy(lines[:], strings.Split(string(text), "\n"))
	pid, _ := strconv.Atoi(lines[0])
	port, _ := strconv.Atoi(lines[3])
	return pidFile{pid: pid, port: port, ready: strings.TrimSpace(lines[7]) == "ready"}
}
