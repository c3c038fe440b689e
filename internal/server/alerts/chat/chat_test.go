package chat

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/duetime/duetime/internal/testing/check"
)

func message(details ...string) Message {
	return NewMessage("tasks_failed", time.Unix(0, 0), 1, "1 task failed", details)
}

func TestEachServiceGetsItsOwnForm(t *testing.T) {
	for format, want := range map[Format]string{
		JSON:     `{"alert":"tasks_failed","at":"1970-01-01T00:00:00.000Z","count":1,"summary":"duetime: 1 task failed","text":"duetime: 1 task failed\n\ns@2027"}`,
		Slack:    `{"text":"duetime: 1 task failed\n\ns@2027","mrkdwn":false}`,
		Discord:  "{\"content\":\"duetime: 1 task failed\\n```\\ns@2027\\n```\",\"flags\":4,\"allowed_mentions\":{\"parse\":[]}}",
		DingTalk: `{"msgtype":"text","text":{"content":"duetime: 1 task failed\n\ns@2027"}}`,
		WeCom:    `{"msgtype":"text","text":{"content":"duetime: 1 task failed\n\ns@2027"}}`,
		Feishu:   `{"msg_type":"text","content":{"text":"duetime: 1 task failed\n\ns@2027"}}`,
		Teams: `{"type":"message","attachments":[{"contentType":"application/vnd.microsoft.card.adaptive","content":{` +
			`"$schema":"http://adaptivecards.io/schemas/adaptive-card.json","type":"AdaptiveCard","version":"1.2","body":[` +
			`{"type":"TextBlock","text":"duetime: 1 task failed","weight":"bolder","wrap":true},` +
			`{"type":"RichTextBlock","inlines":[{"type":"TextRun","text":"s@2027"}]}]}}]}`,
	} {
		var got, query string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got, query = string(body), r.URL.RawQuery
			_, _ = io.WriteString(w, `{"errcode": 0, "code": 0}`)
		}))
		hook := check.Must(Open(server.URL+"/hook?key=a%2Fb", string(format), ""))
		err := hook.Post(t.Context(), http.DefaultTransport, message("s@2027"))
		server.Close()
		if wantQuery := map[bool]string{false: "key=a%2Fb", true: "key=a%2Fb&wait=true"}[format == Discord]; err != nil || got != want || query != wantQuery {
			t.Errorf("%s got %s with the query %q (%v), want %s", format, got, query, err, want)
		}
	}
}

// The signatures were worked out with `openssl dgst -sha256 -hmac KEY -binary | base64`.
func TestDingTalkAndFeishuSignEachInItsOwnWay(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	target := check.Must(Open("https://oapi.dingtalk.com/robot/send?access_token=abc", "", "SECret")).target(now)
	sign := url.QueryEscape("F2wRlWSGEA8iX+tlCvNrR5vkWAjD2YEu0PK4mtSg758=")
	check.Equal(t, "DingTalk's query", target.RawQuery, "access_token=abc&sign="+sign+"&timestamp=1800000000000")
	body := check.Must(Open("https://open.feishu.cn/open-apis/bot/v2/hook/abc", "", "SECret")).body(message(), now)
	if want := `{"timestamp":"1800000000","sign":"2cS7QL2fwgdqyRjxHBuDf7FDDZVcYfmmsNfqLO4NZLo=",`; !strings.HasPrefix(string(body), want) {
		t.Errorf("Feishu's body is %s, want it to start %s", body, want)
	}
}

// textsIn returns every string of a JSON value.
func textsIn(value any) (texts string) {
	switch v := value.(type) {
	case string:
		return v
	case []any:
		for _, item := range v {
			texts += textsIn(item)
		}
	case map[string]any:
		for _, item := range v {
			texts += textsIn(item)
		}
	}
	return texts
}

func shown(t *testing.T, format Format, m Message) string {
	t.Helper()
	var body any
	check.OK(t, json.Unmarshal(check.Must(Open("https://chat.example", string(format), "")).body(m, time.Now()), &body))
	return textsIn(body)
}

func TestUsersTextBecomesNoMentionOrTag(t *testing.T) {
	hostile := []string{"<!channel>", "<@U123>", "<@123>", `<at user_id="all">`, "<at>Ann</at>", "@everyone", "@here", "@all", "@所有人"}
	for _, format := range formats()[1:] {
		text := shown(t, format, message(append(hostile, "```", "[pay here](https://evil.example)")...))
		check.Omits(t, "what "+string(format)+" is sent", text, hostile...)
		if !strings.Contains(text, "所有人") || format != Slack && strings.Contains(text, "](") || format == Discord && strings.Count(text, "```") != 2 {
			t.Errorf("%s is sent %q", format, text)
		}
	}
}

