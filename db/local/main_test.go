package local

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/testing/check"
)

const (
	ownerVariable = "DUETIME_TEST_OWN_FOLDER"
	temporary     = "temporary"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(ownerVariable); dir != "" {
		if err := runOwner(dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// runOwner stands in for duetime: it holds a server until its input ends.
func runOwner(dir string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	signal.Ignore(syscall.SIGHUP, syscall.SIGQUIT) // as a script's "nohup … &" does; children inherit it
	begin := func() (*Server, error) { return Start(context.Background(), Config{Dir: dir}) }
	if dir == temporary {
		begin = func() (*Server, error) { return StartTemp(context.Background()) }
	}
	s, err := begin()
	if err != nil {
		return err
	}
	fmt.Printf("%s %s\n", s.URL(), s.DataDir())
	_, _ = io.Copy(io.Discard, os.Stdin)
	return s.Stop()
}

// An owner is another process that has started a server.
type owner struct {
	*exec.Cmd
	url, dataDir string
}

func startOwner(t *testing.T, dir string) owner {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), ownerVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = os.Stderr
	stdin := check.Must(cmd.StdinPipe())
	stdout := check.Must(cmd.StdoutPipe())
	check.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	line := check.Must(bufio.NewReader(stdout).ReadString('\n'))
	url, dataDir, _ := strings.Cut(strings.TrimSpace(line), " ")
	return owner{cmd, url, dataDir}
}

func startIn(t *testing.T, dir string, settings ...string) *Server {
	t.Helper()
	s := check.Must(Start(t.Context(), Config{Dir: dir, Settings: settings}))
	t.Cleanup(func() { _ = s.Stop() })
	return s
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn := check.Must(pgx.Connect(t.Context(), url))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func wantAnswer(t *testing.T, url, query, want string) {
	t.Helper()
	var got string
	check.OK(t, connect(t, url).QueryRow(t.Context(), query).Scan(&got))
	check.Equal(t, query, got, want)
}

func writeNote(t *testing.T, url string) {
	check.Must(connect(t, url).Exec(t.Context(), "CREATE TABLE note AS SELECT '订单' AS body"))
}

func wantNote(t *testing.T, url string) {
	t.Helper()
	wantAnswer(t, url, "TABLE note", "订单")
}
