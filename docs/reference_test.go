package docs

import (
	"html"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// referenceOf returns the page at a server's /docs, which needs no token.
func referenceOf(t *testing.T, server *app.Server) string {
	reply, err := http.Get(server.URL() + "/docs")
	check.OK(t, err)
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	check.OK(t, err)
	return string(page)
}

// copied returns one of the page's examples as a browser would copy it.
func copied(t *testing.T, page, name string) string {
	t.Helper()
	match := regexp.MustCompile(`<pre id="example-` + name + `"><code>([^<]*)</code>`).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("the page has no example %q that is only text", name)
	}
	return html.UnescapeString(match[1]) + "\n"
}

func TestTheReferencePageIsEnoughForAFirstCallback(t *testing.T) {
	t.Parallel()
	for language, compiler := range map[string]string{"python": "python3", "java": "javac"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			check.Program(t, compiler)
			check.Program(t, "curl")
			dir, address := t.TempDir(), check.FreeAddress(t)
			server := serve(t, app.Config{}, jobstest.Database(t), dir)
			_, port, _ := strings.Cut(address, ":")
			page := referenceOf(t, server)
			example := func(name string) string {
				return strings.NewReplacer("your admin token", server.Token(), "8000", port, `"3s"`, `"100ms"`).Replace(copied(t, page, name))
			}
			setUp := strings.Replace(copied(t, page, "setup"), "your admin token", server.Token(), 1)
			paste := func(script string) string { return run(t, dir, nil, "bash", "-ec", setUp+script) }

			received := background(t, dir, nil, setUp+example(language)+"wait")
			awaitListener(t, "http://"+address)
			paste(example("schedule"))
			check.Eventually(t, "the callback's success", func() bool {
				return strings.Contains(paste(example("attempts")), `"succeeded"`)
			})

			// The page's other token signs with another secret, so to this receiver its callback is a forgery.
			token := regexp.MustCompile(`"token":"([^"]+)"`).FindStringSubmatch(paste(example("token")))
			if token == nil {
				t.Fatal("the example made no token")
			}
			asBilling := strings.NewReplacer("hello:", "billing:", "$DUETIME_TOKEN", token[1]).Replace
			paste(asBilling(example("schedule")))
			check.Eventually(t, "the forgery's refusal", func() bool {
				return strings.Contains(paste(asBilling(example("attempts"))), "answered 401")
			})

			if got := regexp.MustCompile(`(?m)^received msg_\S+ (.*)$`).FindAllStringSubmatch(received(), -1); len(got) != 1 || got[0][1] != `{"id": 1}` {
				t.Errorf("the receiver printed %q", got)
			}
			if language == "java" {
				run(t, dir, nil, "javac", "--release", "11", "-Xlint:all,-options", "-Werror", "Receiver.java")
			}
		})
	}
}

func TestThePublicURLStaysTextOnTheReferencePageAndInAShell(t *testing.T) {
	t.Parallel()
	const url = `https://ops.example/a'$(touch${IFS}expanded)<b>"&amp;`
	dir := t.TempDir()
	page := referenceOf(t, serve(t, app.Config{PublicURL: url}, jobstest.Database(t), dir))
	assignment, _, _ := strings.Cut(copied(t, page, "setup"), "\n") // The lines after it would call that host.
	if got := run(t, dir, nil, "bash", "-ec", assignment+`; printf %s "$DUETIME_URL"`); got != url {
		t.Errorf("the shell read the URL as %q", got)
	}
	if _, err := os.Stat(filepath.Join(dir, "expanded")); err == nil || strings.Contains(page, "<b>") {
		t.Error("a part of the URL was taken as a command, or as markup")
	}
}
