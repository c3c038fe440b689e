-- What becomes of schedules' firings besides their tasks: those that were
-- skipped, and those that wait for another schedule's run.

-- One row for all that a schedule has skipped for one reason between two firings.
CREATE TABLE duetime.skip (
    schedule text COLLATE "C" NOT NULL REFERENCES duetime.schedule ON DELETE CASCADE,
    made_at  timestamptz NOT NULL, -- that of the schedule at the time, or else its created_at
    reason   text NOT NULL,
    first_at timestamptz NOT NULL,
    last_at  timestamptz NOT NULL,
    count    bigint NOT NULL,
    noted_at timestamptz NOT NULL, -- when it last grew
    PRIMARY KEY (schedule, made_at, reason)
);
CREATE INDEX skip_recent ON duetime.skip (noted_at);

-- The counts outlast the rows above, of which only the newest are kept.
CREATE TABLE duetime.skip_total (
    schedule text COLLATE "C" NOT NULL REFERENCES duetime.schedule ON DELETE CASCADE,
    reason   text NOT NULL,
    count    bigint NOT NULL,
    PRIMARY KEY (schedule, reason)
);

-- A schedule that is to fire once the tasks of another's firing have succeeded.
CREATE TABLE duetime.child_firing (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    child   text COLLATE "C" NOT NULL REFERENCES duetime.schedule ON DELETE CASCADE,
    parent  text COLLATE "C" NOT NULL REFERENCES duetime.schedule ON DELETE CASCADE,
    tasks   bigint[] NOT NULL,
    look_at timestamptz NOT NULL -- moved on if the child cannot be fired
);
-- Generated from db/sql, which explains these definitions. Edit them there.

CREATE OR REPLACE FUNCTION duetime.settle_parent() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO duetime.parent_end (parent_id, before_child, state) VALUES (NEW.id, nextval('duetime.river_job_id_seq'), NEW.state);
    PERFORM duetime.notify('duetime.duty', 'dependants');
    IF starts_with(NEW.task_group, 'schedule:') THEN
        PERFORM duetime.notify('duetime.duty', 'child schedules');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION duetime.finish(outcomes jsonb)
