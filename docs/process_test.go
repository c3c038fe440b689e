package docs

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// patience is how long a test waits for what must happen. It measures nothing.
const patience = 5 * time.Minute

func lack(t *testing.T, what string, cause error) {
	t.Helper()
	if os.Getenv("DUETIME_TEST_REQUIRE_ALL") != "" {
		t.Fatalf("%s: %v", what, cause)
	}
	t.Skipf("%s is not installed", what)
}

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		lack(t, name, err)
	}
}

// buildProgram returns a folder that holds duetime.
func buildProgram(t *testing.T) string {
	bin := t.TempDir()
	run(t, "..", nil, "go", "build", "-o", bin, "./cmd/duetime")
	return bin
}

// start runs a command in a process group of its own, which ends with ctx. Its output goes to a
// file, since a pipe would stay open for as long as anything that it left in the background.
func start(ctx context.Context, t *testing.T, dir string, env []string, command ...string) (process *exec.Cmd, output func() string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	ok(t, err)
	defer log.Close()
	process = exec.CommandContext(ctx, command[0], command[1:]...)
	process.Dir, process.Env, process.Stdout, process.Stderr = dir, append(os.Environ(), env...), log, log
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGTERM) }
	ok(t, process.Start())
	return process, func() string {
		text, err := os.ReadFile(log.Name())
		ok(t, err)
		return string(text)
	}
}

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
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

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func waitFor(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitListener returns once a server answers at url with anything but a 503.
func awaitListener(t *testing.T, url string) {
	t.Helper()
	waitFor(t, url, func() bool {
		reply, err := http.Get(url)
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		return reply.StatusCode != http.StatusServiceUnavailable
	})
}
