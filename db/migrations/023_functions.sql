-- Functions, their versions and their secrets.

CREATE TABLE duetime.function (
    name    text COLLATE "C" PRIMARY KEY,
    version integer NOT NULL -- the current one
);

-- A row is never changed.
CREATE TABLE duetime.function_version (
    id          bigint GENERATED ALWAYS AS IDENTITY, -- unlike name and version, never used again
    name        text COLLATE "C" NOT NULL REFERENCES duetime.function ON DELETE CASCADE,
    version     integer NOT NULL,
    source      text NOT NULL,
    code        text NOT NULL, -- the source as it was compiled then
    source_map  text NOT NULL,
    note        text NOT NULL,
    timeout_us  bigint NOT NULL,
    concurrency integer NOT NULL,
    secrets     text[] NOT NULL,
    created_at  timestamptz NOT NULL,
    created_by  text NOT NULL,
    PRIMARY KEY (name, version)
);

CREATE TABLE duetime.function_secret (
    name        text COLLATE "C" PRIMARY KEY,
    value       text NOT NULL, -- a JSON string, which is sealed if there is a key
    modified_at timestamptz NOT NULL,
    modified_by text NOT NULL
);

ALTER TABLE duetime.attempt ADD COLUMN version integer; -- of the function that it ran
-- Generated from db/sql, which explains these definitions. Edit them there.

DROP FUNCTION duetime.heartbeat(jsonb);

