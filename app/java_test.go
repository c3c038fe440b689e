package app_test

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/testing/jvm"
)

func TestTheJavaClient(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	classes, err := jvm.Build(t.Context(), "..", dir, "../clients/java/test/*.java", "../clients/java/example/*.java")
	if errors.Is(err, jvm.ErrMissing) {
		check.Installed(t, "Java", err)
	}
	check.OK(t, err)
	s := start(t, app.Config{})
	s.call("PUT /v1/endpoints/partner", `{"url": "https://partner.example/hooks"}`).is(201)
	s.call("PUT /v1/calendars/mondays", `{"weekdays": ["mon"]}`).is(201)
	url, err := jvm.URL(s.roleURL())
	check.OK(t, err)
	run := func(t *testing.T, class string, args ...string) string {
		command, log := classes.Command(t.Context(), class, args...), new(strings.Builder)
		command.Env, command.Stderr = append(os.Environ(), "JDBC_URL="+url, "DUETIME_URL="+s.URL(), "DUETIME_TOKEN="+s.Token()), log
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s\n%.6000s", class, err, output, log)
		}
		return string(output)
	}

	t.Run("passes its tests", func(t *testing.T) {
		output := run(t, "org.junit.platform.console.ConsoleLauncher", "--scan-class-path", dir, "--fail-if-no-tests", "--disable-ansi-colors")
		t.Log(regexp.MustCompile(`\d+ tests successful`).FindString(output))
	})
	t.Run("runs the shop", func(t *testing.T) {
		check.Equal(t, "the story", run(t, "Shop", url),
			"order 1 is paid in time: true\norder 1 is confirmed\norder 2 is cancelled\norder 2 is paid in time: false\n")
	})
}
