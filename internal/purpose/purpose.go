// Package purpose names the places in which there is encrypted text. Text opens
// only for the purpose that it was sealed for, so it cannot be moved to another place.
// These are part of the stored format.
package purpose

import "strconv"

// Payload is the purpose of a task's payload.
func Payload(key string) string { return "payload " + key }

// Envelope is the purpose of a task's envelope.
func Envelope(key string) string { return "envelope " + key }

// Reply is the purpose of the replies in a task's history.
func Reply(key string) string { return "reply " + key }

// Result is the purpose of a task's result. It goes by id, since a report knows no key.
func Result(id int64) string { return "result " + strconv.FormatInt(id, 10) }

// Endpoint is the purpose of an endpoint's URL and credentials.
func Endpoint(name string) string { return "endpoint " + name }

// Secret is the purpose of the value of a secret that functions use.
func Secret(name string) string { return "secret " + name }

// Callback is the purpose of the message in an xxl-job executor's callback.
func Callback(logID int64) string { return "callback " + strconv.FormatInt(logID, 10) }
