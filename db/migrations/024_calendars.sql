-- Calendars: the times at which tasks may start.

-- Taking this lock first, the migration holds nothing while it waits.
LOCK TABLE duetime.river_job IN ACCESS EXCLUSIVE MODE;

CREATE TABLE duetime.calendar (
    name        text COLLATE "C" PRIMARY KEY,
    timezone    text NOT NULL,
    weekdays    integer[] NOT NULL,   -- those that are open; Sunday is 0
    dates       jsonb NOT NULL,       -- whether each is open: {"2027-02-07": true, "*-12-25": false, "*-*-01": false}
    hours       integer[][] NOT NULL, -- spans, in seconds from an open day's midnight; one that ends on the next day ends after 86400
    created_at  timestamptz NOT NULL,
    created_by  text NOT NULL,
    modified_at timestamptz,
    modified_by text NOT NULL DEFAULT ''
);

ALTER TABLE duetime.river_job ADD COLUMN calendar text COLLATE "C";
CREATE INDEX task_by_calendar ON duetime.river_job (calendar, scheduled_at) WHERE calendar IS NOT NULL AND finalized_at IS NULL;

-- A claim has passed over the tasks of a closed calendar that were due by an instant. db/sql/closing.sql explains it.
CREATE TABLE duetime.calendar_backlog (
    calendar text COLLATE "C" NOT NULL,
    due_by   timestamptz NOT NULL
);
CREATE INDEX calendar_backlog_by_time ON duetime.calendar_backlog (due_by);
ALTER TABLE duetime.calendar_backlog REPLICA IDENTITY FULL;

-- Those that it or its tasks use. Its template may be sealed.
ALTER TABLE duetime.schedule ADD COLUMN calendars text[] NOT NULL DEFAULT '{}';

-- Whoever may write tasks or schedules now needs these tables, even a role that was denied others.
DO $$
DECLARE
    grantee_name text;
BEGIN
    FOR grantee_name IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM pg_class, aclexplode(relacl)
        WHERE oid IN ('duetime.river_job'::regclass, 'duetime.schedule'::regclass) AND privilege_type = 'UPDATE'
    LOOP
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON duetime.calendar_backlog TO %s', grantee_name);
        EXECUTE format('GRANT SELECT ON duetime.calendar TO %s', grantee_name);
    END LOOP;
END $$;

-- No release has this signature of duetime.schedule. Its grants pass to the next by way of the release's.
SELECT duetime.copy_rights('duetime.schedule', 'duetime.schedule_015');
DROP FUNCTION duetime.schedule;

-- Generated from db/sql, which explains these definitions. Edit them there.

DROP FUNCTION duetime.choose_tasks(text,text,text[],integer,integer[],jsonb,text[],boolean,text,duetime.place[],text,boolean,integer);

DROP FUNCTION duetime.new_task(jsonb,timestamp with time zone);

DROP FUNCTION duetime.pass_gates(tid[],timestamp with time zone);

DROP FUNCTION duetime.tasks_at(text,duetime.place[],timestamp with time zone);

CREATE OR REPLACE FUNCTION duetime.add_task(spec jsonb, place text DEFAULT '', OUT verdict text, OUT job duetime.river_job)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at          timestamptz := duetime.clock();
    task_key    text := spec -> 'args' ->> 'key';
    on_conflict text := coalesce(spec ->> 'on_conflict', 'keep');
    parents     bigint[];
    predecessor bigint;
    serial_name text;
    gate_name   text;
    parked      boolean;
BEGIN
    IF NOT spec ? 'unregistered' OR NOT duetime.plausible((spec ->> 'run_at')::timestamptz, at) THEN
        PERFORM duetime.check_task(spec, place, at);
    END IF;
    IF spec -> 'metadata' ? 'calendar' THEN
        spec := duetime.on_calendar(spec, place, at);
    END IF;
    IF spec -> 'metadata' ? 'after' THEN
        parents := duetime.lock_parents(spec -> 'metadata' -> 'after', place);
    END IF;

    LOOP
        IF on_conflict = 'debounce' THEN
            job := duetime.lock_task(task_key);
            IF job.id IS NOT NULL AND duetime.can_absorb(job, spec) THEN
                PERFORM duetime.admit_spec(spec, place, at);
                job := duetime.absorb(job, spec, at);
                verdict := 'debounced';
                RETURN;
            END IF;
            predecessor := duetime.lock_predecessor(job);
            PERFORM duetime.take_key(job.id, true, spec) WHERE job.unique_key IS NOT NULL;
            spec := jsonb_strip_nulls(jsonb_set(spec, '{metadata,follows}', coalesce(to_jsonb(predecessor), 'null')) || jsonb_build_object(
                'run_at', duetime.instant(duetime.debounced_due(spec, at, at)), 'held', predecessor));
            IF spec -> 'metadata' ? 'calendar' THEN
                spec := duetime.on_calendar(spec, place, at); -- max_wait may have brought it into closed time.
            END IF;
        END IF;
        IF spec -> 'metadata' ? 'format' THEN
            serial_name := NULL;
            gate_name := NULL;
            IF parents IS NULL AND predecessor IS NULL THEN
                serial_name := spec -> 'metadata' ->> 'serial';
                SELECT spot.gate, spot.parked INTO gate_name, parked FROM duetime.line_up(NULL, spec -> 'metadata', spec ->> 'queue', spec ->> 'executor',
                    coalesce((spec -> 'priority')::integer, 1), duetime.due_of(spec, at), at) AS spot;
                spec := CASE WHEN parked THEN spec || '{"held": true}' ELSE spec - 'held' END;
            END IF;
        END IF;

        INSERT INTO duetime.river_job (kind, queue, priority, args, key, task_group, lane, metadata, envelope,
            size, node, max_attempts, state, created_at, scheduled_at, due_at, unique_key, unique_states, format, endpoint, calendar, serial, gate, gated)
        SELECT *, serial_name, gate_name, coalesce(serial_name, gate_name) IS NOT NULL FROM duetime.new_task(spec, at)
        ON CONFLICT (unique_key)
            WHERE unique_key IS NOT NULL AND unique_states IS NOT NULL AND duetime.river_job_state_in_bitmask(unique_states, state)
            DO NOTHING
        RETURNING * INTO job;
        IF FOUND THEN
            IF parents IS NOT NULL THEN
                PERFORM duetime.await_parents(job.id, parents);
            END IF;
            IF predecessor IS NOT NULL THEN
                PERFORM duetime.await_predecessor(job.id, predecessor);
            END IF;
            IF job.format IS NOT NULL THEN
                PERFORM duetime.admit_spec(spec, place, at);
            END IF;
            verdict := 'created';
            RETURN;
        END IF;

        CONTINUE WHEN on_conflict = 'debounce';

        -- Keeping takes no lock, so a repeated request never delays the holder.
        SELECT * INTO job FROM duetime.task(task_key);
        IF on_conflict = 'once' AND FOUND THEN
            PERFORM duetime.await_replica();
            verdict := 'kept';
            RETURN;
        END IF;
        -- The holder has let go meanwhile. Only a job from River's client can hold its key after failing.
        CONTINUE WHEN NOT FOUND OR NOT duetime.river_job_state_in_bitmask(job.unique_states, job.state);
        IF on_conflict <> 'replace' AND (job.finalized_at IS NULL OR job.state = 'completed' AND job.finalized_at > at - interval '10 minutes') THEN
            PERFORM duetime.await_replica();
            verdict := CASE on_conflict WHEN 'error' THEN 'key_held' ELSE 'kept' END;
            RETURN;
        END IF;

        PERFORM duetime.take_key(job.id, on_conflict = 'replace', spec);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.add_tasks(batch jsonb)
