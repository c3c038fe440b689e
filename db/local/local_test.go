package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/testing/check"
)

func TestDataAndAddressOutliveARestartInAnAwkwardPath(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "Ann's 数据 folder", strings.Repeat("long", 50))
	first := startIn(t, dir)
	writeNote(t, first.URL())
	check.OK(t, first.Stop())
	check.OK(t, first.Stop())

	second := startIn(t, dir, "work_mem=7MB")
	check.Equal(t, "the URL", second.URL(), first.URL())
	wantNote(t, second.URL())
	wantAnswer(t, second.URL(), "SHOW work_mem", "7MB")
	wantAnswer(t, second.URL(), "SHOW server_encoding", "UTF8")
	wantAnswer(t, second.URL(), "SHOW fsync", "on")
	check.OK(t, second.Stop())

	squatter := check.Must(net.Listen("tcp", first.Addr()))
	defer squatter.Close()
	wantNote(t, startIn(t, dir).URL())
}

func TestOtherLocalUsersAreShutOut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check.OK(t, os.Chmod(dir, 0o700))
	s := startIn(t, dir, "listen_addresses=127.0.0.2")
	wantAnswer(t, s.URL(), "SHOW listen_addresses", "127.0.0.1")
	wantAnswer(t, s.URL(), "SHOW unix_socket_directories", "")

	u := check.Must(url.Parse(s.URL()))
	u.User = url.UserPassword(superuser, "wrong")
	_, err := pgx.Connect(t.Context(), u.String())
	check.ErrorContains(t, err, "password authentication failed")

	paths := check.Must(filepath.Glob(filepath.Join(dir, "*")))
	for _, path := range append(paths, dir, filepath.Join(s.DataDir(), passwordFile)) {
		info := check.Must(os.Stat(path))
		check.Equal(t, "others' rights to "+path, info.Mode().Perm()&0o077, 0)
	}
}

func TestTheServerEndsWithItsOwnerAndNotBefore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	o := startOwner(t, dir)

	_, err := Start(t.Context(), Config{Dir: dir})
	check.ErrorContains(t, err, "in use", fmt.Sprintf("process %d:", o.Process.Pid))

	check.OK(t, syscall.Kill(-o.Process.Pid, syscall.SIGINT)) // as Ctrl-C does
	writeNote(t, o.url)

	check.OK(t, o.Process.Kill())
	check.Eventually(t, "PostgreSQL has shut down", func() bool { return readPIDFile(o.dataDir).pid == 0 })
	wantNote(t, startIn(t, dir).URL())
}

func TestAServerThatLostItsSupervisorIsReplaced(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startIn(t, dir)
	check.OK(t, first.Stop())

	// The same server with nothing watching it, as after a kill of both duetime
	// and the supervisor.
	c := first.cluster
	data := check.Must(c.claim(t.Context(), c.dataDir()))
	path := check.Must(c.account.pathTo(t.Context(), data))
	orphan := c.command(t.Context(), data, filepath.Join(c.binDir, "postgres"),
		"-D", path, "-h", "127.0.0.1", "-p", strconv.Itoa(first.port), "-c", "unix_socket_directories=")
	check.OK(t, orphan.Start())
	check.OK(t, data.Close())
	check.Eventually(t, "the orphan is ready", func() bool { return readPIDFile(c.dataDir()).ready })
	writeNote(t, first.URL())

	second := startIn(t, dir)
	check.OK(t, orphan.Wait())
	wantNote(t, second.URL())
}

func TestACrashedServerIsReportedAndStartsAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startIn(t, dir)
	writeNote(t, first.URL())
	check.OK(t, syscall.Kill(readPIDFile(first.DataDir()).pid, syscall.SIGKILL))
	<-first.Done()
	check.ErrorContains(t, first.Stop(), "PostgreSQL ended")

	second := startIn(t, dir)
	wantNote(t, second.URL())
	check.Equal(t, "the address", second.Addr(), first.Addr())
}

func TestACrashFreesTheFolderThoughItsOwnerIgnoresSignals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check.OK(t, syscall.Kill(readPIDFile(startOwner(t, dir).dataDir).pid, syscall.SIGKILL))
	check.Eventually(t, "another server starts there", func() bool {
		s, err := Start(t.Context(), Config{Dir: dir})
		return err == nil && s.Stop() == nil
	})
}

func TestAFailedStartDoesNotWedgeTheFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// What an initdb that was killed half way leaves.
	half := filepath.Join(dir, "postgres.init", "data")
	check.OK(t, os.MkdirAll(half, 0o700))
	check.OK(t, os.WriteFile(filepath.Join(half, "PG_VERSION"), nil, 0o600))

	_, err := Start(t.Context(), Config{Dir: dir, Settings: []string{"no_such_setting=1"}})
	check.ErrorContains(t, err, "no_such_setting")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Start(cancelled, Config{Dir: dir})
	check.ErrorIs(t, err, context.Canceled)
	wantAnswer(t, startIn(t, dir).URL(), "SELECT current_user", superuser)
}

func TestDataOfAnUnknownVersionIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, content, want string }{
		{"PG_VERSION", "99\n", "install PostgreSQL 99"},
		{"PG_VERSION", "9.6\n", "pg_upgrade"},
		{"PG_VERSION", "", "restore that file"},
		{"PG_VERSION", "\x00\xff", "restore that file"},
		{"PG_VERSION/unreadable", "", "restore that file"},
		{"base/1", "rows", "restore that file"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "postgres", c.file)
		check.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check.OK(t, os.WriteFile(path, []byte(c.content), 0o600))
		before := listing(t, dir)

		_, err := Start(t.Context(), Config{Dir: dir})
		check.ErrorContains(t, err, c.want, "nothing was changed")
		check.Equal(t, "the folder with "+c.file, listing(t, dir), before)
	}
}

func listing(t *testing.T, dir string) string {
	t.Helper()
	var b strings.Builder
	check.OK(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&b, path, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return b.String()
}

func TestATemporaryFolderGoesAtStop(t *testing.T) {
	t.Parallel()
	s := check.Must(StartTemp(t.Context()))
	wantAnswer(t, s.URL(), "SHOW fsync", "off")
	check.OK(t, s.Stop())
	_, err := os.Stat(filepath.Dir(s.DataDir()))
	check.ErrorIs(t, err, fs.ErrNotExist)
}

func TestATemporaryServerGoesWhenItsOwnerIsKilled(t *testing.T) {
	t.Parallel()
	o := startOwner(t, temporary)
	postmaster := readPIDFile(o.dataDir).pid
	check.OK(t, syscall.Kill(-o.Process.Pid, syscall.SIGKILL))
	check.Eventually(t, "the folder is removed", func() bool {
		_, err := os.Stat(filepath.Dir(o.dataDir))
		return errors.Is(err, fs.ErrNotExist)
	})
	check.ErrorIs(t, syscall.Kill(postmaster, 0), syscall.ESRCH)
}
