package check

import (
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
)

// RequireAll reports whether DUETIME_TEST_REQUIRE_ALL forbids leaving anything out.
func RequireAll() bool { return os.Getenv("DUETIME_TEST_REQUIRE_ALL") != "" }

// Installed skips the test if err, from a search for something that it needs, is not nil.
// Under [RequireAll] it fails the test instead.
func Installed(t testing.TB, what string, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if RequireAll() {
		t.Fatalf("%s is required: %v", what, err)
	}
	t.Skipf("%s is not installed: %v", what, err)
}

// Program returns the path of the first of the named programs that exists. With none, it acts as [Installed] does.
func Program(t testing.TB, names ...string) (path string) {
	t.Helper()
	var err error
	for _, name := range names {
		if path, err = exec.LookPath(name); err == nil {
			break
		}
	}
	Installed(t, names[0], err)
	return path
}

// Output runs a command that must succeed, and returns all that it prints.
func Output(t T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	True(t, err == nil, "%s: %v\n%s", command, err, output)
	return string(output)
}

// ReadFile returns the text of a file, whose path is joined from its parts.
func ReadFile(t T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	OK(t, err)
	return string(text)
}

// WriteFile writes a file, and makes its folder if need be.
func WriteFile(t T, path, text string) {
	t.Helper()
	OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
	OK(t, os.WriteFile(path, []byte(text), 0o600))
}

// A Reply is an HTTP response whose body has been read.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Send requires an answer to a request, of any status. It follows no redirect.
func Send(t T, transport http.RoundTripper, request *http.Request) Reply {
	t.Helper()
	client := http.Client{
		Transport: transport, Timeout: Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	OK(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	OK(t, err)
	return Reply{response.StatusCode, response.Header, string(body)}
}

// FreeAddress returns a loopback host:port on which nothing listens. The port is below those
// that the kernel hands out, so that no other test's connection takes it before it is used.
func FreeAddress(t T) (address string) {
	t.Helper()
	Eventually(t, "a port is free", func() bool {
		address = "127.0.0.1:" + strconv.Itoa(10_000+rand.IntN(20_000)) //nolint:gosec // It is no secret.
		listener, err := net.Listen("tcp", address)
		return err == nil && listener.Close() == nil
	})
	return address
}

// RunParallel is for the TestMain of a package whose tests mostly wait. It runs
// them, and lets at least n run at once unless -parallel says otherwise.
func RunParallel(m *testing.M, n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run() // It parses the command line, which overrides the above.
}
