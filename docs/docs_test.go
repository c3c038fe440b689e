// Package docs is the manual. Its tests run every example in it, and in the READMEs.
package docs

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// pages returns the text of each page, by its path.
func pages(t *testing.T) map[string]string {
	manual, _ := filepath.Glob("*.md")
	readmes, _ := filepath.Glob("../README*.md")
	texts := make(map[string]string)
	for _, path := range append(manual, readmes...) {
		texts[path] = check.ReadFile(t, path)
	}
	return texts
}

// eachPage runs a test on each page's fenced blocks of a language, with a new database.
// The tutorial has a test of its own, since its blocks depend on each other.
func eachPage(t *testing.T, language string, test func(t *testing.T, pool *pgxpool.Pool, blocks []string)) {
	found := false
	for path, text := range pages(t) {
		var blocks []string
		for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			blocks, found = append(blocks, match[1]), true
		}
		if len(blocks) > 0 && path != tutorial {
			t.Run(filepath.Base(path), func(t *testing.T) { test(t, jobstest.Database(t), blocks) })
		}
	}
	check.True(t, found, "no page has an example in %s", language)
}

// serve runs a server until the test ends. Its callbacks go only to this machine.
func serve(t *testing.T, config app.Config, pool *pgxpool.Pool, dir string) *app.Server {
	config.Database = app.Database{DatabaseURL: pool.Config().ConnString(), DataDir: dir}
	config.Listen, config.Token = "127.0.0.1:0", "the-manuals-token"
	config.WebhookAllow, config.Logger = []string{"127.0.0.0/8"}, slog.New(slog.DiscardHandler)
	server := check.Must(app.Start(t.Context(), config))
	t.Cleanup(func() { check.OK(t, server.Stop()) })
	return server
}

func TestShellExamplesSucceedAgainstAServer(t *testing.T) {
	t.Parallel()
	check.Program(t, "curl")
	check.Program(t, "psql")
	path, curlHome := pathWithProgram(t), t.TempDir()
	check.WriteFile(t, filepath.Join(curlHome, ".curlrc"), "fail-with-body\n")

	eachPage(t, "sh", func(t *testing.T, pool *pgxpool.Pool, blocks []string) {
		dir, url := t.TempDir(), pool.Config().ConnString()
		server := serve(t, app.Config{}, pool, dir)
		script := strings.ReplaceAll(strings.Join(blocks, ""), "http://localhost:8080", server.URL())
		bash(t, dir, []string{
			path, "CURL_HOME=" + curlHome, "DATABASE_URL=" + url,
			"DUETIME_URL=" + server.URL(), "DUETIME_TOKEN=" + server.Token(), "DUETIME_DATA_DIR=" + dir,
		}, script)
	})
}

func TestSQLExamplesSucceed(t *testing.T) {
	eachPage(t, "sql", func(t *testing.T, pool *pgxpool.Pool, blocks []string) {
		for _, block := range blocks {
			// Rolled back, since a role would outlive the test's database.
			check.Must(pool.Exec(t.Context(), strings.ReplaceAll(block, "COMMIT;", "ROLLBACK;")))
		}
	})
}

// Each Go example is a whole file. It is run in a module of its own, as a
// user's would be, and must print whatever a comment after a Println says.
func TestGoExamplesRunInAnotherModule(t *testing.T) {
	t.Parallel()
	module := newModule(t)
	eachPage(t, "go", func(t *testing.T, pool *pgxpool.Pool, blocks []string) {
		for _, block := range blocks {
			dir := check.Must(os.MkdirTemp(module, "example"))
			file, command := "main.go", "run"
			if !strings.HasPrefix(block, "package main") {
				file, command = "example_test.go", "test"
			}
			check.WriteFile(t, filepath.Join(dir, file), block)
			env := []string{"GOFLAGS=-mod=mod", "DATABASE_URL=" + pool.Config().ConnString(), "DUETIME_ONCE=true"}
			output := run(t, dir, env, "go", command, "-ldflags=-s -w", ".")

			for _, said := range regexp.MustCompile(`Println\(.*\) // (.*)`).FindAllStringSubmatch(block, -1) {
				check.Contains(t, "the example's output", output, said[1])
			}
		}
	})
}

func newModule(t *testing.T) string {
	dir := t.TempDir()
	checkout := check.Must(filepath.Abs(".."))
	mod := fmt.Sprintf(`module example.com/shop
		go 1.26.0
		require github.com/duetime/duetime v0.0.0
		require gorm.io/gorm v1.31.2
		require gorm.io/driver/postgres v1.6.3
		replace github.com/duetime/duetime => %q
		replace github.com/riverqueue/apiframe => %q
		`, checkout, filepath.Join(checkout, "web", "internal", "apiframe"))
	check.WriteFile(t, filepath.Join(dir, "go.mod"), mod)
	check.WriteFile(t, filepath.Join(dir, "go.sum"), check.ReadFile(t, "../go.sum"))
	return dir
}

func TestLibraryLinksNoServerConsoleOrEngine(t *testing.T) {
	linked := run(t, "..", nil, "go", "list", "-deps", "./jobs", "./jobs/webhook", "./jobs/schedule")
	heavy := regexp.MustCompile(`.*(gin-gonic|riverui|huma|quickjs|esbuild|duetime/web\b).*`).FindString(linked)
	check.True(t, heavy == "", "the library links %s", heavy)
}

// Go refuses to install a version of a module whose go.mod has a replace directive. Without go.work's
// replacement such an install fetches apiframe, and go.sum must be able to verify that.
func TestTheModuleCanBeInstalledAtAVersion(t *testing.T) {
	var module struct {
		Require, Replace, Exclude []struct{ Path, Version string }
	}
	check.OK(t, json.Unmarshal([]byte(run(t, "..", nil, "go", "mod", "edit", "-json", "go.mod")), &module))
	check.Equal(t, "the count of replace and exclude directives", len(module.Replace)+len(module.Exclude), 0)

	const apiframe = "github.com/riverqueue/apiframe"
	var version string
	for _, required := range module.Require {
		if required.Path == apiframe {
			version = required.Version
		}
	}
	line := "\n" + apiframe + " " + version
	check.Contains(t, "go.sum", check.ReadFile(t, "../go.sum"), line+" h1:", line+"/go.mod h1:")
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		text = regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(text, "") // Go's generics look like links.
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			content, err := os.ReadFile(target)
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(regexp.QuoteMeta(link[2]), "-", "[ -]") + `$`)
			if err != nil || link[2] != "" && !heading.Match(content) {
				t.Errorf("%s has a dead link: %s", path, link[0])
			}
		}
	}
}