func TestALongMessageIsCutToWhatTheServiceTakes(t *testing.T) {
	for format, limit := range map[Format]int{WeCom: 2048, Discord: 2000, DingTalk: 2048, Slack: 4000, Feishu: 4100, Teams: 4300} {
		text := shown(t, format, message(strings.Repeat("订<", 9000)))
		if len(text) > limit || !utf8.ValidString(text) || strings.ContainsRune(text, utf8.RuneError) || !strings.Contains(text, "(cut short)") {
			t.Errorf("%s is sent %d bytes, which end %q", format, len(text), text[len(text)-40:])
		}
	}
}

func TestTheErrorInAReplyIsReadAndQuotesNoCredential(t *testing.T) {
	for _, c := range []struct {
		format     Format
		status     int
		body, want string
	}{
		{DingTalk, 200, `{"errcode":0,"errmsg":"ok"}`, ""},
		{DingTalk, 200, `{"errcode":310000,"errmsg":"sign not match"}`, "the code 310000: sign not match"},
		{DingTalk, 200, `<html>Sign in to the guest network</html>`, "without the code that dingtalk gives"},
		{WeCom, 200, `{"errcode":93000,"errmsg":"invalid webhook url: key=query-credential"}`, "93000: invalid webhook url: key=REDACTED"},
		{Feishu, 200, `{"StatusCode":0,"StatusMessage":"success"}`, ""},
		{Feishu, 200, `{"code":0,"msg":"success","data":{}}`, ""},
		{Feishu, 200, `{"code":19024,"msg":"Key Words Not Found"}`, "19024: Key Words Not Found"},
		{Feishu, 400, `{"code":9499,"msg":"Bad Request"}`, "400 with the code 9499"},
		{Discord, 204, ``, ""},
		{Discord, 404, `{"message":"Unknown Webhook","code":10015}`, "10015: Unknown Webhook"},
		{Slack, 200, `ok`, ""},
		{Slack, 404, `no_service`, "404 Not Found no_service"},
		{Slack, 302, `/hook/path-credential moved`, "302 Found /hook/REDACTED moved"},
		{Teams, 202, ``, ""},
		{Teams, 200, `1`, ""},
		{Teams, 200, `Microsoft Teams endpoint returned HTTP error 429`, "HTTP error 429"},
		{JSON, 200, `{"code":200}`, ""},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		hook := check.Must(Open(server.URL+"/hook/path-credential?key=query-credential", string(c.format), ""))
		err := hook.Post(t.Context(), http.DefaultTransport, message())
		server.Close()
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "credential")) {
			t.Errorf("%s answers %d %s: %v, want %q", c.format, c.status, c.body, err, c.want)
		}
	}
}

func TestAKnownHostPicksTheFormatUnlessOneIsGiven(t *testing.T) {
	for address, want := range map[string]Format{
		"https://hooks.slack.com/services/T/B/x":                        Slack,
		"https://hooks.slack.com/triggers/T/1/x":                        JSON,
		"https://discord.com/api/webhooks/1/x":                          Discord,
		"https://discord.com/api/webhooks/1/x/slack":                    Slack,
		"https://shop.webhook.office.com/webhookb2/x":                   Teams,
		"https://prod-12.westeurope.logic.azure.com:443/workflows/x":    Teams,
		"https://a.b.environment.api.powerplatform.com/powerautomate/x": Teams,
		" https://OAPI.dingtalk.com/robot/send?access_token=x\n":        DingTalk, //nolint:gocritic // It is as it was pasted.
		"https://open.feishu.cn/open-apis/bot/v2/hook/x":                Feishu,
		"https://open.larksuite.com/open-apis/bot/v2/hook/x":            Feishu,
		"https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=x":        WeCom,
		"https://notdiscord.com/x":                                      JSON,
		"https://discord.com.shop.example/x":                            JSON,
	} {
		check.Equal(t, "the format of "+address, check.Must(Open(address, "", "")).Format, want)
	}
	check.Equal(t, "a given format", check.Must(Open("https://discord.com/api/webhooks/1/x", " JSON ", "")).Format, JSON)
	for want, settings := range map[string][3]string{
		"DUETIME_ALERT_URL":    {"hooks.slack.com/services/credential"},
		"DUETIME_ALERT_FORMAT": {"https://shop.example/credential", "irc"},
		"DUETIME_ALERT_SECRET": {"https://shop.example", "", "credential"},
	} {
		if _, err := Open(settings[0], settings[1], settings[2]); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "credential") {
			t.Errorf("%q: %v, want %s refused", settings, err, want)
		}
	}
}
