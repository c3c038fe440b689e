package app_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestAWebhookSecretOfTheWrongLengthIsWarnedOfAndNeverLogged(t *testing.T) {
	t.Parallel()
	ofLength := func(n int) string { return base64.StdEncoding.EncodeToString([]byte(strings.Repeat("s", n))) }
	log := start(t, app.Config{WebhookSecret: []string{"whsec_" + ofLength(24), "abcd", " whsec_" + ofLength(23), ofLength(64), ofLength(65)}}).log.String()
	check.Equal(t, "the number of warnings", strings.Count(log, "24 to 64"), 3)
	for _, want := range []string{"position=2 bytes=3", "position=3 bytes=23", "position=5 bytes=65"} {
		check.Equal(t, "a warning with "+want, strings.Contains(log, want), true)
	}
	check.Equal(t, "a secret in the log", strings.Contains(log, "=abcd") || strings.Contains(log, ofLength(21)), false)
}

func TestAShortAdminTokenIsWarnedOfAndNeverLogged(t *testing.T) {
	t.Parallel()
	for token, warned := range map[string]bool{"hunter2": true, "hunter2-hunter2-": false} {
		log := start(t, app.Config{Token: token}).log.String()
		check.Equal(t, "a warning for "+token, strings.Contains(log, "DUETIME_TOKEN is shorter"), warned)
		check.Equal(t, "the token in the log", strings.Contains(log, token), false)
	}
}

func TestAScheduleAndAPreviewTakeTheZoneThatTheirExpressionNamesOverTheServers(t *testing.T) {
	t.Parallel()
	s := start(t, app.Config{Timezone: "Europe/Paris"})
	const tokyo = "/v1/cron?cron=CRON_TZ%3DAsia/Tokyo+0+9+*+*+*&after=2027-01-01+08:00"
	s.get(tokyo).is(200, "timezone", "Asia/Tokyo", "times.0", "2027-01-01T00:00:00.000Z")
	s.call("PUT /v1/schedules/s", `{"cron": "CRON_TZ=Asia/Tokyo 0 9 * * *", "task": {"url": "https://shop.example/"}, "paused": true}`).is(201, "timezone", "Asia/Tokyo")
	s.get(tokyo+"&timezone=UTC").is(422, "field", "timezone")
	s.get("/v1/cron?cron=TZ%3DTokyo+0+9+*+*+*").is(422, "field", "cron")
	s.get("/v1/cron?cron=0+12+*+*+%3F+*").is(422, "field", "cron").says("0 0 12 * * ? *")
}
