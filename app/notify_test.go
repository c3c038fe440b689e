package app_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestTheNotifyAPIIsAViewOfTasks(t *testing.T) {
	s, r := start(t, app.Config{Timezone: "Asia/Shanghai"}), receive(t, answering(500))
	local := func(at time.Time) string { return at.Add(8 * time.Hour).Format("20060102150405") }
	at := time.Now().UTC().Add(time.Hour).Truncate(time.Second)
	const params = ` {"id": 9007199254740993} `
	body := fmt.Sprintf(`{"transNo": "T/1", "taskCode": "pay", "notifyDate": %q, "notifyUrl": %q, "notifyParams": %q}`, local(at), r.URL, params)

	s.call("POST /notify/tasks", body).is(201, "runAt", at.Format("2006-01-02T15:04:05.000Z"), "notifyDate", local(at), "isRetry", "false", "createBy", "admin")
	s.call("POST /notify/tasks", body).is(200, "created", "false")
	s.get("/v1/tasks/T%2F1").is(200, "group", "pay")
	s.call("DELETE /notify/tasks/T%2F1", "").is(200, "state", "cancelled")
	s.call("POST /notify/tasks", body).is(201, "notifyParams", params)

	s.call("PUT /notify/tasks/T%2F1", `{"notifyDate": %s}`, local(at.Add(-2*time.Hour))).is(200, "modifiedBy", "admin")
	check.Equal(t, "the body", r.next().body, params)
	s.await("T/1", "state", "failed")
	s.get("/notify/tasks/T%2F1").is(200, "isFinished", "true", "retryTimes", "0").time("finishedGmt")
	s.call("POST /notify/tasks", body).is(200, "created", "false", "state", "failed")
	s.call("PUT /notify/tasks/T%2F1", `{"notifyDate": %q}`, local(at)).is(409)
	s.get("/notify/tasks/other").is(404)

	with := func(field string) string { return body[:len(body)-1] + ", " + field + "}" }
	s.call("POST /notify/tasks", with(`"transNo": "2", "isRetry": true`)).is(201, "isRetry", "true")
	for _, field := range []string{"transNo", "taskCode", "notifyDate", "notifyUrl", "notifyParams"} {
		s.call("POST /notify/tasks", with(fmt.Sprintf(`%q: "\n{"`, field))).is(422, "field", field)
	}
	s.config.Timezone = ""
	s.restart(s.config).call("POST /notify/tasks", body).is(422, "field", "notifyDate").says("DUETIME_TIMEZONE")
}
