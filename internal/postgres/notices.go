package postgres

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// The channels.
const (
	DueChannel     = "duetime.due"
	DutyChannel    = "duetime.duty"
	controlChannel = "duetime.river_control" // River's own: River UI sends on it too
)

// Heartbeat is sent on [DutyChannel] to have each node renew its lease at once, and so hear of a changed function.
const Heartbeat = "duetime heartbeat"

// Notices are what is done about each kind of notification. Duty and Stop may be nil.
type Notices struct {
	// Due is given the name of a queue, or of an executor whose tasks workers take.
	Due  func(name string, at time.Time)
	Duty func(name string)
	Stop func(task int64)
	// Resumed is called when any task may have become due unannounced.
	Resumed func()
}

// subscription returns the statements that subscribe a session. Such a session is idle by nature.
func (n Notices) subscription() string {
	sql := `SET idle_session_timeout = 0; LISTEN "` + DueChannel + `"; LISTEN "` + controlChannel + `"`
	if n.Duty != nil {
		sql += `; LISTEN "` + DutyChannel + `"`
	}
	return sql
}

// deliver passes a notification on. One that it cannot read is dropped, since
// polls make up for any that is lost.
func (n Notices) deliver(notification *pgconn.Notification) {
	switch notification.Channel {
	case DueChannel:
		queue, instant, _ := strings.Cut(notification.Payload, " ")
		if micros, err := strconv.ParseInt(instant, 10, 64); err == nil {
			n.Due(queue, time.UnixMicro(micros))
		}
	case DutyChannel:
		n.Duty(notification.Payload)
	case controlChannel:
		var event struct {
			Action string `json:"action"`
			JobID  int64  `json:"job_id"`
		}
		if json.Unmarshal([]byte(notification.Payload), &event) != nil {
			return
		}
		switch {
		case event.Action == "cancel" && n.Stop != nil:
			n.Stop(event.JobID)
		case event.Action == "resume":
			n.Resumed()
		}
	}
}
