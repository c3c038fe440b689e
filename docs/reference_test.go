package docs

import (
	"html"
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
	return check.Send(t, http.DefaultTransport, check.Must(http.NewRequest(http.MethodGet, server.URL()+"/docs", nil))).Body
}

// copied returns one of the page's examples as a browser would copy it.
func copied(t *testing.T, page, name string) string {
	t.Helper()
	match := regexp.MustCompile(`<pre id="example-` + name + `"><code>([^<]*)</code>`).FindStringSubmatch(page)
	check.True(t, match != nil, "the page has no example %q that is only text", name)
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
			check.EventuallyContains(t, `"succeeded"`, func() string { return paste(example("attempts")) })

			// The page's other token signs with another secret, so to this receiver its callback is a forgery.
			token := regexp.MustCompile(`"token":"([^"]+)"`).FindStringSubmatch(paste(example("token")))
			check.True(t, token != nil, "the example made no token")
			asBilling := strings.NewReplacer("hello:", "billing:", "$DUETIME_TOKEN", token[1]).Replace
			paste(asBilling(example("schedule")))
			check.EventuallyContains(t, "answered 401", func() string { return paste(asBilling(example("attempts"))) })

			got := regexp.MustCompile(`(?m)^received msg_\S+ (.*)$`).FindAllStringSubmatch(received(), -1)
			check.True(t, len(got) == 1 && got[0][1] == `{"id": 1}`, "the receiver printed %q", got)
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
	check.Equal(t, "the URL that the shell read", run(t, dir, nil, "bash", "-ec", assignment+`; printf %s "$DUETIME_URL"`), url)
	_, err := os.Stat(filepath.Join(dir, "expanded"))
	check.True(t, err != nil, "a part of the URL was taken as a command")
	check.Omits(t, "the page", page, "<b>")
}
