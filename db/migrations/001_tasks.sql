-- A task is a row of River's job table. Its states, as users see them:
--
--   pending    scheduled, retryable, available; River's "pending" while it waits for other tasks
--   running    running
--   succeeded  completed
--   failed     discarded
--   cancelled  cancelled

-- +goose Up

-- The clock by which tasks fall due. now() would be the start of the caller's
-- transaction. jobstest replaces this function to jump through time.
CREATE FUNCTION duetime.clock() RETURNS timestamptz
LANGUAGE sql VOLATILE RETURN clock_timestamp();

-- args is {"key", "group", "lane", "payload"}. The payload is JSON text inside
-- a string, since jsonb would reorder its keys and rewrite its numbers.
ALTER TABLE duetime.river_job
    -- Copies from args, for the indexes and the claim. Generated columns would
    -- have their expressions parsed anew by every statement that writes a task.
    ADD COLUMN key text COLLATE "C",
    ADD COLUMN task_group text COLLATE "C",
    ADD COLUMN lane text COLLATE "C",
    -- The executor's own settings. They may hold secrets, so they stay out of
    -- args and metadata, which River UI shows.
    ADD COLUMN envelope text,
    -- The time that the caller asked for; scheduled_at moves on with retries.
    ADD COLUMN due_at timestamptz,
    -- The node that has the first right to claim it.
    ADD COLUMN node text,
    -- Attempts in a row that ended with their node's death.
    ADD COLUMN lost smallint NOT NULL DEFAULT 0,
    -- Whether other tasks wait for it.
    ADD COLUMN awaited boolean NOT NULL DEFAULT false,
    -- Set while the attempt goes on outside any node, and must report back.
    ADD COLUMN report_by timestamptz,
    ADD COLUMN report_within interval;

-- Each change of state writes to every index. Nothing here searches inside
-- args or metadata, and the two indexes below take over from River's fetch index.
DROP INDEX duetime.river_job_args_index, duetime.river_job_metadata_index, duetime.river_job_prioritized_fetching_index;

CREATE INDEX task_due ON duetime.river_job (queue, priority, scheduled_at, id)
    WHERE state IN ('available', 'scheduled', 'retryable');
CREATE INDEX task_by_state ON duetime.river_job (state, scheduled_at, id);
CREATE INDEX task_by_key ON duetime.river_job (key, id);
CREATE INDEX task_by_group ON duetime.river_job (task_group) WHERE task_group IS NOT NULL;

-- The default waits for a fifth of the table to die, while the claim steps over the dead.
ALTER TABLE duetime.river_job SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);

ALTER TABLE duetime.river_queue
    ADD COLUMN rate double precision CHECK (rate > 0), -- starts per second, for the whole cluster
    ADD COLUMN rate_free_at timestamptz;               -- when the rate allows the next start

-- Every executor that a node has ever registered.
CREATE TABLE duetime.executor (
    name text PRIMARY KEY
);
INSERT INTO duetime.executor VALUES ('webhook');
INSERT INTO duetime.river_queue (name) VALUES ('webhook');

CREATE TABLE duetime.node (
    id           text PRIMARY KEY,
    version      text NOT NULL,
    executors    text[] NOT NULL,
    queues       jsonb NOT NULL, -- [{"name", "concurrency"}]
    running      integer NOT NULL,
    started_at   timestamptz NOT NULL DEFAULT now(),
    heartbeat_at timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    died_at      timestamptz     -- set by the node that found its lease expired
);

-- One row for each attempt that has ended. No foreign key: its check would
-- lock the task. The trigger below does the cascade.
CREATE TABLE duetime.attempt (
    task_id     bigint NOT NULL,
    started_at  timestamptz NOT NULL,
    due_at      timestamptz NOT NULL,
    finished_at timestamptz NOT NULL,
    number      integer NOT NULL,
    executor    text NOT NULL,
    node        text NOT NULL,
    outcome     text NOT NULL,
    task_state  duetime.river_job_state NOT NULL, -- where the outcome left the task
    error       text,
    status      integer,
    reply       text,
    PRIMARY KEY (task_id, started_at)
);
CREATE INDEX attempt_by_end ON duetime.attempt (finished_at);

-- One row for each task that a waiting task still waits for.
CREATE TABLE duetime.dependency (
    parent_id    bigint NOT NULL,
    child_id     bigint NOT NULL,
    parent_key   text NOT NULL,
    parent_state duetime.river_job_state, -- how the parent ended; null until it has
    PRIMARY KEY (parent_id, child_id)
);
CREATE INDEX dependency_by_child ON duetime.dependency (child_id);
CREATE INDEX dependency_settled ON duetime.dependency (child_id) WHERE parent_state IS NOT NULL;

-- +goose StatementBegin
CREATE FUNCTION duetime.forget_tasks() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT id FROM deleted);
BEGIN
    DELETE FROM duetime.attempt WHERE task_id = ANY (ids);
    DELETE FROM duetime.dependency WHERE child_id = ANY (ids);
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER forget AFTER DELETE ON duetime.river_job
    REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION duetime.forget_tasks();

-- Tells the nodes' alarms of a task that is about to fall due, whoever wrote
-- it. NOTIFY takes a global lock at commit, so tasks further off send nothing:
-- each node looks ahead once a second and finds them in time.
-- +goose StatementBegin
CREATE FUNCTION duetime.announce_task() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state IN ('available', 'scheduled', 'retryable') AND NEW.scheduled_at < duetime.clock() + interval '3 seconds' THEN
        PERFORM pg_notify('duetime.due', NEW.queue || ' ' || (extract(epoch FROM NEW.scheduled_at) * 1e6)::bigint);
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- A WHEN clause is parsed anew by every statement, so these only spare the common cases the call.
CREATE TRIGGER announce_added AFTER INSERT ON duetime.river_job FOR EACH ROW
    WHEN (NEW.scheduled_at - NEW.created_at < interval '3 seconds')
    EXECUTE FUNCTION duetime.announce_task();
CREATE TRIGGER announce_changed AFTER UPDATE OF scheduled_at ON duetime.river_job FOR EACH ROW
    WHEN (NEW.finalized_at IS NULL)
    EXECUTE FUNCTION duetime.announce_task();

-- River's list of errors, with one more, and no longer than ten.
CREATE FUNCTION duetime.with_error(errors jsonb[], attempt integer, at timestamptz, error text) RETURNS jsonb[]
LANGUAGE sql STABLE RETURN
    CASE WHEN error IS NULL THEN errors
         ELSE errors[greatest(cardinality(errors) - 8, 1):]
              || jsonb_build_object('at', at, 'attempt', attempt, 'error', error, 'trace', '')
    END;

-- Raises the error for a bad value, in the form that the Go library reads.
-- +goose StatementBegin
CREATE FUNCTION duetime.refuse(code text, field text, cause text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = field || ': ' || cause, SCHEMA = 'duetime', CONSTRAINT = code, COLUMN = field, DETAIL = cause;
END $$;
-- +goose StatementEnd
