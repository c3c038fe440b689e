-- The public SQL functions, for services in any language that want a task to
-- commit with their own writes. They run with their owner's rights, so a
-- service needs USAGE on the schema and EXECUTE on them, and nothing else.
--
-- No code of a caller's may run inside them. A caller can give a type of its own
-- a cast, so an argument that takes any type is never cast, compared or turned into JSON.
--
-- None is ever overloaded, which would make calls and grants ambiguous, or dropped.
-- To change a signature, keep the old one in released.sql: the migration then
-- renames it, and gives its successor the same owner and grants.

-- payload may be text, json or jsonb; text and json arrive byte for byte. The
-- numbers are bigints because drivers send them so, and narrower ones are widened.
-- A null run_at is taken for a mistake, so its default is an instant that nobody gives.
CREATE FUNCTION duetime.schedule(key text DEFAULT gen_random_uuid()::text, run_at timestamptz DEFAULT '4713-01-01 00:00:00+00 BC',
    url text DEFAULT NULL, executor text DEFAULT NULL,
    payload anycompatible DEFAULT NULL::text, group_name text DEFAULT NULL, queue text DEFAULT NULL,
    priority bigint DEFAULT NULL, on_conflict text DEFAULT NULL, max_attempts bigint DEFAULT NULL,
    delay interval DEFAULT NULL, method text DEFAULT NULL, headers jsonb DEFAULT NULL, body text DEFAULT NULL, async boolean DEFAULT NULL,
    retry jsonb DEFAULT NULL, timeout interval DEFAULT NULL, expires_after interval DEFAULT NULL,
    after text[] DEFAULT NULL, "when" text DEFAULT NULL, register boolean DEFAULT NULL,
    endpoint text DEFAULT NULL, path text DEFAULT NULL, success jsonb DEFAULT NULL,
    serial text DEFAULT NULL, "limit" jsonb DEFAULT NULL, max_wait interval DEFAULT NULL,
    calendar text DEFAULT NULL, working_days bigint DEFAULT NULL,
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
    ELSIF run_at IS NULL AND delay IS NULL AND working_days IS NULL THEN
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
    ELSIF working_days IS NOT NULL AND (run_at IS NOT NULL OR delay IS NOT NULL) THEN
        PERFORM duetime.refuse('invalid_value', 'working_days', 'cannot be given together with run_at or delay');
    ELSIF working_days NOT BETWEEN 0 AND 1000 THEN
        PERFORM duetime.refuse('invalid_value', 'working_days', 'must be 0 to 1000');
    ELSIF working_days IS NOT NULL AND calendar IS NULL THEN
        PERFORM duetime.refuse('invalid_value', 'working_days', 'needs calendar, whose open days it counts');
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
    IF calendar IS NOT NULL THEN
        PERFORM duetime.check_name('calendar', calendar);
        metadata := metadata || jsonb_build_object('format', 24, 'calendar', calendar);
    END IF;
    IF register THEN
        PERFORM duetime.register_pulled(executor);
    END IF;
    added := duetime.add_task(jsonb_strip_nulls(jsonb_build_object(
        'executor', executor, 'queue', coalesce(queue, executor), 'priority', priority, 'on_conflict', on_conflict, 'functions', true,
        'run_at', duetime.instant(run_at), 'delay_us', duetime.duration_us('delay', delay, 0), 'working_days', working_days,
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

-- True means that the task will not run at its old time; false, that it is running, finished or unknown.
CREATE FUNCTION duetime.reschedule(key text, run_at timestamptz) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF run_at IS NULL THEN
        PERFORM duetime.refuse('invalid_value', 'run_at', 'is null');
    END IF;
    RETURN EXISTS (SELECT FROM duetime.update_task(key, jsonb_build_object('run_at', duetime.instant(run_at)), 'sql:' || session_user)
                   WHERE verdict = 'changed');
END $$;
REVOKE ALL ON FUNCTION duetime.reschedule FROM PUBLIC;

-- True means that the task is cancelled, now or earlier, and will never start; false,
-- that it is running (and is asked to stop), has succeeded or failed, or is unknown.
CREATE FUNCTION duetime.cancel(key text) RETURNS boolean
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS
    'SELECT EXISTS (SELECT FROM duetime.cancel_task($1, ''sql:'' || session_user) WHERE state = ''cancelled'')';
REVOKE ALL ON FUNCTION duetime.cancel FROM PUBLIC;

CREATE FUNCTION duetime.cancel_group(name text, OUT cancelled integer, OUT running integer)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS
    'SELECT * FROM duetime.cancel_task_groups(ARRAY[$1], ''{}'', '''', ''sql:'' || session_user)';
REVOKE ALL ON FUNCTION duetime.cancel_group FROM PUBLIC;

-- The task that a key addresses, or no row. An encrypted result is left out, with a warning.
CREATE FUNCTION duetime.get(key text) RETURNS TABLE (state text, due_at timestamptz, attempts integer, last_error text, result json)
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job duetime.river_job;
BEGIN
    FOR job IN SELECT * FROM duetime.task(key) LOOP
        state := duetime.task_state(job.state);
        due_at := job.scheduled_at;
        attempts := job.attempt;
        last_error := job.errors[cardinality(job.errors)] ->> 'error';
        IF duetime.sealed(job.result) THEN
            RAISE WARNING 'the result of task % is encrypted, and SQL cannot open it: read it over HTTP', to_json(key);
        ELSIF job.state = 'completed' THEN
            result := job.result;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
REVOKE ALL ON FUNCTION duetime.get FROM PUBLIC;
