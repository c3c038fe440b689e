-- What the operators have been told, so that the cluster tells them once.

-- +goose Up

-- One row for each kind of alert, from the first start with alerts on.
CREATE TABLE duetime.alert (
    kind    text PRIMARY KEY,
    look_at timestamptz NOT NULL,
    sent_at timestamptz,
    until   timestamptz NOT NULL,         -- failures up to here have been told
    told    text[] NOT NULL DEFAULT '{}'  -- the queues or nodes that have been, and are still in trouble
);

-- Failures are few, so this costs other attempts nothing.
CREATE INDEX attempt_failures ON duetime.attempt (finished_at) WHERE task_state = 'discarded';

-- The tasks that failed for good after since.
-- +goose StatementBegin
CREATE FUNCTION duetime.failures(since timestamptz) RETURNS TABLE (at timestamptz, executor text, key text, error text)
LANGUAGE sql STABLE AS $$
    SELECT a.finished_at, a.executor, (SELECT key FROM duetime.river_job WHERE id = a.task_id), coalesce(a.error, '')
    FROM duetime.attempt a WHERE a.task_state = 'discarded' AND a.finished_at > since
$$;
-- +goose StatementEnd