CREATE OR REPLACE FUNCTION duetime.check_task(spec jsonb, place text, at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.check_due(place || 'run_at', (spec ->> 'run_at')::timestamptz, at);
    IF spec ? 'unregistered' THEN
        RETURN;
    END IF;
    IF NOT EXISTS (SELECT FROM duetime.executor WHERE name = spec ->> 'executor')
       AND NOT (spec ? 'functions' AND duetime.is_function(spec ->> 'executor')) THEN
        PERFORM duetime.refuse('unknown_executor', place || 'executor', format('no node or worker has registered %s; the known executors are %s',
            spec -> 'executor', (SELECT string_agg(name, ', ' ORDER BY name) FROM duetime.executors())));
    END IF;
    IF NOT EXISTS (SELECT FROM duetime.river_queue WHERE name = spec ->> 'queue') THEN
        PERFORM duetime.refuse_queue(place || 'queue', spec ->> 'queue');
    END IF;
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
                WHEN o.outcome = 'lost' AND j.lost + 1 >= 5 THEN 'discarded'
                WHEN o.outcome IN ('postponed', 'unready') THEN 'scheduled'
                ELSE 'retryable'
            END::duetime.river_job_state AS next_state
        FROM jsonb_to_recordset(outcomes) AS o (id bigint, started_at timestamptz, outcome text, error text,
                                                wait_us float8, until timestamptz, status integer, reply text, result text, version integer),
        LATERAL (
            SELECT ctid AS row_version, attempt, max_attempts, lost, kind, scheduled_at AS was_due, attempted_by[1] AS ran_on,
                   metadata ? 'cancel_attempted_at' AS asked_to_stop, unique_key IS NULL AS replaced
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
                WHEN o.next_state = 'cancelled' THEN 'replaced by a newer task with its key'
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

CREATE OR REPLACE FUNCTION duetime.executors() RETURNS TABLE (name text)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT name FROM duetime.executor UNION SELECT name COLLATE "default" FROM duetime.function;
END;

CREATE OR REPLACE FUNCTION duetime.is_function(executor_name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM duetime.function WHERE name = executor_name COLLATE "C");
END $$;

CREATE OR REPLACE FUNCTION duetime.has_unfinished(executor_name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM duetime.queues_of(executor_name) AS name, unnest('{running,retryable,pending,available,scheduled}'::duetime.river_job_state[]) AS unfinished,
             LATERAL (SELECT FROM duetime.river_job WHERE kind = executor_name AND queue = name AND state = unfinished
                      ORDER BY kind, queue, state, scheduled_at LIMIT 1) AS j);
END $$;

CREATE OR REPLACE FUNCTION duetime.check_function_ticket(ticket text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    named record := duetime.open_ticket(ticket);
BEGIN
    IF (CASE WHEN named.id = 0 THEN named.started_at > clock_timestamp() - interval '1 hour' ELSE (
        SELECT duetime.is_function(kind) FROM duetime.river_job WHERE id = named.id AND duetime.owns(state, attempted_at, named.started_at)) END) IS NOT TRUE THEN
        PERFORM duetime.refuse_attempt_over(named.id);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.function_add(spec jsonb, ticket text, OUT verdict text, OUT job duetime.river_job)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added record;
BEGIN
    PERFORM duetime.check_function_ticket(ticket);
    added := duetime.add_task(spec);
    verdict := added.verdict;
    job := added.job;
END $$;
REVOKE ALL ON FUNCTION duetime.function_add FROM PUBLIC;

CREATE OR REPLACE FUNCTION duetime.function_cancel(task_key text, actor text, ticket text) RETURNS SETOF duetime.river_job
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.check_function_ticket(ticket);
    RETURN QUERY SELECT * FROM duetime.cancel_task(task_key, actor);
END $$;
REVOKE ALL ON FUNCTION duetime.function_cancel FROM PUBLIC;

CREATE OR REPLACE FUNCTION duetime.function_complete(ticket text, result text, version integer) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named    record := duetime.open_ticket(ticket);
    outcome  jsonb := jsonb_build_object(
        'id', named.id, 'started_at', duetime.instant(named.started_at), 'outcome', 'succeeded', 'result', nullif(result, ''), 'version', version);
    finished record;
BEGIN
    SELECT task_state, next_due INTO finished FROM duetime.finish(jsonb_build_array(outcome)) LIMIT 1;
    IF finished.task_state IS NULL AND duetime.end_attempt(outcome) IS NULL THEN -- which waits for a caller's lock
        PERFORM duetime.refuse_attempt_over(named.id);
    END IF;
    RETURN finished.next_due;
END $$;
REVOKE ALL ON FUNCTION duetime.function_complete FROM PUBLIC;

CREATE OR REPLACE FUNCTION duetime.admit_function_role(role_name text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    roles  oid[] := ARRAY(SELECT oid FROM pg_roles WHERE pg_has_role(role_name::name, oid, 'MEMBER'));
    grants text := format('GRANT USAGE ON SCHEMA duetime TO %1$I; GRANT EXECUTE ON FUNCTION '
                          'duetime.function_add, duetime.function_cancel, duetime.function_complete TO %1$I', role_name);
BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE oid = ANY (roles)
               AND (rolsuper OR rolcreaterole OR rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files'))) THEN
        RETURN 'is a superuser, or can make roles or reach the server''s files';
    ELSIF EXISTS (SELECT FROM unnest(roles) AS r, pg_class c WHERE c.relnamespace = 'duetime'::regnamespace AND c.relkind = 'r'
                  AND (has_any_column_privilege(r, c.oid, 'SELECT, INSERT, UPDATE') OR has_table_privilege(r, c.oid, 'DELETE, TRUNCATE, TRIGGER'))) THEN
        RETURN 'has rights on duetime''s tables';
    END IF;

    FOR granted IN 0..1 LOOP
        IF has_schema_privilege(role_name::name, 'duetime', 'USAGE') AND (
            SELECT bool_and(has_function_privilege(role_name::name, f::regproc, 'EXECUTE'))
            FROM unnest('{duetime.function_add,duetime.function_cancel,duetime.function_complete}'::text[]) AS f) THEN
            RETURN NULL;
        END IF;
        EXIT WHEN granted = 1;
        BEGIN
            PERFORM pg_advisory_xact_lock(1685415284, 0); -- Two grants at once would fail.
            EXECUTE grants;
        EXCEPTION WHEN insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
    RETURN 'needs a grant that duetime''s own role cannot give: ' || grants;
END $$;

CREATE OR REPLACE FUNCTION duetime.heartbeat(given jsonb,
    OUT alive boolean, OUT stopping bigint[], OUT last_death timestamptz, OUT late_report boolean, OUT clock timestamptz, OUT made_queues text[],
    OUT functions jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
#variable_conflict use_column
DECLARE
    at      timestamptz := clock_timestamp();
    expires timestamptz := at + duetime.microseconds((given -> 'lease_us')::float8);
BEGIN
    -- A heartbeat that a crash loses is sent again in a second.
    SET LOCAL synchronous_commit = off;

    UPDATE duetime.node SET heartbeat_at = at, expires_at = expires, running = (given -> 'running')::integer, queues = given -> 'queues',
                            executors = ARRAY(SELECT jsonb_array_elements_text(given -> 'executors'))
    WHERE id = given ->> 'id' AND died_at IS NULL;
    alive := FOUND;
    IF NOT alive THEN
        -- It was only frozen or cut off, so the tasks that were lost with it did not kill it.
        UPDATE duetime.river_job SET lost = lost - 1 WHERE id = ANY (ARRAY(
            SELECT j.id FROM duetime.attempt a, LATERAL (
                SELECT id FROM duetime.river_job
                WHERE id = a.task_id AND lost > 0 AND finalized_at IS NULL FOR NO KEY UPDATE SKIP LOCKED) AS j
            WHERE a.finished_at >= (SELECT died_at FROM duetime.node WHERE id = given ->> 'id')
              AND a.node = given ->> 'id' AND a.outcome = 'lost'));

        -- A node of the release names no format.
        INSERT INTO duetime.node (id, version, format, executors, queues, running, heartbeat_at, expires_at)
        VALUES (given ->> 'id', given ->> 'version', coalesce((given -> 'format')::integer, 15),
                ARRAY(SELECT jsonb_array_elements_text(given -> 'executors')), given -> 'queues', 0, at, expires)
        ON CONFLICT (id) DO UPDATE SET format = excluded.format, heartbeat_at = at, expires_at = expires, died_at = NULL;
    END IF;

    clock := duetime.clock();
    SELECT ARRAY(SELECT j.id FROM jsonb_array_elements(given -> 'held') AS held, LATERAL (
                     SELECT id FROM duetime.river_job
                     WHERE id = held::bigint AND (state = 'running' AND metadata ? 'cancel_attempted_at') IS TRUE OFFSET 0) AS j),
           (SELECT max(expires_at) FROM duetime.node WHERE expires_at < at AND coalesce(died_at, at) > at - interval '10 minutes'),
           EXISTS (SELECT FROM duetime.reports_due(clock - (expires - at), clock)),
           ARRAY(SELECT name FROM duetime.made_queue q WHERE NOT deleted AND NOT EXISTS (SELECT FROM duetime.executor WHERE name = q.name)
                 AND NOT duetime.is_function(name)),
           (SELECT coalesce(jsonb_agg(jsonb_build_object('name', name, 'concurrency', v.concurrency, 'timeout_us', v.timeout_us) ORDER BY name), '[]')
            FROM duetime.function f, LATERAL (
                SELECT concurrency, timeout_us FROM duetime.function_version WHERE name = f.name AND version = f.version OFFSET 0) AS v)
    INTO stopping, last_death, late_report, made_queues, functions;
END $$;

CREATE OR REPLACE FUNCTION duetime.schedule(key text DEFAULT gen_random_uuid()::text, run_at timestamptz DEFAULT '4713-01-01 00:00:00+00 BC',
    url text DEFAULT NULL, executor text DEFAULT NULL,
    payload anycompatible DEFAULT NULL::text, group_name text DEFAULT NULL, queue text DEFAULT NULL,
    priority bigint DEFAULT NULL, on_conflict text DEFAULT NULL, max_attempts bigint DEFAULT NULL,
    delay interval DEFAULT NULL, method text DEFAULT NULL, headers jsonb DEFAULT NULL, body text DEFAULT NULL, async boolean DEFAULT NULL,
    retry jsonb DEFAULT NULL, timeout interval DEFAULT NULL, expires_after interval DEFAULT NULL,
    after text[] DEFAULT NULL, "when" text DEFAULT NULL, register boolean DEFAULT NULL,
    endpoint text DEFAULT NULL, path text DEFAULT NULL, success jsonb DEFAULT NULL,
    serial text DEFAULT NULL, "limit" jsonb DEFAULT NULL, max_wait interval DEFAULT NULL,
    OUT id bigint, OUT created boolean, OUT state text, OUT due_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    json_text text := duetime.json_text(payload);
    metadata  jsonb := jsonb_build_object('created_by', 'sql:' || session_user);
    callback  record;
    added     record;
BEGIN
    PERFORM duetime.check_name('key', key), duetime.check_json('payload', json_text, 256);
    PERFORM duetime.check_name('group_name', group_name) WHERE group_name IS NOT NULL;
    executor := coalesce(executor, 'webhook');
    IF url IS NOT NULL AND endpoint IS NOT NULL OR executor <> 'webhook' AND endpoint IS NOT NULL THEN
        PERFORM duetime.refuse('invalid_value', 'endpoint', 'cannot be given together with url or executor');
    ELSIF (executor = 'webhook') <> (coalesce(url, endpoint) IS NOT NULL) THEN
        PERFORM duetime.refuse('invalid_value', 'url', 'give either url or endpoint, for a callback, or executor');
    ELSIF run_at IS NULL AND delay IS NULL THEN
        PERFORM duetime.refuse('invalid_value', 'run_at', 'is null; leave it out for a task that is due at once');
    ELSIF priority NOT BETWEEN 1 AND 4 THEN
        PERFORM duetime.refuse('invalid_value', 'priority', 'must be 1 (first) to 4');
    ELSIF on_conflict NOT IN ('keep', 'error', 'replace', 'once', 'debounce') THEN
        PERFORM duetime.refuse('invalid_value', 'on_conflict', 'must be keep, error, replace, once or debounce');
    ELSIF max_wait IS NOT NULL AND on_conflict IS DISTINCT FROM 'debounce' THEN
        PERFORM duetime.refuse('invalid_value', 'max_wait', 'needs on_conflict debounce');
    END IF;
    run_at := nullif(run_at, '4713-01-01 00:00:00+00 BC');
    IF run_at IS NOT NULL AND delay IS NOT NULL THEN
        PERFORM duetime.refuse('invalid_value', 'run_at', 'cannot be given together with delay');
    END IF;

    callback := duetime.callback(url, endpoint, path, method, headers, json_text, body, async, success);
    IF num_nonnulls(max_attempts, retry, timeout, expires_after, after, "when", max_wait) > 0 THEN
        metadata := metadata || duetime.awaiting(after, "when") || jsonb_build_object('retry', duetime.retry_policy(retry, max_attempts),
            'timeout_us', duetime.duration_us('timeout', timeout, 1), 'expires_after_us', duetime.duration_us('expires_after', expires_after, 1),
            'max_wait_us', duetime.duration_us('max_wait', max_wait, 1));
    END IF;
    IF num_nonnulls(endpoint, callback.success, serial, "limit", metadata -> 'retry' ->> 'delays_us') > 0 THEN
        PERFORM duetime.check_name('serial', serial) WHERE serial IS NOT NULL;
        metadata := metadata || jsonb_build_object('format', 22, 'endpoint', endpoint, 'serial', serial, 'limit', duetime.checked_limit("limit"));
    END IF;
    IF register THEN
        PERFORM duetime.register_pulled(executor);
    END IF;
    added := duetime.add_task(jsonb_strip_nulls(jsonb_build_object(
        'executor', executor, 'queue', coalesce(queue, executor), 'priority', priority, 'on_conflict', on_conflict, 'functions', true,
        'run_at', duetime.instant(run_at), 'delay_us', duetime.duration_us('delay', delay, 0),
        'args', jsonb_build_object('key', key, 'group', group_name, 'payload', callback.payload, 'lane', callback.lane),
        'envelope', callback.envelope, 'metadata', metadata)));
    IF added.verdict = 'key_held' THEN
        RAISE unique_violation USING MESSAGE = format('another task holds the key %s', to_json(key));
    END IF;
    id := (added.job).id;
    created := added.verdict = 'created';
    state := duetime.task_state((added.job).state);
    due_at := (added.job).scheduled_at;
END $$;
REVOKE ALL ON FUNCTION duetime.schedule FROM PUBLIC;

CREATE OR REPLACE FUNCTION duetime.delete_queue(queue_name text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM duetime.river_queue WHERE name = queue_name) THEN
        RETURN 'unknown';
    ELSIF EXISTS (SELECT FROM duetime.executors() WHERE name = queue_name) THEN
        RETURN 'executor';
    ELSIF EXISTS (SELECT FROM duetime.node, jsonb_array_elements(queues) AS worked
                  WHERE died_at IS NULL AND expires_at > now() AND worked ->> 'name' = queue_name AND NOT worked ? 'made') THEN
        RETURN 'named';
    ELSIF duetime.has_tasks(queue_name) THEN
        RETURN 'tasks';
    END IF;
    INSERT INTO duetime.made_queue VALUES (queue_name, true) ON CONFLICT (name) DO UPDATE SET deleted = true;
    DELETE FROM duetime.river_queue WHERE name = queue_name;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION duetime.register_pulled(executor_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM duetime.executor WHERE name = executor_name) AND NOT duetime.is_function(executor_name) THEN
        PERFORM duetime.check_executor_name('executor', executor_name);
        INSERT INTO duetime.executor (name, pulled) VALUES (executor_name, true) ON CONFLICT DO NOTHING;
        INSERT INTO duetime.river_queue (name) VALUES (executor_name) ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.admit_taker(executor_name text, may_register boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE coalesce((SELECT pulled FROM duetime.executor WHERE name = executor_name), CASE WHEN duetime.is_function(executor_name) THEN false END)
    WHEN true THEN
        NULL;
    WHEN false THEN
        PERFORM duetime.refuse('run_by_nodes', 'executor', format('%s is run by nodes, so workers cannot take its tasks', executor_name));
    ELSE
        IF NOT may_register THEN
            PERFORM duetime.refuse('outside_prefix', 'executor', format('%s is not registered, and is not under this caller''s prefix', executor_name));
        END IF;
        PERFORM duetime.register_pulled(executor_name);
    END CASE;
END $$;

-- End of the generated part.
