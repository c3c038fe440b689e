package compat

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
)

// command returns a released program with none of the developer's settings.
func (c cluster) command(program, databaseURL string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(c.programs, program), args...)
	command.Env = append(slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(DUETIME_|OTEL_)`).MatchString),
		"DATABASE_URL="+databaseURL, "DUETIME_DATA_DIR="+c.whole.TempDir(), "DUETIME_TOKEN="+adminToken, "DUETIME_ENCRYPTION_KEY="+encryptionKey)
	return command
}

// runReleased runs the released duetime to its end.
func (c cluster) runReleased(databaseURL string, args ...string) {
	c.t.Helper()
	if text, err := c.command("duetime", databaseURL, args...).CombinedOutput(); err != nil {
		c.t.Fatalf("the released duetime %q: %v\n%s", args, err, text)
	}
}

// workCurrentQueueOnce has the release run what is due in the queue that no node works before the upgrade.
func (c cluster) workCurrentQueueOnce() {
	c.runReleased(c.tablesURL, "serve", "--no-migrate", "--once", "--lease=2m", "--queues="+currentQueue)
}

// startReleased starts a released node. A long lease keeps a busy machine from moving its tasks.
func (c cluster) startReleased(lease string, queues ...string) node {
	server := c.command("duetime", c.tablesURL, "serve", "--no-migrate", "--listen=127.0.0.1:0", "--lease="+lease, "--grace=1s", "--queues="+strings.Join(queues, ","))
	ready, stop := c.start(server, `is ready.* url=(\S+)`, func() error { return server.Process.Signal(syscall.SIGTERM) })
	return newNode(c.t, ready[1], queues[0], stop)
}

func (c cluster) startCurrent(queues ...string) node {
	server, err := app.Start(c.whole.Context(), app.Config{
		Database: app.Database{DatabaseURL: c.tablesURL, DataDir: c.whole.TempDir()}, NoMigrate: true,
		Listen: "127.0.0.1:0", Lease: 2 * time.Minute, Grace: time.Second, Queues: queues, Token: adminToken, EncryptionKey: []string{encryptionKey},
		XXLJobToken: xxlJobToken, Logger: slog.New(slog.NewTextHandler(newLog(c.whole, "the current node"), nil)),
	})
	ok(c.t, err)
	stop := sync.OnceFunc(func() { ok(c.whole, server.Stop()) })
	c.whole.Cleanup(stop)
	return newNode(c.t, server.URL(), queues[0], stop)
}

// start starts a program, and waits for its log to match ready. The function
// that it returns calls askToStop, and requires a clean exit.
func (c cluster) start(command *exec.Cmd, ready string, askToStop func() error) (match []string, stop func()) {
	c.t.Helper()
	name := "the released " + filepath.Base(command.Path)
	log := newLog(c.whole, name)
	command.Stderr = log
	ok(c.t, command.Start())
	var exit error
	exited := make(chan struct{})
	go func() { exit = command.Wait(); close(exited) }()
	stop = sync.OnceFunc(func() {
		_ = askToStop() // If it has gone already, its exit says why.
		defer time.AfterFunc(patience, func() { _ = command.Process.Kill() }).Stop()
		if <-exited; exit != nil {
			c.whole.Errorf("%s ended with %v", name, exit)
		}
	})
	c.whole.Cleanup(stop)

	pattern := regexp.MustCompile(ready)
	await(c.t, func() string {
		select {
		case <-exited:
			c.t.Fatalf("%s did not start:\n%s", name, readLog(c.t, log))
		default:
		}
		if match = pattern.FindStringSubmatch(readLog(c.t, log)); match == nil {
			return name + " to be ready"
		}
		return ""
	})
	return match, stop
}

// misfit matches the errors of a statement that does not fit the schema or the
// role: an unknown or ambiguous name, a missing right, a changed result type.
var misfit = regexp.MustCompile(`.*SQLSTATE (42...|0A000).*`)

// newLog returns a file for a node's log. A duty that keeps failing stops no
// task, and shows only there, so the test fails if the log ends up with a misfit.
func newLog(t *testing.T, name string) *os.File {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	ok(t, err)
	t.Cleanup(func() {
		text := readLog(t, log)
		if line := misfit.FindString(text); line != "" {
			t.Errorf("%s logged: %s", name, line)
		}
		if t.Failed() {
			t.Logf("the log of %s:\n%.5000s", name, text)
		}
		ok(t, log.Close())
	})
	return log
}

func readLog(t *testing.T, log *os.File) string {
	text, err := os.ReadFile(log.Name())
	ok(t, err)
	return string(text)
}
