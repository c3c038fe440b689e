package local

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ulikunitz/xz"

	"github.com/duetime/duetime/internal/testing/check"
)

var quiet = slog.New(slog.DiscardHandler)

func TestTheVersionOfExistingDataIsPreferred(t *testing.T) {
	var dirs []string
	for _, version := range []string{"13.4", "17beta1", "14.2 (Homebrew)"} {
		dir := t.TempDir()
		for _, name := range []string{"initdb", "postgres"} {
			check.OK(t,
				os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "#!/bin/sh\necho 'postgres (PostgreSQL) %s'\n", version), 0o700))
		}
		dirs = append(dirs, dir)
	}
	from := sources{installed: func(context.Context) []string { return dirs }}

	for major, want := range map[int]string{anyMajor: dirs[1], 14: dirs[2], 17: dirs[1]} {
		if got, err := from.find(t.Context(), account{}, major, quiet); got != want {
			t.Errorf("for version %d: %q, %v; want %q", major, got, err, want)
		}
	}
	_, err := from.find(t.Context(), account{}, 13, quiet)
	check.ErrorContains(t, err, "PostgreSQL 13", "[14 17]")
}

func TestPostgreSQLIsDownloadedOnceWhenNoneIsInstalled(t *testing.T) {
	jar := archiveOfInstalled(t)
	var downloads atomic.Int32
	from := bareMachine(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".sha256") {
			fmt.Fprintf(w, "%x", sha256.Sum256(jar))
			return
		}
		downloads.Add(1)
		_, _ = w.Write(jar)
	})

	cfg := Config{Dir: t.TempDir()}
	for _, use := range []func(*testing.T, string){writeNote, wantNote} {
		s := check.Must(start(t.Context(), cfg, from, nil))
		t.Cleanup(func() { _ = s.Stop() })
		if !strings.HasPrefix(s.BinDir(), from.cacheDir) {
			t.Errorf("runs from %s", s.BinDir())
		}
		use(t, s.URL())
		check.OK(t, s.Stop())
	}
	check.Equal(t, "downloads", downloads.Load(), 1)
}

func TestAFailedDownloadSaysHowToInstallAndKeepsNothing(t *testing.T) {
	for cause, handler := range map[string]http.HandlerFunc{
		"no version found": http.NotFound,
		"checksums":        func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "cut short") },
	} {
		from := bareMachine(t, handler)
		_, err := start(t.Context(), Config{Dir: t.TempDir()}, from, nil)
		check.ErrorContains(t, err, cause, "apt-get install postgresql", "brew install", "DATABASE_URL")
		if kept, _ := os.ReadDir(from.cacheDir); len(kept) > 0 {
			t.Errorf("the cache holds %v", kept)
		}
	}
}

// bareMachine has no PostgreSQL, and downloads from handler.
func bareMachine(t *testing.T, handler http.HandlerFunc) sources {
	t.Helper()
	repository := httptest.NewServer(handler)
	t.Cleanup(repository.Close)
	// Not t.TempDir, which PostgreSQL's account cannot enter when we are root.
	cache := check.Must(os.MkdirTemp("/tmp", "duetime-cache-"))
	t.Cleanup(func() { check.OK(t, os.RemoveAll(cache)) })
	check.OK(t, os.Chmod(cache, 0o755))
	t.Setenv("TMPDIR", cache) // the library leaves a log there
	return sources{
		installed:  func(context.Context) []string { return nil },
		cacheDir:   filepath.Join(cache, "duetime"),
		repository: repository.URL,
	}
}

// archiveOfInstalled is shaped like a published build, a .txz in a .jar. Its
// programs hand over to this machine's own.
func archiveOfInstalled(t *testing.T) []byte {
	t.Helper()
	c := check.Must(inspect(t.Context(), Config{Dir: t.TempDir(), Logger: quiet}, systemSources()))

	var jar bytes.Buffer
	zipped := zip.NewWriter(&jar)
	entry := check.Must(zipped.Create("postgres.txz"))
	compressed := check.Must(xz.NewWriter(entry))
	files := tar.NewWriter(compressed)
	for _, name := range []string{"initdb", "pg_ctl", "postgres"} {
		script := fmt.Appendf(nil, "#!/bin/sh\nexec %q \"$@\"\n", filepath.Join(c.binDir, name))
		check.OK(t, files.WriteHeader(&tar.Header{Name: "bin/" + name, Mode: 0o755, Size: int64(len(script))}))
		check.Must(files.Write(script))
	}
	check.OK(t, files.Close())
	check.OK(t, compressed.Close())
	check.OK(t, zipped.Close())
	return jar.Bytes()
}
