package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Format is the form in which a service takes a message.
type Format string

// The formats. JSON is duetime's own.
const (
	JSON     Format = "json"
	Slack    Format = "slack"
	Discord  Format = "discord"
	Teams    Format = "teams"
	DingTalk Format = "dingtalk"
	Feishu   Format = "feishu"
	WeCom    Format = "wecom"
)

func formats() []Format { return []Format{JSON, Slack, Discord, Teams, DingTalk, Feishu, WeCom} }

func formatOf(u *url.URL) Format {
	under := func(domains ...string) bool {
		return slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+domain) })
	}
	switch {
	case under("discord.com", "discordapp.com") && strings.HasSuffix(u.Path, "/slack"), under("hooks.slack.com", "hooks.slack-gov.com") && strings.HasPrefix(u.Path, "/services/"):
		return Slack // Slack's other paths start workflows, which read the fields of the JSON.
	case under("discord.com", "discordapp.com"):
		return Discord
	case under("webhook.office.com", "logic.azure.com", "api.powerplatform.com"):
		return Teams
	case under("oapi.dingtalk.com"):
		return DingTalk
	case under("open.feishu.cn", "open.larksuite.com", "open.larkoffice.com"):
		return Feishu
	case under("qyapi.weixin.qq.com"):
		return WeCom
	}
	return JSON
}

// replyStatus holds the fields in which the services say how it went.
type replyStatus struct {
	ErrCode *int   `json:"errcode"` // DingTalk and WeCom
	ErrMsg  string `json:"errmsg"`
	Code    *int   `json:"code"` // Feishu, and Discord's errors
	Msg     string `json:"msg"`
	Message string `json:"message"`
	// StatusCode is what Feishu answered with before it had Code.
	StatusCode *int `json:"StatusCode"`
}

// refusal returns why a reply means that the message was not taken, or "" if it was.
func (f Format) refusal(status int, body []byte) string {
	var v replyStatus
	_ = json.Unmarshal(body, &v) // A reply that is not JSON has no code.
	code, accepted := cmp.Or(v.ErrCode, v.Code, v.StatusCode), status/100 == 2
	switch needsCode := f == DingTalk || f == Feishu || f == WeCom; {
	case code != nil && *code != 0 && (needsCode || !accepted):
		return fmt.Sprintf("it answered %d with the code %d: %s", status, *code, cmp.Or(v.ErrMsg, v.Msg, v.Message))
	case !accepted, f == Teams && strings.Contains(string(body), "returned HTTP error"):
		return strings.TrimSpace(fmt.Sprintf("it answered %d %s %s", status, http.StatusText(status), strings.Join(strings.Fields(string(body)), " ")))
	case needsCode && code == nil:
		return fmt.Sprintf("it answered %d without the code that %s gives: check the URL and the format", status, f)
	}
	return ""
}
