package webhook

import (
	"encoding/json"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

func TestASuccessRuleJudgesABodyByItsValue(t *testing.T) {
	for _, c := range []struct {
		rule, body string
		holds      bool
	}{
		{`{"body": "success"}`, "\uFEFF success\r\n", true},
		{`{"body": "success"}`, "SUCCESS", false},
		{`{"body": "success"}`, "unsuccessful", false},
		{`{"body": ""}`, "", true},
		{`{"body": ""}`, "fail", false},
		{`{"json": {"code": 200}}`, `{"msg": "ok", "code": 2.0e2}`, true},
		{`{"json": {"code": 200}}`, `{"code": "200"}`, false},
		{`{"json": {"code": 200}}`, `{"Code": 200}`, false},
		{`{"json": {"code": 200}}`, `{"code": 200} and more`, false},
		{`{"json": {"code": 200}}`, `[{"code": 200}]`, false},
		{`{"json": {"code": 0}}`, ``, false},
		{`{"json": {"code": 0}}`, `{"code": 1e999999999}`, false},
		{`{"json": {"id": 9007199254740993}}`, `{"id": 9007199254740992}`, false},
		{`{"json": {"error": null}}`, `{"error": null}`, true},
		{`{"json": {"error": null}}`, `{}`, false},
		{`{"json": {"data": {"msg": "成功"}}}`, `{"data": {"n": 1, "msg": "\u6210\u529f"}}`, true},
		{`{"json": {"data": {}}}`, `{"data": null}`, false},
		{`{"json": {"list": [1, true]}}`, `{"list": [1, true]}`, true},
		{`{"json": {"list": [1]}}`, `{"list": [1, 2]}`, false},
	} {
		var rule Success
		check.OK(t, json.Unmarshal([]byte(c.rule), &rule))
		if broken := rule.brokenBy([]byte(c.body), true); (broken == "") != c.holds {
			t.Errorf("%s on %q gives %q", c.rule, c.body, broken)
		}
	}
}

func TestAPathOnlyFollowsItsEndpointsURL(t *testing.T) {
	for _, c := range [][3]string{
		{"https://h/hooks", "", "https://h/hooks"},
		{"https://h/hooks/", "/a", "https://h/hooks/a"},
		{"https://h/hooks", "a/", "https://h/hooks/a/"},
		{"https://h", "@other.example/", "https://h/@other.example/"},
		{"https://h", ".other.example", "https://h/.other.example"},
		{"https://h/hooks?v=1#top", "a?b=2", "https://h/hooks/a?v=1&b=2"},
		{"https://h/hooks", "?b=2", "https://h/hooks?b=2"},
	} {
		check.Equal(t, c[0]+" and "+c[1], joinPath(c[0], c[1]), c[2])
	}
}