RETURNS TABLE (task_id bigint, started_at timestamptz, task_state duetime.river_job_state, next_due timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    at      timestamptz := duetime.clock();
    written integer;
BEGIN
    RETURN QUERY
    WITH owned AS (
        SELECT o.*, j.*, CASE
                WHEN o.outcome = 'succeeded' THEN 'completed'
                WHEN o.outcome = 'detached' THEN 'running'
                WHEN j.asked_to_stop THEN 'cancelled'
                WHEN o.outcome IN ('fatal', 'expired') THEN 'discarded'
                -- A task that has lost its key cannot be cancelled by it, so it must not linger.
                WHEN o.outcome = 'failed' AND (j.attempt >= j.max_attempts OR j.replaced) THEN 'discarded'
                WHEN o.outcome = 'postponed' AND j.replaced THEN 'cancelled'
                WHEN j.scheduled AND o.outcome IN ('failed', 'postponed') AND duetime.outlives_schedule(o.id)
                    THEN CASE o.outcome WHEN 'failed' THEN 'discarded' ELSE 'cancelled' END
                WHEN o.outcome = 'lost' AND j.lost + 1 >= 5 THEN 'discarded'
                WHEN o.outcome IN ('postponed', 'unready') THEN 'scheduled'
                ELSE 'retryable'
            END::duetime.river_job_state AS next_state
        FROM jsonb_to_recordset(outcomes) AS o (id bigint, started_at timestamptz, outcome text, error text,
                                                wait_us float8, until timestamptz, status integer, reply text, result text, version integer),
        LATERAL (
            SELECT ctid AS row_version, attempt, max_attempts, lost, kind, scheduled_at AS was_due, attempted_by[1] AS ran_on,
                   metadata ? 'cancel_attempted_at' AS asked_to_stop, unique_key IS NULL AS replaced, starts_with(task_group, 'schedule:') AS scheduled
            FROM duetime.river_job
            WHERE id = o.id AND duetime.owns(state, attempted_at, o.started_at)
            FOR NO KEY UPDATE SKIP LOCKED) AS j
    ), changed AS (
        -- Joined by ctid, which leaves the planner one plan whatever it believes of the table's size.
        UPDATE duetime.river_job j SET
            state = o.next_state,
            finalized_at = CASE WHEN o.next_state IN ('completed', 'discarded', 'cancelled') THEN at END,
            scheduled_at = CASE
                WHEN o.next_state = 'scheduled' THEN coalesce(o.until, at + duetime.microseconds(coalesce(o.wait_us, 0)))
                WHEN o.next_state = 'retryable' AND o.outcome = 'failed'
                    THEN at + duetime.retry_wait(j.metadata, j.inherited, j.attempt, j.max_attempts, o.wait_us)
                ELSE j.scheduled_at END,
            attempt = j.attempt - (o.outcome IN ('postponed', 'unready', 'expired'))::integer,
            max_attempts = least(j.max_attempts + (o.outcome IN ('interrupted', 'lost'))::integer, 32767),
            lost = CASE o.outcome WHEN 'lost' THEN j.lost + 1 WHEN 'interrupted' THEN j.lost ELSE 0 END,
            result = CASE o.outcome WHEN 'succeeded' THEN o.result END,
            report_within = CASE o.outcome WHEN 'detached' THEN duetime.microseconds(o.wait_us) END,
            report_by = CASE o.outcome WHEN 'detached' THEN at + duetime.microseconds(o.wait_us) END,
            errors = duetime.with_error(j.errors, j.attempt, at, CASE
                WHEN o.next_state = 'cancelled' AND o.asked_to_stop THEN 'cancelled while it was running' || coalesce(': ' || o.error, '')
                WHEN o.next_state = 'cancelled' AND o.replaced THEN 'replaced by a newer task with its key'
                WHEN o.next_state = 'cancelled' THEN 'its schedule was deleted'
                WHEN o.next_state = 'discarded' AND o.outcome = 'lost'
                    THEN format('%s attempts in a row were lost, so it may be what kills the %s; the last: %s',
                                j.lost + 1, CASE WHEN j.taken_at = j.attempted_at THEN 'workers' ELSE 'nodes' END, o.error)
                ELSE o.error END)
        FROM owned o
        WHERE j.ctid = o.row_version
        RETURNING o.*, j.endpoint, CASE WHEN j.gated THEN at WHEN o.next_state IN ('scheduled', 'retryable') THEN j.scheduled_at END AS due_again
    ), history AS (
        INSERT INTO duetime.attempt (task_id, started_at, due_at, finished_at, number, executor, node, outcome, task_state, error, status, reply, endpoint, version)
        SELECT id, started_at, was_due, at, attempt, kind, ran_on,
               CASE outcome WHEN 'fatal' THEN 'failed' ELSE outcome END, next_state, error, status, reply, nullif(endpoint, ''), version
        FROM changed WHERE outcome NOT IN ('detached', 'unready')
        ON CONFLICT DO NOTHING
    )
    SELECT id, started_at, next_state, due_again FROM changed;
    GET DIAGNOSTICS written = ROW_COUNT;

    IF outcomes @? '$[*] ? (@.outcome != "succeeded")' THEN
        PERFORM duetime.trim_history(ARRAY(
            SELECT o.id FROM jsonb_to_recordset(outcomes) AS o (id bigint, outcome text) WHERE o.outcome <> 'succeeded'));
    END IF;

    IF written < jsonb_array_length(outcomes) THEN
        RETURN QUERY
        SELECT o.id, o.started_at, NULL::duetime.river_job_state, NULL::timestamptz
        FROM jsonb_to_recordset(outcomes) AS o (id bigint, started_at timestamptz, outcome text)
        WHERE EXISTS (SELECT FROM duetime.river_job
                      WHERE id = o.id AND duetime.owns(state, attempted_at, o.started_at)
                        AND (o.outcome <> 'detached' OR report_by IS NULL) OFFSET 0);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.is_firing(name text, key text, task_group text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN (
    task_group = ('schedule:' || name) COLLATE "C" AND starts_with(key, name || '@') AND substr(key, length(name) + 2)
        ~ '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T([01][0-9]|2[0-3])(:[0-5][0-9]){2}[.][0-9]{3}Z') IS TRUE;

CREATE OR REPLACE FUNCTION duetime.fired_tasks(name text, since text, before text)
RETURNS TABLE (id bigint, key text, state duetime.river_job_state, errors jsonb[])
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT id, key, state, errors FROM duetime.river_job
    WHERE key >= (name || '@' || since) COLLATE "C" AND key < (name || '@' || before) COLLATE "C"
      AND duetime.is_firing(name, key, task_group);
END;

CREATE OR REPLACE FUNCTION duetime.fired_at(name text, key text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN substr(key, length(name) + 2, 24);

CREATE OR REPLACE FUNCTION duetime.last_failure(task bigint, state duetime.river_job_state) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT coalesce(error, outcome) FROM duetime.attempt
            WHERE state <> 'completed' AND task_id = task AND (outcome = 'failed' OR task_state = 'discarded') IS TRUE
            ORDER BY started_at DESC LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION duetime.schedule_failure(name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    instant text := (
        SELECT duetime.fired_at(name, key) FROM (SELECT id, key, state FROM duetime.fired_tasks(name, '0', ':') ORDER BY key DESC LIMIT 2000) AS newest
        WHERE state = 'completed' OR duetime.last_failure(id, state) IS NOT NULL LIMIT 1);
BEGIN
    RETURN (SELECT min(duetime.last_failure(id, state)) FROM duetime.fired_tasks(name, instant, instant || '~'));
END $$;

CREATE OR REPLACE FUNCTION duetime.made_firings(name text, before timestamptz, max_rows integer)
RETURNS TABLE (at timestamptz, origin text, state text, cause text, task_key text, task_id bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    instant text := coalesce(duetime.shown_instant(before) #>> '{}', ':');
    made    timestamptz;
BEGIN
    FOR n IN 1..max_rows LOOP
        SELECT duetime.fired_at(name, key) INTO instant FROM duetime.fired_tasks(name, '0', instant) ORDER BY key DESC LIMIT 1;
        EXIT WHEN NOT FOUND;
        -- The day is added apart, so that a 31st of February is no error.
        made := overlay(instant PLACING '01' FROM 9)::timestamptz + (substr(instant, 9, 2)::integer - 1) * interval '24 hours';
        -- The task that tells most stands for the firing. A follow-up that was cancelled was only not needed.
        RETURN QUERY
        SELECT DISTINCT ON (t.origin) made, t.origin, t.shown, CASE
                   WHEN t.shown = 'cancelled' THEN t.errors[cardinality(t.errors)] ->> 'error' ELSE duetime.last_failure(t.id, t.state) END,
               t.key::text, t.id
        FROM (SELECT j.id, j.key, j.state, j.errors, duetime.task_state(j.state) AS shown,
                     coalesce(substring(substr(j.key, length(name) + 26) FROM '^:(manual|child)'), '') AS origin
              FROM duetime.fired_tasks(name, instant, instant || '~') AS j) AS t
        ORDER BY t.origin, t.shown = 'cancelled' AND t.key LIKE '%:then',
                 array_position('{running,pending,failed,cancelled,succeeded}', t.shown), t.id;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.record_skips(skips jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    given record;
    total bigint;
BEGIN
    FOR given IN
        SELECT * FROM jsonb_to_recordset(skips) AS s (schedule text COLLATE "C", reason text, first_at timestamptz, last_at timestamptz, count bigint)
    LOOP
        INSERT INTO duetime.skip AS old
        SELECT name, coalesce(made_at, created_at), given.reason,
               date_trunc('milliseconds', given.first_at), date_trunc('milliseconds', given.last_at), given.count, duetime.clock()
        FROM duetime.schedule WHERE name = given.schedule
        ON CONFLICT (schedule, made_at, reason) DO UPDATE SET last_at = excluded.last_at, count = old.count + excluded.count, noted_at = excluded.noted_at
        RETURNING count INTO total;
        CONTINUE WHEN NOT FOUND;
        INSERT INTO duetime.skip_total AS old VALUES (given.schedule, given.reason, given.count)
        ON CONFLICT (schedule, reason) DO UPDATE SET count = old.count + excluded.count;
        IF total = given.count THEN
            DELETE FROM duetime.skip WHERE schedule = given.schedule
              AND made_at <= (SELECT made_at FROM duetime.skip WHERE schedule = given.schedule ORDER BY made_at DESC OFFSET 500 LIMIT 1);
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.schedule_record(name text, made timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN jsonb_build_object(
        'failure', duetime.schedule_failure(name),
        'skipped', (SELECT sum(count) FROM duetime.skip_total WHERE schedule = name COLLATE "C"),
        'skipping', (SELECT jsonb_agg(reason) FROM duetime.skip WHERE schedule = name COLLATE "C" AND made_at = made));
END $$;

CREATE OR REPLACE FUNCTION duetime.failing_runs(ids bigint[]) RETURNS TABLE (task_id bigint, first_failure timestamptz, waiting boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT j.id, history.first_failure, NOT history.postponed AND EXISTS (
        SELECT FROM duetime.river_job WHERE id = j.id AND (finalized_at IS NULL AND state <> 'running') IS TRUE FOR NO KEY UPDATE SKIP LOCKED)
    FROM duetime.river_job j, LATERAL (
        SELECT min(finished_at) FILTER (WHERE outcome = 'failed') AS first_failure,
               (array_agg(outcome ORDER BY started_at DESC))[1] = 'postponed' AS postponed
        FROM duetime.attempt a WHERE a.task_id = j.id) AS history
    WHERE j.id = ANY (ids) AND history.first_failure IS NOT NULL
      AND (j.finalized_at IS NULL AND NOT j.metadata ? 'retry') IS TRUE
      AND NOT EXISTS (SELECT FROM duetime.endpoint e WHERE e.name = j.endpoint AND e.policy ? 'retry' OFFSET 0);
END $$;

CREATE OR REPLACE FUNCTION duetime.give_up_runs(ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at timestamptz := duetime.clock();
BEGIN
    WITH failed AS (
        UPDATE duetime.river_job SET state = 'discarded', finalized_at = at, errors = duetime.with_error(errors, attempt, at,
            'not retried, as its schedule''s next firing was due: ' || duetime.last_failure(id, state))
        WHERE id = ANY (ids) RETURNING *)
    INSERT INTO duetime.attempt (task_id, started_at, due_at, finished_at, number, executor, node, outcome, task_state, error, endpoint)
    SELECT id, at, at, at, attempt + 1, kind, attempted_by[1], 'expired', state, errors[cardinality(errors)] ->> 'error', nullif(endpoint, '')
    FROM failed;
END $$;

CREATE OR REPLACE FUNCTION duetime.await_firing(parent text, children text[], ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    UPDATE duetime.river_job SET awaited = true WHERE id = ANY (ids);
    INSERT INTO duetime.child_firing (child, parent, tasks, look_at)
    SELECT name, parent, ids, duetime.clock() FROM duetime.schedule WHERE name = ANY (children);
END $$;

CREATE OR REPLACE FUNCTION duetime.ready_children() RETURNS TABLE (id bigint, child text, parent text, succeeded boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    at timestamptz := duetime.clock();
BEGIN
    RETURN QUERY
    SELECT c.id, c.child::text, c.parent::text, ends.completed = cardinality(c.tasks) FROM duetime.child_firing c, LATERAL (
        SELECT count(*) FILTER (WHERE finalized_at IS NULL) AS unfinished, count(*) FILTER (WHERE state = 'completed') AS completed
        FROM duetime.river_job j WHERE j.id = ANY (c.tasks)) AS ends
    WHERE c.look_at <= at AND ends.unfinished = 0 ORDER BY c.id LIMIT 100;
END $$;

CREATE OR REPLACE FUNCTION duetime.outlives_schedule(task bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT duetime.is_firing(substr(task_group, 10), key, task_group) AND NOT EXISTS (
                SELECT FROM duetime.schedule s WHERE s.name = substr(j.task_group, 10) AND s.created_at <= j.created_at OFFSET 0)
            FROM duetime.river_job j WHERE id = task);
END $$;

CREATE OR REPLACE FUNCTION duetime.replan_for_calendar() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE duetime.schedule SET look_at = least(look_at, duetime.clock()) WHERE rule ->> 'calendar' = NEW.name AND look_at IS NOT NULL;
    PERFORM duetime.notify('duetime.duty', 'schedules');
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER replan_for_calendar AFTER UPDATE OF modified_at ON duetime.calendar FOR EACH ROW
    EXECUTE FUNCTION duetime.replan_for_calendar();

-- End of the generated part.
