package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// robot answers as WeCom does: with 200, whether or not it knows the key.
func robot(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Query().Get("key") == "right" && strings.Contains(string(body), `"content":"duetime: this is a test alert`) {
			_, _ = io.WriteString(w, `{"errcode": 0}`)
		} else {
			_, _ = io.WriteString(w, `{"errcode": 93000, "errmsg": "invalid webhook url"}`)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/?key="
}

func TestATestAlertIsSentFromHereWithNoServer(t *testing.T) {
	sh, url := newShell(t).with("DUETIME_ALERT_FORMAT=wecom"), robot(t)
	sh.with("DUETIME_ALERT_URL="+url+"right").run("alert", "test").says("wecom", "succeeded")
	sh.exits(exitFailed, "alert", "test", "--alert-url", url+"wrong").says("93000: invalid webhook url")
	sh.exits(exitInvalid, "alert", "test", "--alert-url", url, "--alert-format", "irc").says("is not one of")
}

func TestATestAlertGoesByEachOfTheServersWays(t *testing.T) {
	sh, url := newShell(t).withDatabase(), robot(t)
	silent, end := sh.serve()
	silent.exits(exitConflict, "alert", "test").says("set DUETIME_ALERT_URL")
	end(syscall.SIGTERM)

	noMailServer := httptest.NewServer(nil)
	noMailServer.Close()
	sh, _ = sh.serve("--alert-url", url+"right", "--alert-format=wecom", "--alert-email=ops@example.com",
		"--smtp-url=smtp://"+noMailServer.Listener.Addr().String(), "--mail-from=duetime@example.com")
	sh.exits(exitFailed, "alert", "test", "--json").says(`{"to":"url","state":"succeeded"}`, "the test alert by mail did not arrive")
}

func TestAnExportHidesTheAlertURLAndItsRowCannotBeImported(t *testing.T) {
	s := newStation(t)
	alert := webhook.Request{URL: "http://127.0.0.1/hooks/s3cret?token=s3cret"}
	check.Must(webhook.Schedule(t.Context(), s.Pool(), alert, jobs.Key("duetime:alert:1"), jobs.After(time.Hour)))
	for _, file := range []string{"alerts.jsonl", "alerts.csv"} {
		s.run("task", "export", file, "--key-prefix", "duetime:alert").says("1 with secrets")
		check.Omits(t, file, s.read(file), "s3cret")
		s.exits(exitFailed, "task", "import", file).says("1 refused", "url: must start with")
	}
}
