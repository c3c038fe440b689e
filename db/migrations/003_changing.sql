-- Cancelling, moving and running again. Each change is one function over ids
-- that the caller has locked, so that one task, a group and a filter are all
-- changed by the same rule. A function by key returns no row for an unknown key.

-- +goose Up

CREATE FUNCTION duetime.modified(metadata jsonb, actor text, at timestamptz) RETURNS jsonb
LANGUAGE sql STABLE RETURN metadata || jsonb_build_object('modified_by', actor, 'modified_at', at);

-- Cancels the pending tasks, and asks the running ones to stop in the way that
-- River does, so that a cancel from River UI means the same.
-- +goose StatementBegin
CREATE FUNCTION duetime.cancel_tasks(ids bigint[], actor text, cause text DEFAULT NULL, OUT cancelled integer, OUT running integer)
LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz := duetime.clock();
BEGIN
    WITH changed AS (
        UPDATE duetime.river_job SET
            state = CASE state WHEN 'running' THEN state ELSE 'cancelled' END,
            finalized_at = CASE WHEN state <> 'running' THEN at END,
            errors = duetime.with_error(errors, attempt, at,
                CASE WHEN state <> 'running' THEN coalesce(cause, 'cancelled' || coalesce(' by ' || actor, '')) END),
            metadata = duetime.modified(metadata, actor, at) || jsonb_build_object('cancel_attempted_at', at)
        WHERE id = ANY (ids) AND finalized_at IS NULL
        RETURNING state, CASE state WHEN 'running' THEN
            pg_notify('duetime.river_control', json_build_object('action', 'cancel', 'job_id', id, 'queue', queue)::text) END
    )
    SELECT count(*) FILTER (WHERE state = 'cancelled'), count(*) FILTER (WHERE state = 'running')
    INTO cancelled, running FROM changed;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION duetime.cancel_task(task_key text, actor text) RETURNS SETOF duetime.river_job LANGUAGE plpgsql AS $$
DECLARE
    locked bigint := (duetime.lock_task(task_key)).id;
BEGIN
    PERFORM duetime.cancel_tasks(ARRAY[locked], actor);
    RETURN QUERY SELECT * FROM duetime.river_job WHERE id = locked;
END $$;
-- +goose StatementEnd

-- Locks in the order of ids, as everything that waits for several tasks does.
-- +goose StatementBegin
CREATE FUNCTION duetime.cancel_task_groups(names text[], spared bigint[], key_prefix text, actor text,
    OUT cancelled integer, OUT running integer)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO cancelled, running FROM duetime.cancel_tasks(ARRAY(
        SELECT id FROM duetime.river_job
        WHERE task_group = ANY (names) AND finalized_at IS NULL AND id <> ALL (spared) AND starts_with(key, key_prefix) IS TRUE
        ORDER BY id + 0 -- not by way of the primary key
        FOR NO KEY UPDATE), actor);
END $$;
-- +goose StatementEnd

-- Moves the pending tasks to run_at or, if that is null, by shift.
-- +goose StatementBegin
CREATE FUNCTION duetime.move_tasks(ids bigint[], run_at timestamptz, shift interval, actor text) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    at       timestamptz := duetime.clock();
    field    text := CASE WHEN run_at IS NULL THEN 'shift' ELSE 'run_at' END;
    moved    integer;
    earliest timestamptz;
    latest   timestamptz;
BEGIN
    WITH changed AS (
        UPDATE duetime.river_job SET
            scheduled_at = coalesce(run_at, scheduled_at + shift),
            due_at = coalesce(run_at, scheduled_at + shift),
            metadata = duetime.modified(metadata, actor, at)
        WHERE id = ANY (ids) AND finalized_at IS NULL AND state <> 'running'
        RETURNING scheduled_at
    )
    SELECT count(*), min(scheduled_at), max(scheduled_at) INTO moved, earliest, latest FROM changed;
    PERFORM duetime.check_due(field, earliest, at), duetime.check_due(field, latest, at);
    RETURN moved;
END $$;
-- +goose StatementEnd

-- Changes a pending task. change is
--
--   {"run_at" or "delay_us" or "shift_us", "content": {"id", "modified_at", "args", "envelope"}}
--
-- Content is edited by the caller from an earlier read. The verdict is
-- "changed", "refused" if the task is not pending, or "stale" if it is no longer what was read.
-- +goose StatementBegin
CREATE FUNCTION duetime.update_task(task_key text, change jsonb, actor text)
RETURNS TABLE (verdict text, job duetime.river_job) LANGUAGE plpgsql AS $$
DECLARE
    content jsonb := change -> 'content';
