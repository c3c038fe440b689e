// Package webhook is the executor that calls a URL when a task falls due.
//
//	_, err := webhook.Schedule(ctx, tx, webhook.Request{URL: url, Payload: payload}, jobs.After(24*time.Hour))
//
// A callback is sent at least once, and signed as Standard Webhooks specifies.
// Its webhook-id is the same on every attempt, so a receiver can drop repeats.
// Any 2xx reply succeeds and 410 fails for good. All else, redirects included,
// is tried again, no sooner than a Retry-After. A [Success] rule asks for more, or for less.
//
// An [Endpoint] keeps a partner's URL, credentials and limits in one place, where
// they can be changed under the tasks that are pending.
//
// `duetime serve` sends callbacks. A runner of your own does after [Handle].
package webhook
