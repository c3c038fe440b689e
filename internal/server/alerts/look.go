package alerts

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// A topic is what an alert is about. Each has a row in duetime.alert.
type topic string

const (
	tasksFailed    topic = "tasks_failed"
	firingsSkipped topic = "firings_skipped"
	queueBehind    topic = "queue_behind"
	nodeDied       topic = "node_died"

	// These two are mailed to those whom a schedule names.
	scheduleFailed  topic = "schedule_failed"
	scheduleSkipped topic = "schedule_skipped"
)

// A finder returns a topic's alerts, and changes the memory to what is then to be stored.
type finder func(ctx context.Context, tx pgx.Tx, m *memory) ([]alert, error)

// topics returns those that this node has someone to tell of.
func (w *Watcher) topics() map[topic]finder {
	topics := map[topic]finder{}
	if w.toOperators() {
		topics = map[topic]finder{tasksFailed: w.failures, firingsSkipped: w.skips, queueBehind: w.backlogs, nodeDied: w.deaths}
	}
	if w.config.CanMail {
		topics[scheduleFailed], topics[scheduleSkipped] = w.failuresByOwner, w.skipsByOwner
	}
	return topics
}

// memory is a row of duetime.alert, with the time at which it was read.
type memory struct {
	Kind     topic
	Now      time.Time
	SentAt   *time.Time
	Until    time.Time
	Notified []string // the column told: what has been reported, and would otherwise be again
}

// look raises what is to be raised, unless another node is doing so or just has.
func (w *Watcher) look(ctx context.Context, tx pgx.Tx) error {
	topics := w.topics()
	var names []string
	for name := range topics {
		names = append(names, string(name))
	}
	slices.Sort(names) // or two nodes could deadlock over the first rows
	rows, _ := tx.Query(ctx, `
		WITH clock AS (SELECT duetime.clock() AS at),
		first AS (
			INSERT INTO duetime.alert (kind, look_at, until) SELECT kind, at, at - interval '1 minute' FROM clock, unnest($1::text[]) AS kind
			WHERE NOT EXISTS (SELECT FROM duetime.alert a WHERE a.kind = kind.kind) ON CONFLICT DO NOTHING)
		UPDATE duetime.alert SET look_at = at + duetime.microseconds($2) FROM clock
		WHERE kind IN (SELECT kind FROM duetime.alert WHERE kind = ANY ($1) AND look_at <= (SELECT at FROM clock) FOR UPDATE SKIP LOCKED)
		RETURNING kind, at, sent_at, until, told`, names, w.period().Microseconds())
	memories, err := pgx.CollectRows(rows, pgx.RowToStructByPos[memory])
	if err != nil {
		return err
	}
	for _, m := range memories {
		if err := w.lookFor(ctx, tx, m, topics[m.Kind]); err != nil {
			return fmt.Errorf("alert %s: %w", m.Kind, err)
		}
	}
	return nil
}

func (w *Watcher) lookFor(ctx context.Context, tx pgx.Tx, m memory, find finder) error {
	before := m
	found, err := find(ctx, tx, &m)
	if err != nil || len(found) == 0 && m.Until.Equal(before.Until) && slices.Equal(m.Notified, before.Notified) {
		return err
	}
	if len(found) > 0 {
		if _, err := w.raise(ctx, tx, found, m.Now); err != nil {
			return err
		}
		m.SentAt = &m.Now
	}
	_, err = tx.Exec(ctx, `UPDATE duetime.alert SET sent_at = $2, until = $3, told = coalesce($4::text[], '{}') WHERE kind = $1`,
		string(m.Kind), m.SentAt, m.Until, m.Notified)
	return err
}

// tooSoon reports whether the last alert of the kind is too recent for another.
func (w *Watcher) tooSoon(m *memory) bool {
	return m.SentAt != nil && m.Now.Sub(*m.SentAt) < w.config.Every
}
