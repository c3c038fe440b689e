package docs

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/testing/jvm"
)

// bin is the folder into which duetime is built, once.
var bin string

func TestMain(m *testing.M) {
	bin = check.Must(os.MkdirTemp("", "duetime-docs-"))
	defer os.RemoveAll(bin)
	_ = os.Setenv("JAVA_TOOL_OPTIONS", jvm.QuickStart) // The name is valid.
	_ = os.Setenv("GOGC", "400")                       // for the compiler, and the short runs of duetime
	check.RunParallel(m, 4)
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, "../cmd/duetime").CombinedOutput()
})

// pathWithProgram returns a setting of PATH that finds duetime.
func pathWithProgram(t *testing.T) string {
	output, err := build()
	check.True(t, err == nil, "go build: %v\n%s", err, output)
	return "PATH=" + bin + ":" + os.Getenv("PATH")
}

// start runs a command in a process group of its own, which ends with ctx. Its output goes to a
// file, since a pipe would stay open for as long as anything that it left in the background.
func start(ctx context.Context, t *testing.T, dir string, env []string, command ...string) (process *exec.Cmd, output func() string) {
	t.Helper()
	log := check.Must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer log.Close()
	process = exec.CommandContext(ctx, check.Program(t, command[0]), command[1:]...)
	process.Dir, process.Env, process.Stdout, process.Stderr = dir, append(os.Environ(), env...), log, log
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGTERM) }
	check.OK(t, process.Start())
	return process, func() string { return check.ReadFile(t, log.Name()) }
}

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*check.Timeout) // It may compile from an empty cache.
	defer cancel()
	process, output := start(ctx, t, dir, env, command...)
	if err := process.Wait(); err != nil {
		_ = process.Cancel() // for what it has left in the background
		t.Fatalf("%s: %v\n%s", command[0], err, output())
	}
	return output()
}

// bash runs a script, which stops at the first command that fails.
func bash(t *testing.T, dir string, env []string, script string) string {
	t.Helper()
	return run(t, dir, env, "bash", "-exo", "pipefail", "-c", script)
}

// background runs a script until the test ends, and returns a way to read its output so far.
func background(t *testing.T, dir string, env []string, script string) (output func() string) {
	process, output := start(t.Context(), t, dir, env, "bash", "-ec", script)
	t.Cleanup(func() {
		_ = process.Wait() // It has been told to stop.
		if t.Failed() {
			t.Logf("in the background:\n%s", output())
		}
	})
	return output
}

// awaitListener returns once a server answers at url with anything but a 503.
func awaitListener(t *testing.T, url string) {
	t.Helper()
	check.Eventually(t, url, func() bool {
		reply, err := http.Get(url)
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		return reply.StatusCode != http.StatusServiceUnavailable
	})
}
