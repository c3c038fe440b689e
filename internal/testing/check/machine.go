package check

import (
	"flag"
	"net"
	"os"
	"os/exec"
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

// FreeAddress returns a loopback host:port on which nothing listens.
func FreeAddress(t T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	OK(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// RunParallel is for the TestMain of a package whose tests mostly wait. It runs
// them, and lets at least n run at once unless -parallel says otherwise.
func RunParallel(m *testing.M, n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run() // It parses the command line, which overrides the above.
}