RETURNS TABLE (n integer, verdict text, job duetime.river_job)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at       timestamptz := duetime.clock();
    specs    jsonb[] := ARRAY(SELECT jsonb_array_elements(batch));
    ids      bigint[] := ARRAY(SELECT nextval('duetime.river_job_id_seq') FROM generate_series(1, cardinality(specs)));
    -- A task that waits may name an earlier one of the batch, or stand in line behind it, so order matters.
    in_order boolean := batch @? '$[*].metadata.after' OR batch @? '$[*].on_conflict ? (@ == "debounce")';
    inserted integer := 0;
    spec     jsonb;
    added    record;
BEGIN
    IF NOT in_order AND batch @? '$[*].metadata.format' THEN
        in_order := batch @? '$[*].metadata ? (exists(@.serial) || exists(@.limit))' OR EXISTS (
            SELECT FROM (SELECT DISTINCT s -> 'metadata' ->> 'endpoint', s ->> 'executor' FROM unnest(specs) AS s) AS given (endpoint, executor)
            WHERE endpoint IS NOT NULL -- One that is unknown is refused on the other way.
              AND (executor <> 'webhook' OR NOT EXISTS (SELECT FROM duetime.endpoint e WHERE e.name = given.endpoint COLLATE "C" AND NOT e.limited)));
    END IF;
    IF NOT in_order THEN
        -- One spec stands for all that are alike.
        PERFORM duetime.check_task(specs[i], format('tasks[%s].', i - 1), at)
        FROM (SELECT min(i) AS i FROM unnest(specs) WITH ORDINALITY AS given (s, i)
              GROUP BY (s ->> 'executor') COLLATE "C", (s ->> 'queue') COLLATE "C",
                       s ? 'unregistered', duetime.plausible((s ->> 'run_at')::timestamptz, at)
              ORDER BY 1) AS unlike;
        IF batch @? '$[*].metadata.calendar' THEN
            specs := ARRAY(SELECT CASE WHEN s -> 'metadata' ? 'calendar' THEN duetime.on_calendar(s, format('tasks[%s].', i - 1), at) ELSE s END
                           FROM unnest(specs) WITH ORDINALITY AS given (s, i));
        END IF;

        -- Keys go in sorted, so two batches cannot deadlock over them.
        RETURN QUERY
        INSERT INTO duetime.river_job AS j (id, kind, queue, priority, args, key, task_group, lane, metadata, envelope,
            size, node, max_attempts, state, created_at, scheduled_at, due_at, unique_key, unique_states, format, endpoint, calendar)
        SELECT given.id, task.* FROM unnest(ids, specs) AS given (id, s), duetime.new_task(given.s, at) AS task
        ORDER BY task.key COLLATE "C", given.id
        ON CONFLICT (unique_key)
            WHERE unique_key IS NOT NULL AND unique_states IS NOT NULL AND duetime.river_job_state_in_bitmask(unique_states, state)
            DO NOTHING
        RETURNING width_bucket(j.id, ids), 'created'::text, j;
        GET DIAGNOSTICS inserted = ROW_COUNT;
    END IF;
    IF inserted = cardinality(specs) THEN
        RETURN;
    END IF;

    FOR n, spec IN
        SELECT given.i, given.s FROM unnest(ids, specs) WITH ORDINALITY AS given (id, s, i)
        WHERE NOT EXISTS (SELECT FROM duetime.river_job j WHERE j.id = given.id OFFSET 0)
        ORDER BY CASE WHEN NOT in_order THEN given.s -> 'args' ->> 'key' END COLLATE "C", given.i
    LOOP
        added := duetime.add_task(spec, format('tasks[%s].', n - 1));
        IF added.verdict = 'key_held' THEN
            PERFORM duetime.refuse('key_held', format('tasks[%s].key', n - 1), format('another task holds the key %s', spec -> 'args' -> 'key'));
        END IF;
        verdict := added.verdict;
        job := added.job;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.tasks_at(queue_name text, places duetime.place[], until timestamptz)