BEGIN
    job := duetime.lock_task(task_key);
    IF job.id IS NULL THEN
        RETURN;
    ELSIF job.state = 'running' OR job.finalized_at IS NOT NULL THEN
        verdict := 'refused';
    ELSIF content IS NOT NULL AND (job.id, (job.metadata ->> 'modified_at')::timestamptz)
            IS DISTINCT FROM ((content -> 'id')::bigint, (content ->> 'modified_at')::timestamptz) THEN
        verdict := 'stale';
    ELSE
        IF content IS NOT NULL THEN
            UPDATE duetime.river_job
            SET args = content -> 'args', lane = content -> 'args' ->> 'lane', envelope = content ->> 'envelope',
                metadata = duetime.modified(metadata, actor, duetime.clock())
            WHERE id = job.id;
        END IF;
        IF change ?| ARRAY['run_at', 'delay_us', 'shift_us'] THEN
            PERFORM duetime.move_tasks(ARRAY[job.id],
                coalesce((change ->> 'run_at')::timestamptz, duetime.clock() + duetime.microseconds((change -> 'delay_us')::float8)),
                duetime.microseconds((change -> 'shift_us')::float8), actor);
        END IF;
        SELECT * INTO job FROM duetime.river_job WHERE id = job.id;
        verdict := 'changed';
    END IF;
    RETURN NEXT;
END $$;
-- +goose StatementEnd

-- Whether a task can be made to run now: it is pending or failed, waits for no
-- other task, and its key has not passed to a newer one.
CREATE FUNCTION duetime.runnable(id bigint, state duetime.river_job_state, key text) RETURNS boolean
LANGUAGE sql STABLE RETURN
    (state IN ('available', 'scheduled', 'retryable') OR state = 'discarded' AND duetime.task_id(key) = id) IS TRUE;

-- Makes the runnable tasks due. One that has used up its attempts gets one more.
-- +goose StatementBegin
CREATE FUNCTION duetime.run_tasks(ids bigint[], actor text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    at    timestamptz := duetime.clock();
    count integer;
BEGIN
    UPDATE duetime.river_job SET
        state = 'scheduled',
        -- An overdue task keeps its place in the line.
        scheduled_at = CASE WHEN finalized_at IS NULL THEN least(scheduled_at, at) ELSE at END,
        due_at = at,
        finalized_at = NULL,
        lost = 0,
        max_attempts = least(greatest(max_attempts, attempt + 1), 32767),
        unique_key = sha256(convert_to(key, 'UTF8')),
        metadata = duetime.modified(metadata, actor, at) - 'cancel_attempted_at'
    WHERE id = ANY (ids) AND duetime.runnable(id, state, key);
    GET DIAGNOSTICS count = ROW_COUNT;
    RETURN count;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION duetime.run_task(task_key text, actor text)
RETURNS TABLE (verdict text, job duetime.river_job) LANGUAGE plpgsql AS $$
DECLARE
    locked bigint := (duetime.lock_task(task_key)).id;
BEGIN
    verdict := CASE duetime.run_tasks(ARRAY[locked], actor) WHEN 1 THEN 'changed' ELSE 'refused' END;
    RETURN QUERY SELECT verdict, j FROM duetime.river_job j WHERE id = locked;
END $$;
-- +goose StatementEnd

-- Only River's retry, the button in River UI, makes a task "available". It is
-- an operator's override and may repeat any finished task, but not one that
-- was replaced or still waits. River UI shows this error as a conflict.
-- +goose StatementBegin
CREATE FUNCTION duetime.check_river_retry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.state = 'pending' OR OLD.unique_key IS NULL
       OR EXISTS (SELECT FROM duetime.river_job WHERE key = OLD.key AND id > OLD.id OFFSET 0) THEN
        RAISE unique_violation USING CONSTRAINT = 'river_job_unique_idx',
            MESSAGE = format('task %s was replaced, or still waits for other tasks', OLD.id);
    END IF;
    PERFORM duetime.run_tasks(ARRAY[NEW.id], 'River UI');
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER river_retry AFTER UPDATE OF state ON duetime.river_job FOR EACH ROW
    WHEN (NEW.state = 'available' AND OLD.state <> 'available')
    EXECUTE FUNCTION duetime.check_river_retry();
