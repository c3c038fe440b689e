package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	embedded "github.com/fergusstrange/embedded-postgres"
)

const (
	downloadVersion = embedded.V18
	downloadMajor   = 18
	downloadTimeout = 10 * time.Minute
	downloadPrefix  = "postgresql-"
)

// downloaded lists the program folders of past downloads, also those of earlier
// releases, whose data may still need them.
func (from sources) downloaded() []string {
	entries, _ := os.ReadDir(from.cacheDir) // no cache, no downloads
	var dirs []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), downloadPrefix) {
			dirs = append(dirs, filepath.Join(from.cacheDir, entry.Name(), "bin"))
		}
	}
	return dirs
}

// download fetches PostgreSQL into the cache and returns its programs' folder.
func (from sources) download(ctx context.Context) (string, error) {
	if from.cacheDir == "" {
		return "", errors.New("there is no cache folder, as $HOME is not set")
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()

	// The library takes no context, so a cancelled download is left to finish by
	// itself. All that it can still do is complete the cache.
	target := filepath.Join(from.cacheDir, downloadPrefix+string(downloadVersion))
	done := make(chan error, 1)
	go func() { done <- from.unpack(target) }()
	select {
	case err := <-done:
		return filepath.Join(target, "bin"), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// unpack makes target appear whole or not at all.
func (from sources) unpack(target string) error {
	if err := os.MkdirAll(from.cacheDir, 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(from.cacheDir, "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	// The library deletes data folders that it does not recognise, so it is told
	// only of scratch. It downloads only on the way to starting a server, and an
	// encoding that initdb rejects halts it just after the programs are unpacked.
	unpacked := filepath.Join(scratch, "programs")
	cfg := embedded.DefaultConfig().
		Version(downloadVersion).
		CachePath(scratch).
		RuntimePath(filepath.Join(scratch, "runtime")).
		DataPath(filepath.Join(scratch, "data")).
		BinariesPath(unpacked).
		Encoding("download-only").
		Port(0).
		Logger(io.Discard)
	if from.repository != "" {
		cfg = cfg.BinaryRepositoryURL(from.repository)
	}
	if err := embedded.NewDatabase(cfg).Start(); err != nil && !strings.HasPrefix(err.Error(), "unable to init database") {
		return err
	}
	// If target exists, another process has finished the same download.
	if err := os.Rename(unpacked, target); err != nil && !errors.Is(err, os.ErrExist) {
		return fmt.Errorf("keep the download: %w", err)
	}
	return nil
}