RETURNS TABLE (place duetime.place, version tid, written_by xid8, kind text, node text, lost smallint, lane text, share text, large_size integer,
               key text, left_sealed boolean, format smallint, calendar text, serial text)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT (j.priority, j.scheduled_at, j.id, p.onward)::duetime.place, j.ctid, j.written_by, j.kind, j.node, j.lost,
           j.lane, j.metadata ->> 'share', duetime.large_size(j.size, j.args), j.key,
           (j.errors[cardinality(j.errors)] ->> 'error' = duetime.sealed_cause()) IS TRUE AND duetime.sealed(j.args ->> 'payload'), j.format,
           j.calendar, j.serial
    FROM unnest(places) AS p, LATERAL (
        SELECT ctid, priority, scheduled_at, id, written_by, kind, node, lost, lane, metadata, size, args, key, errors, format, calendar, serial FROM duetime.river_job
        WHERE NOT p.onward AND id = p.id AND ( -- by way of the primary key
            state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND priority = p.priority
            AND scheduled_at = p.due_at AND scheduled_at <= until) IS TRUE
        UNION ALL (
        SELECT ctid, priority, scheduled_at, id, written_by, kind, node, lost, lane, metadata, size, args, key, errors, format, calendar, serial FROM duetime.river_job
        WHERE p.onward AND state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND priority = p.priority
          AND (scheduled_at, id) >= (p.due_at, p.id) AND scheduled_at <= until
        ORDER BY scheduled_at, id)) AS j;
END;

CREATE OR REPLACE FUNCTION duetime.calendar_named(wanted text) RETURNS duetime.calendar
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c duetime.calendar;
BEGIN
    SELECT * INTO c FROM duetime.calendar WHERE name = wanted COLLATE "C";
    c.dates := c.dates #> '{}';
    RETURN c;
END $$;

CREATE OR REPLACE FUNCTION duetime.calendar_horizon() RETURNS interval LANGUAGE sql IMMUTABLE RETURN 3653 * interval '24 hours';

CREATE OR REPLACE FUNCTION duetime.open_day(dates jsonb, weekdays integer[], day timestamp) RETURNS boolean
LANGUAGE sql STABLE RETURN coalesce(
    coalesce(dates -> to_char(day, 'YYYY-MM-DD'), dates -> to_char(day, '*-MM-DD'), dates -> to_char(day, '*-*-DD'))::boolean,
    date_part('dow', day)::integer = ANY (weekdays));

CREATE OR REPLACE FUNCTION duetime.utc_offset(at timestamptz, zone text) RETURNS interval
LANGUAGE sql IMMUTABLE RETURN (at AT TIME ZONE zone) - (at AT TIME ZONE 'UTC');

