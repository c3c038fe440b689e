package chat

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The most bytes of text that are sent. WeCom takes 2,048 bytes and Discord 2,000 characters. The others take several times longText.
const (
	shortText = 1900
	longText  = 4000
)

// target returns the URL to post to.
func (r Webhook) target(now time.Time) *url.URL {
	target, query := r.url, r.url.Query()
	switch {
	case r.Format == Discord:
		query.Set("wait", "true") // or a message that is not saved gets no error
	case r.Format == DingTalk && r.secret != "":
		timestamp := strconv.FormatInt(now.UnixMilli(), 10)
		query.Set("timestamp", timestamp)
		query.Set("sign", sign(r.secret, timestamp+"\n"+r.secret))
	default:
		return &target
	}
	target.RawQuery = query.Encode()
	return &target
}

func sign(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (r Webhook) body(m Message, now time.Time) []byte {
	details := strings.TrimPrefix(m.Text, m.Summary+"\n\n")
	switch r.Format {
	case Slack:
		escaped := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(withoutMentions(m.Text))
		return encode(slackMessage{Text: cut(escaped, longText)})
	case Discord:
		const suppressEmbeds = 1 << 2
		block := cut(strings.ReplaceAll(inert(details), "`", "'"), shortText-len(m.Summary))
		message := discordMessage{Content: m.Summary + "\n```\n" + block + "\n```", Flags: suppressEmbeds}
		message.AllowedMentions.Parse = []string{}
		return encode(message)
	case Teams:
		return encode(teamsMessageOf(m.Summary, cut(inert(details), longText)))
	case DingTalk, WeCom:
		message := robotMessage{Type: "text"}
		message.Text.Content = cut(inert(m.Text), shortText)
		return encode(message)
	case Feishu:
		message := feishuMessage{Type: "text"}
		message.Content.Text = cut(inert(m.Text), longText)
		if r.secret != "" {
			// Unlike DingTalk's, the time is in seconds and is part of the key, and the text that is signed is empty.
			message.Timestamp = strconv.FormatInt(now.Unix(), 10)
			message.Sign = sign(message.Timestamp+"\n"+r.secret, "")
		}
		return encode(message)
	}
	return encode(m)
}

// mention matches the start of @all and its like. The @ in a firing's key is followed by a digit, and can still be copied.
var mention = regexp.MustCompile(`@(\pL)`)

func withoutMentions(text string) string { return mention.ReplaceAllString(text, "＠$1") }

// inert keeps users' text from becoming a mention, a tag or a link under another name, where a service has no escape for them.
func inert(text string) string {
	return strings.NewReplacer("<", "＜", "](", "] (").Replace(withoutMentions(text))
}

func cut(text string, limit int) string {
	const notice = "… (cut short)"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(notice)], "") + notice
}

type slackMessage struct {
	Text     string `json:"text"`
	Markdown bool   `json:"mrkdwn"`
}

type discordMessage struct {
	Content         string `json:"content"`
	Flags           int    `json:"flags"`
	AllowedMentions struct {
		Parse []string `json:"parse"`
	} `json:"allowed_mentions"`
}

// robotMessage is DingTalk's form, and WeCom's.
type robotMessage struct {
	Type string `json:"msgtype"`
	Text struct {
		Content string `json:"content"`
	} `json:"text"`
}

type feishuMessage struct {
	Timestamp string `json:"timestamp,omitempty"`
	Sign      string `json:"sign,omitempty"`
	Type      string `json:"msg_type"`
	Content   struct {
		Text string `json:"text"`
	} `json:"content"`
}
