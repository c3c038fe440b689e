package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// asProgram makes the test binary the program itself.
const asProgram = "DUETIME_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	check.RunParallel(m, 4)
}

// A shell runs the program with its own data folder, and none of the developer's settings.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T) shell {
	t.Parallel()
	env := slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(DUETIME_|DATABASE_URL=|OTEL_)`).MatchString)
	env = append(env, "GOGC=400") // Most commands then end before their first collection.
	dir := t.TempDir()
	return shell{t, dir, append(env, asProgram+"=1", "DUETIME_DATA_DIR="+filepath.Join(dir, "my data"), "DUETIME_LISTEN=127.0.0.1:0")}
}

// served returns a shell beside a running server.
func served(t *testing.T) shell {
	sh, _ := newShell(t).withDatabase().serve()
	return sh
}

func (sh shell) with(env ...string) shell {
	sh.env = slices.Concat(sh.env, env)
	return sh
}

func (sh shell) withDatabase() shell {
	return sh.with("DATABASE_URL=" + jobstest.Database(sh.t).Config().ConnString())
}

func (sh shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 5*check.Timeout)
	sh.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, check.Must(os.Executable()), args...)
	command.Dir, command.Env = sh.dir, sh.env
	return command
}

// serve starts a server. The shell that it returns knows no more than that server's DUETIME_LISTEN.
func (sh shell) serve(args ...string) (beside shell, end func(os.Signal)) {
	sh.t.Helper()
	log := check.Must(os.CreateTemp(sh.dir, "log"))
	defer log.Close()
	server := sh.with("DUETIME_LISTEN=127.0.0.1:0").command(append([]string{"serve", "--grace=200ms", "--lease=2m"}, args...)...)
	server.Stderr = log
	check.OK(sh.t, server.Start())
	end = func(signal os.Signal) { _, _ = server.Process.Signal(signal), server.Wait() }
	sh.t.Cleanup(func() { end(syscall.SIGTERM) })

	ready := regexp.MustCompile(`is ready.* url=http://(\S+)`)
	var text string
	check.Poll(check.Timeout, func() bool {
		text = sh.read(filepath.Base(log.Name()))
		return ready.MatchString(text) || strings.Contains("\n"+text, "\nduetime: ")
	})
	match := ready.FindStringSubmatch(text)
	check.True(sh.t, match != nil, "the server did not start:\n%s", text)
	return sh.with("DUETIME_LISTEN=" + match[1]), end
}

func (sh shell) read(name string) string { return check.ReadFile(sh.t, sh.dir, name) }

func (sh shell) write(name, text string) { check.WriteFile(sh.t, filepath.Join(sh.dir, name), text) }

type output struct {
	t              *testing.T
	stdout, stderr string
}

// exits runs the program, and requires an exit code.
func (sh shell) exits(code int, args ...string) output {
	sh.t.Helper()
	var stdout, stderr bytes.Buffer
	command := sh.command(args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	check.True(sh.t, command.ProcessState.ExitCode() == code, "duetime %q: %v, want exit code %d\n%s%s", args, err, code, &stdout, &stderr)
	return output{sh.t, stdout.String(), stderr.String()}
}

func (sh shell) run(args ...string) output {
	sh.t.Helper()
	return sh.exits(0, args...)
}

// says requires each text, with any run of spaces taken as one.
func (o output) says(texts ...string) output {
	o.t.Helper()
	check.Contains(o.t, "the output", regexp.MustCompile(` +`).ReplaceAllString(o.stdout+o.stderr, " "), texts...)
	return o
}

func (o output) hides(texts ...string) output {
	o.t.Helper()
	check.Omits(o.t, "the output", o.stdout+o.stderr, texts...)
	return o
}

func (o output) field(name string) string {
	return cell(decoded[map[string]json.RawMessage](o.stdout)[name])
}

// receive returns a callback URL, and a function that waits for the next body sent to it.
func receive(t *testing.T) (url string, next func() string) {
	bodies := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string { return check.Receive(t, "a callback", bodies) }
}