CREATE OR REPLACE FUNCTION duetime.first_when(c duetime.calendar, wanted_open boolean, at timestamptz, until timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    midnight timestamp;
    second   integer; -- of the day
    edge     integer;
    is_open  boolean;
    span     integer[];
    step     integer;
    same     integer;
    middle   integer;
BEGIN
    WHILE at <= until AND c.name IS NOT NULL LOOP
        midnight := date_trunc('day', at AT TIME ZONE c.timezone);
        second := floor(date_part('epoch', (at AT TIME ZONE c.timezone) - midnight));
        is_open := false;
        edge := 86400;
        FOR shift IN 0..86400 BY 86400 LOOP -- A span of the day before may reach into this one.
            CONTINUE WHEN NOT duetime.open_day(c.dates, c.weekdays, midnight - make_interval(secs => shift));
            FOREACH span SLICE 1 IN ARRAY c.hours LOOP
                IF second < span[1] - shift THEN
                    edge := least(edge, span[1] - shift);
                ELSIF second < span[2] - shift THEN
                    is_open := true;
                    edge := least(edge, span[2] - shift);
                END IF;
            END LOOP;
        END LOOP;
        IF is_open = wanted_open THEN
            RETURN at;
        END IF;

        at := date_trunc('second', at, 'UTC');
        step := edge - second;
        -- PostgreSQL does not tell when the clocks change, so that is found by halving.
        same := CASE WHEN duetime.utc_offset(at + make_interval(secs => step), c.timezone) = duetime.utc_offset(at, c.timezone) THEN step ELSE 0 END;
        WHILE step - same > 1 LOOP
            middle := (same + step) / 2;
            IF duetime.utc_offset(at + make_interval(secs => middle), c.timezone) = duetime.utc_offset(at, c.timezone) THEN
                same := middle;
            ELSE
                step := middle;
            END IF;
        END LOOP;
        at := at + make_interval(secs => step);
    END LOOP;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION duetime.next_open(c duetime.calendar, at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(c.weekdays) = 0 AND NOT jsonb_path_exists(c.dates, '$.keyvalue() ? (@.value == true && (@.key starts with "*" || @.key >= $since))',
            jsonb_build_object('since', to_char((at AT TIME ZONE c.timezone) - interval '1 day', 'YYYY-MM-DD'))) THEN
        RETURN NULL;
    END IF;
    RETURN duetime.first_when(c, true, at, at + duetime.calendar_horizon());
END $$;

CREATE OR REPLACE FUNCTION duetime.closed_time(c duetime.calendar, since timestamptz, until timestamptz) RETURNS interval
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    closed interval := '0';
    opens  timestamptz;
BEGIN
    WHILE since < until LOOP
        opens := coalesce(duetime.first_when(c, true, since, until), until);
        closed := closed + ((opens AT TIME ZONE 'UTC') - (since AT TIME ZONE 'UTC'));
        since := duetime.first_when(c, false, opens, until);
    END LOOP;
    RETURN make_interval(secs => date_part('epoch', closed)); -- A day's length would depend on the session's zone.
END $$;

CREATE OR REPLACE FUNCTION duetime.after_working_days(c duetime.calendar, at timestamptz, days integer) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wall timestamp := at AT TIME ZONE c.timezone;
    last timestamp := wall + duetime.calendar_horizon();
BEGIN
    IF days = 0 THEN
        RETURN at; -- which the clocks may show twice
    END IF;
    WHILE days > 0 AND wall < last LOOP
        wall := wall + interval '1 day';
        days := days - duetime.open_day(c.dates, c.weekdays, wall)::integer;
    END LOOP;
    RETURN CASE WHEN days = 0 THEN wall AT TIME ZONE c.timezone END;
END $$;

CREATE OR REPLACE FUNCTION duetime.calendar_use(calendar_name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN CASE
        WHEN EXISTS (SELECT FROM duetime.schedule WHERE calendar_name = ANY (calendars)) THEN 'schedules'
        WHEN EXISTS (SELECT FROM duetime.river_job WHERE calendar = calendar_name COLLATE "C" AND finalized_at IS NULL) THEN 'tasks' END;
END $$;

CREATE OR REPLACE FUNCTION duetime.move_tasks(ids bigint[], run_at timestamptz, shift interval, actor text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at       timestamptz := duetime.clock();
    field    text := CASE WHEN run_at IS NULL THEN 'shift' ELSE 'run_at' END;
    moved    integer;
    earliest timestamptz;
    latest   timestamptz;
BEGIN
    WITH recorded AS (
        INSERT INTO duetime.task_change (task_id, at, actor, action, old, new)
        SELECT id, at, actor, 'moved', duetime.shown_instant(scheduled_at), duetime.shown_instant(CASE
            WHEN calendar IS NULL OR NOT duetime.plausible(coalesce(run_at, scheduled_at + shift), at) THEN coalesce(run_at, scheduled_at + shift)
            ELSE duetime.start_time('', calendar, coalesce(run_at, scheduled_at + shift), NULL) END)
        FROM duetime.river_job WHERE id = ANY (ids) AND finalized_at IS NULL AND state <> 'running'
    ), changed AS (
        UPDATE duetime.river_job SET
            scheduled_at = coalesce(run_at, scheduled_at + shift),
            due_at = coalesce(run_at, scheduled_at + shift),
            has_turn = has_turn AND attempted_at IS NOT NULL, -- It had that only to keep its place through a closure.
            metadata = duetime.modified(metadata, actor, at)
        WHERE id = ANY (ids) AND finalized_at IS NULL AND state <> 'running'
        RETURNING scheduled_at
    )
    SELECT count(*), min(scheduled_at), max(scheduled_at) INTO moved, earliest, latest FROM changed;
    PERFORM duetime.check_due(field, earliest, at), duetime.check_due(field, latest, at);
    IF random() < 0.05 THEN
        PERFORM duetime.trim_changes(id) FROM unnest(ids) AS id;
    END IF;
    RETURN moved;
END $$;

CREATE OR REPLACE FUNCTION duetime.update_task(task_key text, change jsonb, actor text)
RETURNS TABLE (verdict text, job duetime.river_job)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    content jsonb := change -> 'content';
BEGIN
    job := duetime.lock_task(task_key);
    IF job.id IS NULL THEN
        RETURN;
    ELSIF (CASE WHEN change ? 'run' THEN NOT duetime.runnable(job.id, job.state, job.key) ELSE job.state = 'running' OR job.finalized_at IS NOT NULL END) THEN
        verdict := 'refused';
    ELSIF content IS NOT NULL AND (job.id, (job.metadata ->> 'modified_at')::timestamptz)
            IS DISTINCT FROM ((content -> 'id')::bigint, (content ->> 'modified_at')::timestamptz) THEN
        verdict := 'stale';
    ELSE
        IF content IS NOT NULL THEN
            PERFORM duetime.edit_task(job, content, actor);
        END IF;
        PERFORM duetime.run_tasks(ARRAY[job.id], actor) WHERE change ? 'run';
        IF change ? 'working_days' THEN
            PERFORM duetime.move_tasks(ARRAY[job.id], duetime.start_time('', job.calendar, duetime.clock(), (change -> 'working_days')::integer), NULL, actor);
        ELSIF change ?| ARRAY['run_at', 'delay_us', 'shift_us'] THEN
            PERFORM duetime.move_tasks(ARRAY[job.id],
                coalesce((change ->> 'run_at')::timestamptz, duetime.clock() + duetime.microseconds((change -> 'delay_us')::float8)),
                duetime.microseconds((change -> 'shift_us')::float8), actor);
        END IF;
        SELECT * INTO job FROM duetime.river_job WHERE id = job.id;
        verdict := 'changed';
    END IF;
    RETURN NEXT;
END $$;

CREATE OR REPLACE FUNCTION duetime.choose_tasks(node_id text, queue_name text, executors text[], max_tasks integer,
    limits integer[], room jsonb, full_lanes text[], take_poison boolean, INOUT seen text, INOUT places duetime.place[],
    key_prefix text DEFAULT '', opens_sealed boolean DEFAULT true, known_format integer DEFAULT 15, passed_over text[] DEFAULT '{}',
    OUT versions tid[], OUT at timestamptz, OUT next_due timestamptz, OUT more boolean, OUT passed boolean, OUT refused boolean, OUT parked text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    allowed  record;
    bookmark record;
    result   record;
    next     duetime.place; -- the task after the last lock, if the reading stopped there
    called   timestamptz;
    answer   record;
    busy     boolean := false; -- more is left of the gates' work than one step does
    judged   record;
    closed   text[]; -- calendars
    deferred tid[];
BEGIN
    at := duetime.clock();
    allowed := duetime.allowance(node_id, queue_name, at, max_tasks);
    refused := allowed.tasks = 0;
    IF refused THEN
        next_due := allowed.free_at;
        more := false;
        passed := false;
        RETURN;
    END IF;
    bookmark := duetime.catch_up(queue_name, seen, places);
    seen := bookmark.seen;
    SELECT c.at INTO called FROM duetime.first_call(queue_name, choose_tasks.at) AS c WHERE known_format > 15;
    IF called <= at THEN
        answer := duetime.answer_calls(queue_name, duetime.recent_calls(at), at);
        busy := answer.answered >= duetime.gate_step();
        bookmark.places := duetime.add_places(bookmark.places, answer.woken);
    END IF;
    places := bookmark.places;

    -- PostgreSQL works out a WITH query only as far as it is read, so the index is read once, to one task past the last lock.
    WITH due AS MATERIALIZED (
        SELECT row_number() OVER (ROWS UNBOUNDED PRECEDING) AS n, place, version, written_by, node, lost, lane, share, large_size, format, calendar
        FROM duetime.tasks_at(queue_name, places, at)
        WHERE (kind = ANY (executors)) IS TRUE -- not by way of an index on kind
          AND (key_prefix = '' OR starts_with(key, key_prefix)) AND (opens_sealed OR NOT left_sealed) AND (format IS NULL OR format <= known_format)
          AND (cardinality(full_lanes) = 0 OR NOT duetime.lanes(lane, share, large_size) && full_lanes)
          AND (calendar IS NULL OR serial IS NOT NULL OR calendar <> ALL (passed_over))
    ), locked AS MATERIALIZED (
        SELECT due.* FROM due, LATERAL (
            SELECT FROM duetime.river_job
            WHERE ctid = due.version -- and unchanged since it was read:
              AND (state IN ('available', 'scheduled', 'retryable') AND written_by IS NOT DISTINCT FROM due.written_by) IS TRUE
            FOR NO KEY UPDATE SKIP LOCKED) AS j
        WHERE (take_poison OR NOT duetime.poison(lost))
          AND (node IS NULL OR node = node_id OR (place).due_at < at - interval '1 second')
        LIMIT allowed.tasks
    ), chosen AS MATERIALIZED (
        SELECT n, version, format, calendar FROM locked WHERE n NOT IN (
            SELECT n FROM (
                SELECT n, sum(l.weight) OVER (PARTITION BY l.name COLLATE "C" ORDER BY n ROWS UNBOUNDED PRECEDING) - l.weight
                          < least(coalesce((room -> l.name)::integer, l.most), 8 << 20) AS fits
                FROM locked, unnest(duetime.lanes(lane, share, large_size) || CASE WHEN duetime.poison(lost) THEN chr(9) END,
                                    ARRAY[1, 1, large_size, large_size, 1], limits || 1) AS l (name, weight, most)
                WHERE l.name IS NOT NULL) AS judged
            WHERE NOT fits)
    ), stop AS MATERIALIZED (
        SELECT count(*) AS locks, CASE WHEN count(*) = allowed.tasks THEN max(n) + 1 END AS n FROM locked
    )
    SELECT ARRAY(SELECT version FROM chosen) AS versions, stop.locks, EXISTS (SELECT FROM chosen WHERE format IS NOT NULL) AS may_be_gated,
           EXISTS (SELECT FROM chosen WHERE calendar IS NOT NULL) AS may_be_closed,
           (SELECT place FROM due WHERE stop.n IS NOT NULL AND n = stop.n LIMIT 1) AS next,
           ARRAY(SELECT ((place).priority, (place).due_at, (place).id, false)::duetime.place
                 FROM (SELECT * FROM due LIMIT stop.n - 1) AS read WHERE n NOT IN (SELECT n FROM chosen)) AS unchosen
    INTO result FROM stop;
    versions := result.versions;
    next := result.next;
    more := next IS NOT NULL OR result.locks > cardinality(versions) OR busy;
    IF cardinality(passed_over) > 0 THEN
        PERFORM duetime.note_backlog(passed_over, at);
    END IF;
    IF result.may_be_closed THEN
        closed := duetime.closed_calendars(versions, at);
        IF next IS NOT NULL AND NOT closed <@ passed_over AND cardinality(passed_over) < 8 THEN -- which bounds the depth
            SELECT * INTO seen, places, versions, at, next_due, more, passed, refused, parked FROM duetime.choose_tasks(node_id, queue_name, executors,
                max_tasks, limits, room, full_lanes, take_poison, seen, places, key_prefix, opens_sealed, known_format, passed_over || closed);
            more := more OR busy;
            RETURN;
        END IF;
    END IF;
    IF result.may_be_gated THEN
        judged := duetime.pass_gates(versions, at, closed);
        parked := judged.parked_lanes;
        IF judged.withheld IS NOT NULL THEN
            versions := ARRAY(SELECT v FROM unnest(versions) AS v WHERE v <> ALL (judged.withheld));
            result.unchosen := result.unchosen || judged.undecided;
            more := more OR judged.undecided IS NOT NULL AND (cardinality(versions) > 0 OR parked IS NOT NULL);
        END IF;
    END IF;
    IF result.may_be_closed THEN
        deferred := duetime.defer_closed(versions, closed, at);
        IF deferred IS NOT NULL THEN
            versions := ARRAY(SELECT v FROM unnest(versions) AS v WHERE v <> ALL (deferred));
            parked := coalesce(parked, '{}');
        END IF;
    END IF;

    -- The priorities that were read to their end go on from now, and the others from where they were.
    places := duetime.places_from(at + interval '1 microsecond');
    IF next IS NOT NULL THEN
        places := places[:next.priority - 1] || next || ARRAY(SELECT p FROM unnest(bookmark.places) AS p WHERE p > next);
    END IF;
    IF cardinality(result.unchosen) > 0 THEN
        places := duetime.tidy_places(result.unchosen || places);
    END IF;

    IF allowed.per_second IS NOT NULL AND result.locks > 0 THEN
        UPDATE duetime.river_queue SET rate_free_at = allowed.free_at + duetime.microseconds(cardinality(versions) * 1e6 / allowed.per_second)
        WHERE ctid = allowed.version;
    END IF;
    passed := NOT more AND cardinality(result.unchosen) > 0;
    IF NOT more THEN
        IF called IS NOT NULL OR result.may_be_gated THEN
            SELECT c.at INTO called FROM duetime.first_call(queue_name, choose_tasks.at) AS c;
            passed := passed OR (called <= at) IS TRUE; -- Another claim may have its gate.
        END IF;
        next_due := least(duetime.first_due(queue_name, at, at + interval '3 seconds'), CASE WHEN called > at THEN called END);
    END IF;
    IF result.may_be_gated THEN
        at := coalesce(judged.passed_at, at); -- or an attempt could seem to start before the last of its serial has ended
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.start_time(place text, calendar_name text, at timestamptz, working_days integer) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c     duetime.calendar := duetime.calendar_named(calendar_name);
    opens timestamptz := duetime.next_open(c, duetime.after_working_days(c, at, coalesce(working_days, 0)));
BEGIN
    IF calendar_name IS NULL THEN
        PERFORM duetime.refuse('invalid_value', place || 'working_days', 'needs calendar, whose open days it counts');
    ELSIF c.name IS NULL THEN
        PERFORM duetime.refuse('unknown_calendar', place || 'calendar', format('no calendar is named %s', to_json(calendar_name)));
    ELSIF opens IS NULL THEN
        PERFORM duetime.refuse('calendar_closed', place || 'calendar', format('%s %s in the ten years from %s', to_json(calendar_name),
            CASE WHEN working_days > 0 THEN format('has fewer than %s open days', working_days) ELSE 'is never open' END, duetime.instant(at)));
    END IF;
    RETURN opens;
END $$;

CREATE OR REPLACE FUNCTION duetime.keep_to_calendar() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c duetime.calendar := duetime.calendar_named(NEW.calendar);
BEGIN
    NEW.scheduled_at := coalesce(duetime.next_open(c, NEW.scheduled_at), NEW.scheduled_at);
    IF NEW.due_at <> OLD.due_at THEN
        NEW.due_at := coalesce(duetime.next_open(c, NEW.due_at), NEW.due_at);
    ELSIF NEW.metadata ? 'expires_after_us' THEN
        NEW.due_at := NEW.due_at + duetime.closed_time(c, greatest(OLD.scheduled_at, OLD.due_at), NEW.scheduled_at);
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER keep_to_calendar BEFORE UPDATE OF scheduled_at ON duetime.river_job FOR EACH ROW
    WHEN (NEW.calendar IS NOT NULL AND NEW.state IN ('scheduled', 'retryable', 'pending'))
    EXECUTE FUNCTION duetime.keep_to_calendar();

CREATE OR REPLACE FUNCTION duetime.closed_calendars(versions tid[], at timestamptz) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT array_agg(calendar)
            FROM (SELECT DISTINCT calendar FROM duetime.river_job WHERE ctid = ANY (versions) AND (calendar IS NOT NULL) IS TRUE OFFSET 0) AS used
            WHERE duetime.first_when(duetime.calendar_named(calendar), true, at, at) IS NULL);
END $$;

CREATE OR REPLACE FUNCTION duetime.note_backlog(calendars text[], due_by timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO duetime.calendar_backlog SELECT unnest(calendars), due_by;
    PERFORM duetime.notify('duetime.duty', 'calendars');
END $$;

CREATE OR REPLACE FUNCTION duetime.defer_tasks(versions tid[], calendar_name text, at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c     duetime.calendar := duetime.calendar_named(calendar_name);
    opens timestamptz := duetime.next_open(c, at + interval '1 microsecond');
    cause text := CASE WHEN opens IS NULL THEN
        format('waiting: its calendar %s %s', to_json(calendar_name), CASE WHEN c.name IS NULL THEN 'does not exist' ELSE 'has no more open time' END) END;
BEGIN
    UPDATE duetime.river_job SET
        scheduled_at = coalesce(opens, at + interval '1 hour'), has_turn = serial IS NOT NULL,
        state = CASE state WHEN 'available' THEN 'scheduled' ELSE state END,
        errors = duetime.with_error(errors, attempt, at, nullif(cause, errors[cardinality(errors)] ->> 'error'))
    WHERE ctid = ANY (versions);
END $$;

CREATE OR REPLACE FUNCTION duetime.defer_closed(versions tid[], closed text[], at timestamptz) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    deferred tid[];
    tasks    record;
BEGIN
    FOR tasks IN
        SELECT calendar, array_agg(ctid) AS versions, bool_or(gate IS NOT NULL AND serial IS NULL) AS in_line FROM duetime.river_job
        WHERE ctid = ANY (defer_closed.versions) AND CASE
            WHEN calendar = ANY (closed) THEN true
            WHEN calendar IS NOT NULL AND duetime.expired(metadata, due_at, at)
                THEN duetime.first_when(duetime.calendar_named(calendar), false, greatest(scheduled_at, due_at), at) IS NOT NULL END
        GROUP BY calendar
    LOOP
        PERFORM duetime.defer_tasks(tasks.versions, tasks.calendar, at);
        deferred := deferred || tasks.versions;
        -- A backlog may be parked behind them, of which claims would see only a few at a time.
        PERFORM duetime.note_backlog(ARRAY[tasks.calendar], at) WHERE tasks.in_line AND tasks.calendar = ANY (closed);
    END LOOP;
    RETURN deferred;
END $$;

CREATE OR REPLACE FUNCTION duetime.in_backlog(calendar_name text, due_by timestamptz) RETURNS TABLE (version tid, due timestamptz)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT ctid, scheduled_at FROM duetime.river_job
    WHERE calendar = calendar_name COLLATE "C" AND finalized_at IS NULL AND scheduled_at <= due_by
      AND (serial IS NULL AND (state IN ('available', 'scheduled', 'retryable') OR gate IS NOT NULL)) IS TRUE;
END;

CREATE OR REPLACE FUNCTION duetime.defer_backlogs(max_tasks integer, since timestamptz) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    backlog  record;
    versions tid[];
    done     integer := 0;
BEGIN
    FOR backlog IN
        SELECT calendar, max(due_by) AS due_by, array_agg(ctid) AS notes
        FROM (SELECT ctid, * FROM duetime.calendar_backlog WHERE due_by >= since FOR UPDATE SKIP LOCKED) AS noted GROUP BY calendar
    LOOP
        versions := ARRAY(
            SELECT b.version FROM duetime.in_backlog(backlog.calendar, backlog.due_by) AS b,
            LATERAL (SELECT FROM duetime.river_job WHERE ctid = b.version AND (state <> 'running' AND finalized_at IS NULL AND scheduled_at = b.due) IS TRUE
                     FOR NO KEY UPDATE SKIP LOCKED) AS j
            LIMIT max_tasks - done);
        PERFORM duetime.defer_tasks(versions, backlog.calendar, greatest(duetime.clock(), backlog.due_by));
        done := done + cardinality(versions);
        EXIT WHEN done = max_tasks;
        DELETE FROM duetime.calendar_backlog
        WHERE ctid = ANY (backlog.notes) AND NOT EXISTS (SELECT FROM duetime.in_backlog(backlog.calendar, backlog.due_by));
    END LOOP;
    RETURN done;
END $$;

CREATE OR REPLACE FUNCTION duetime.absorb(holder duetime.river_job, spec jsonb, at timestamptz) RETURNS duetime.river_job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    actor   text := spec -> 'metadata' ->> 'created_by';
    waiting boolean := holder.state = 'pending' AND holder.gate IS NULL;
    job     duetime.river_job;
BEGIN
    spec := jsonb_set(spec, '{metadata}', jsonb_strip_nulls(
        jsonb_build_object('max_wait_us', holder.metadata -> 'max_wait_us') || (spec -> 'metadata')
        || jsonb_build_object('created_by', holder.metadata -> 'created_by', 'follows', holder.metadata -> 'follows')));
    spec := spec || jsonb_build_object('run_at', duetime.instant(duetime.debounced_due(spec, holder.created_at, at)));

    UPDATE duetime.river_job j SET
        kind = t.kind, queue = t.queue, priority = t.priority, args = t.args, task_group = t.task_group, lane = t.lane,
        metadata = duetime.modified(t.metadata, actor, at), envelope = t.envelope, size = t.size, node = t.node, max_attempts = t.max_attempts,
        scheduled_at = t.scheduled_at, due_at = t.due_at, format = t.format, endpoint = t.endpoint, calendar = t.calendar,
        state = CASE WHEN waiting THEN j.state ELSE 'scheduled' END, serial = NULL, gate = NULL, has_turn = NULL
    FROM duetime.new_task(spec, at) AS t WHERE j.id = holder.id
    RETURNING j.* INTO job;
    PERFORM duetime.line_up_again(ARRAY[job.id]), duetime.record_edit(holder, job, actor, at);
    IF job.scheduled_at <> holder.scheduled_at THEN
        PERFORM duetime.record_change(job.id, at, actor, 'moved', duetime.shown_instant(holder.scheduled_at), duetime.shown_instant(job.scheduled_at));
    END IF;
    SELECT * INTO job FROM duetime.river_job WHERE id = holder.id;
    RETURN job;
END $$;

CREATE OR REPLACE FUNCTION duetime.pass_gates(versions tid[], at timestamptz, closed_calendars text[],
    OUT withheld tid[], OUT undecided duetime.place[], OUT parked_lanes text[], OUT passed_at timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    names     text[] := '{}';        -- the gates that are locked
    states    duetime.gate_state[] := '{}';
    used      boolean[];             -- whether each has let a task through
    executors text[];                -- of a task of each
    task      record;
    gate_name text;
    closed    text;
    g         duetime.gate_state;
    i         integer;
    parked    tid[];
    parked_at text[];
    recalled  text[] := '{}';
BEGIN
    <<tasks>>
    FOR task IN
        SELECT j.ctid, j.id, j.priority, j.scheduled_at, j.queue, j.kind, j.endpoint, j.lane, j.gate, j.metadata -> 'limit' AS figures,
               CASE WHEN j.calendar = ANY (closed_calendars) THEN duetime.gates_of(j.metadata - 'limit', NULL) ELSE duetime.gates_of(j.metadata, e.name) END AS gates,
               duetime.expired(j.metadata, j.due_at, at) AS expired
        FROM duetime.river_job j LEFT JOIN LATERAL (SELECT name FROM duetime.endpoint WHERE name = j.endpoint AND limited OFFSET 0) AS e ON true
        WHERE j.ctid = ANY (versions) AND (j.gated OR e.name IS NOT NULL) ORDER BY j.priority, j.scheduled_at, j.id
    LOOP
        closed := NULL;
        FOREACH gate_name IN ARRAY task.gates LOOP
            i := array_position(names, gate_name);
            IF i IS NULL THEN
                IF (CASE WHEN cardinality(names) < duetime.gate_step() THEN duetime.lock_gate(gate_name) END) IS NOT TRUE THEN
                    withheld := withheld || task.ctid;
                    undecided := undecided || (task.priority, task.scheduled_at, task.id, false)::duetime.place;
                    CONTINUE tasks;
                END IF;
                IF starts_with(gate_name, 'limit ') AND duetime.figures_of(gate_name) IS NULL THEN
                    PERFORM duetime.note_figures(task.figures, at); -- They were forgotten while the limit was idle.
                END IF;
                names := names || gate_name;
                i := cardinality(names);
                states[i] := duetime.read_gate(gate_name, at);
                executors[i] := task.kind;
            END IF;
            IF states[i].room = 0 OR states[i].next <> task.id THEN
                closed := gate_name;
                EXIT;
            END IF;
        END LOOP;

        IF closed IS NOT NULL THEN
            parked := parked || task.ctid;
            parked_at := parked_at || closed;
            g := states[i];
            g.lines := g.lines || (task.queue, task.kind, task.endpoint, task.priority, task.scheduled_at, task.id)::duetime.line;
            states[i] := g;
            parked_lanes := coalesce(parked_lanes, '{}') || array_remove(ARRAY[task.lane], NULL);
            -- It leaves a later gate's line without having used the room that it was woken for.
            IF task.gate <> ALL (task.gates[:array_position(task.gates, closed)] || recalled) THEN
                recalled := recalled || task.gate;
                PERFORM duetime.call_gate(task.gate, task.queue, task.kind, at);
            END IF;
            CONTINUE;
        END IF;
        FOREACH gate_name IN ARRAY task.gates LOOP
            i := array_position(names, gate_name);
            g := states[i];
            g.room := g.room - 1;
            g.holders := g.holders || task.id;
            IF NOT task.expired THEN -- It starts only to fail, which takes nothing of a rate.
                g.started_at := coalesce(g.free_at, at);
                g.free_at := g.free_at + g.spacing;
            END IF;
            states[i] := g;
            used[i] := true;
        END LOOP;
    END LOOP;

    IF parked IS NOT NULL THEN
        UPDATE duetime.river_job j SET state = 'pending', gated = true, gate = p.gate FROM unnest(parked, parked_at) AS p (version, gate)
        WHERE j.ctid = p.version;
        withheld := withheld || parked;
        parked_lanes := ARRAY(SELECT DISTINCT unnest(parked_lanes));
    END IF;
    FOREACH g IN ARRAY states LOOP
        CONTINUE WHEN duetime.serial_of(g.name) IS NOT NULL;
        i := array_position(names, g.name);
        -- No task's end tells of the room that a rate makes, or of more than one step has woken tasks for.
        IF cardinality(g.lines) > 0 AND (g.free_at > at AND g.free_at IS DISTINCT FROM g.called_for
           OR used[i] AND (g.free_at <= at OR g.room + cardinality(g.holders) > duetime.gate_step())) THEN
            g.called_for := greatest(g.free_at, at);
            PERFORM duetime.call_gate(g.name, task.queue, executors[i], g.called_for);
        END IF;
        IF g.name = ANY (parked_at) THEN
            g.lines := duetime.tidy_lines(g.lines);
        END IF;
        PERFORM duetime.save_gate(g);
    END LOOP;
    IF cardinality(names) > 0 THEN
        PERFORM duetime.doubt_gates(parked_at, at);
        passed_at := duetime.clock();
    END IF;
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

CREATE OR REPLACE FUNCTION duetime.take_tasks(taker duetime.taker, max_tasks integer, lease interval, worker_name text) RETURNS SETOF duetime.river_job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- A snapshot does not list its own transaction as open. If that has an id already,
    -- a bookmark with this sight would hide for ever the tasks that it goes on to write.
    may_save boolean := pg_current_xact_id_if_assigned() IS NULL;
    sight    text := duetime.sight();
    poison   bigint := duetime.note_worker(taker.executor, worker_name);
    mark     record;
    chosen   record;
    versions tid[];
    job      duetime.river_job;
BEGIN
    IF poison IS NOT NULL THEN
        SELECT id INTO poison FROM duetime.river_job WHERE id = poison AND (state = 'running' AND attempted_by[1] = worker_name) IS TRUE;
    END IF;
    FOR mark IN SELECT * FROM duetime.queues_to_read(taker) LOOP
        -- More rounds fill the places of tasks that were screened out, parked or deferred.
        FOR round IN 1..100 LOOP
            chosen := duetime.choose_tasks(NULL, mark.queue, ARRAY[taker.executor], max_tasks, array_fill(2147483647, ARRAY[4]), NULL, '{}',
                                           poison IS NULL, mark.seen, mark.places, taker.key_prefix, taker.opens_sealed, 32767);
            mark.seen := chosen.seen;
            mark.places := chosen.places;
            EXIT WHEN chosen.refused OR cardinality(chosen.versions) = 0 AND chosen.parked IS NULL;
            versions := duetime.screen_tasks(chosen.versions, taker.opens_sealed, worker_name, chosen.at);
            FOR job IN
                WITH started AS (
                    UPDATE duetime.river_job
                    SET state = 'running', attempt = least(attempt + 1, 32767), attempted_at = chosen.at, taken_at = chosen.at, attempted_by = ARRAY[worker_name],
                        report_within = lease, report_by = least(chosen.at + lease, duetime.timeout_at(metadata, chosen.at, chosen.at)),
                        gate = NULL, has_turn = serial IS NOT NULL
                    WHERE ctid = ANY (versions) RETURNING *)
                SELECT * FROM started ORDER BY priority, scheduled_at, id
            LOOP
                IF duetime.poison(job.lost) THEN
                    poison := duetime.note_worker(taker.executor, worker_name, given_poison => job.id);
                END IF;
                RETURN NEXT job;
            END LOOP;
            max_tasks := max_tasks - cardinality(versions);
            EXIT WHEN cardinality(versions) = cardinality(chosen.versions) AND chosen.parked IS NULL;
        END LOOP;

        -- Each take reads past the tasks that have started since the bookmark was saved, so a busy queue's is saved often.
        IF may_save AND NOT chosen.refused AND (clock_timestamp() - mark.saved_at
                < CASE cardinality(chosen.versions) WHEN 0 THEN interval '10 seconds' ELSE interval '200 milliseconds' END) IS NOT TRUE THEN
            INSERT INTO duetime.bookmark VALUES (mark.reader, clock_timestamp(), sight, mark.places);
        END IF;
        EXIT WHEN max_tasks = 0;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.new_task(spec jsonb, at timestamptz)
RETURNS TABLE (kind text, queue text, priority smallint, args jsonb, key text, task_group text, lane text, metadata jsonb, envelope text,
               size integer, node text, max_attempts integer, state duetime.river_job_state, created_at timestamptz,
               scheduled_at timestamptz, due_at timestamptz, unique_key bytea, unique_states bit(8), format smallint, endpoint text, calendar text)
LANGUAGE sql STABLE AS $$
    SELECT spec ->> 'executor', spec ->> 'queue', coalesce((spec -> 'priority')::smallint, 1::smallint),
           s.args, s.key, s.args ->> 'group', s.args ->> 'lane', s.metadata, spec ->> 'envelope',
           duetime.content_size(s.args, spec ->> 'envelope'), spec ->> 'node', duetime.max_attempts(s.metadata),
           CASE WHEN s.metadata ? 'after' OR spec ? 'held' THEN 'pending' ELSE 'scheduled' END::duetime.river_job_state,
           at, s.due, s.due, sha256(convert_to(s.key, 'UTF8')), B'11110101',
           (s.metadata -> 'format')::smallint, coalesce(s.metadata ->> 'endpoint', ''), s.metadata ->> 'calendar'
    FROM (SELECT spec -> 'args' AS args, spec -> 'metadata' AS metadata, spec -> 'args' ->> 'key' AS key, duetime.due_of(spec, at) AS due
          OFFSET 0) AS s -- so that each is worked out once
    WHERE spec ->> 'on_conflict' IS DISTINCT FROM 'once' OR duetime.task_id(s.key) IS NULL
$$;

CREATE OR REPLACE FUNCTION duetime.on_calendar(spec jsonb, place text, at timestamptz) RETURNS jsonb
LANGUAGE sql VOLATILE RETURN spec - 'working_days' || jsonb_build_object('run_at', duetime.instant(
    duetime.start_time(place, spec -> 'metadata' ->> 'calendar', duetime.due_of(spec, at), (spec -> 'working_days')::integer)));

-- End of the generated part.

SELECT duetime.copy_rights('duetime.schedule_015', 'duetime.schedule');
