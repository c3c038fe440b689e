-- Endpoints, order and limits by key, tasks' history, the audit trail, and tokens that expire.

-- Taking this lock first, the migration holds nothing while it waits.
LOCK TABLE duetime.river_job IN ACCESS EXCLUSIVE MODE;

-- db/sql/gates.sql explains the last four.
ALTER TABLE duetime.river_job
    ADD COLUMN format smallint,                              -- that a node must know to run it; null for the first
    ADD COLUMN endpoint text COLLATE "C" NOT NULL DEFAULT '',
    ADD COLUMN inherited jsonb,                              -- its endpoint's policy when it last started
    ADD COLUMN serial text COLLATE "C",                      -- null while it waits for other tasks
    ADD COLUMN has_turn boolean,                             -- it has started, and the rest of its serial waits
    ADD COLUMN gated boolean,                                -- its gates are to hear when it changes
    ADD COLUMN gate text COLLATE "C";                        -- in whose line it stands

-- The task that has the turn comes first, and there cannot be two.
CREATE UNIQUE INDEX task_in_serial ON duetime.river_job
    (serial, (CASE WHEN has_turn THEN '-infinity' ELSE scheduled_at END), (CASE WHEN has_turn THEN 0 ELSE id END))
    WHERE serial IS NOT NULL AND finalized_at IS NULL;
CREATE INDEX task_in_line ON duetime.river_job (gate, queue, kind, endpoint, priority, scheduled_at, id)
    WHERE gate IS NOT NULL AND finalized_at IS NULL;

-- One of the lines in task_in_line, and a place in it before which no task is parked.
CREATE TYPE duetime.line AS (queue text, kind text, endpoint text, priority integer, due_at timestamptz, id bigint);

-- What a limit or an endpoint has let start, and where tasks wait for it. db/sql/lines.sql explains the numbers.
CREATE TABLE duetime.gate (
    name       text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,
    holders    bigint[],       -- tasks that may still be running
    lines      duetime.line[],
    started_at timestamptz,    -- the last start, as its rate counts it; of number 0, when the gate was last known to be in use
    called_for timestamptz,    -- a call is waiting for this instant
    PRIMARY KEY (name, number)
);
CREATE INDEX gate_by_age ON duetime.gate (started_at) WHERE number = 0;

CREATE TYPE duetime.gate_state AS (
    name text, next bigint, room integer, spacing interval, free_at timestamptz,
    number bigint, holders bigint[], lines duetime.line[], started_at timestamptz, called_for timestamptz);

-- A request to look at a gate. Rows are only added and deleted, so nobody waits to write one.
CREATE TABLE duetime.gate_call (
    gate     text COLLATE "C" NOT NULL,
    queue    text NOT NULL, -- whose claims answer it; empty for the duty alone
    executor text NOT NULL,
    at       timestamptz NOT NULL,
    wide     boolean NOT NULL,
    parked   duetime.line   -- where the caller has parked a task, if it has
);
CREATE INDEX gate_call_by_queue ON duetime.gate_call (queue, at);
CREATE INDEX gate_call_by_time ON duetime.gate_call (at);
ALTER TABLE duetime.gate_call REPLICA IDENTITY FULL;

-- A limit's figures. A task adds a row if its own differ from the newest.
CREATE TABLE duetime.limit_figures (
    gate     text COLLATE "C" NOT NULL,
    number   bigint GENERATED ALWAYS AS IDENTITY,
    figures  jsonb NOT NULL, -- {"concurrency", "rate"}
    noted_at timestamptz NOT NULL,
    PRIMARY KEY (gate, number)
);
CREATE INDEX limit_figures_by_age ON duetime.limit_figures (noted_at);

-- A debounced task waits for the one that it has replaced, however that ends.
ALTER TABLE duetime.dependency ADD COLUMN any_end boolean NOT NULL DEFAULT false;

CREATE TABLE duetime.endpoint (
    name        text COLLATE "C" PRIMARY KEY,
    target      text NOT NULL,  -- its URL, credentials and success rule: JSON, perhaps sealed
    policy      jsonb NOT NULL, -- {"retry", "timeout_us"}, as in a task's metadata
    concurrency integer CHECK (concurrency > 0),
    rate        double precision CHECK (rate > 0),
    paused      boolean NOT NULL DEFAULT false,
    limited     boolean NOT NULL GENERATED ALWAYS AS (paused OR concurrency IS NOT NULL OR rate IS NOT NULL) STORED,
    created_at  timestamptz NOT NULL,
    created_by  text NOT NULL,
    modified_at timestamptz,
    modified_by text NOT NULL DEFAULT ''
);

ALTER TABLE duetime.attempt ADD COLUMN endpoint text COLLATE "C";
CREATE INDEX attempt_by_endpoint ON duetime.attempt (endpoint, outcome, finished_at) WHERE endpoint IS NOT NULL;

-- Those that its tasks use. Its template may be sealed.
ALTER TABLE duetime.schedule ADD COLUMN endpoints text[];

-- A change that a caller has made to a task. db/sql/history.sql says which need no row.
CREATE TABLE duetime.task_change (
    task_id bigint NOT NULL,
    number  bigint GENERATED ALWAYS AS IDENTITY,
    at      timestamptz NOT NULL,
    actor   text,
    action  text NOT NULL,
    old     jsonb,
    new     jsonb,
    PRIMARY KEY (task_id, number)
);

-- A change to anything else.
CREATE TABLE duetime.audit (
    number  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL,
    actor   text,
    action  text NOT NULL,
    subject text COLLATE "C" NOT NULL,
    old     jsonb,
    new     jsonb
);
CREATE INDEX audit_by_age ON duetime.audit (at);
CREATE INDEX audit_by_subject ON duetime.audit (subject, number);

-- The release would ignore the column, so such a token's hash is marked as a bound one's is.
ALTER TABLE duetime.token
    ADD COLUMN expires_at timestamptz,
    ADD CONSTRAINT token_expires_check CHECK (expires_at IS NULL OR length(hash) > 32);

-- Null unless the order's callbacks go in order. The release would send them in any order.
-- It does not count them here, so the check keeps it from taking such an order a step further.
ALTER TABLE duetime.orders
    ADD COLUMN notified_in_order integer,
    ADD CONSTRAINT only_a_newer_node_can_notify_in_order CHECK (notified_in_order = jsonb_array_length(events)) NOT VALID;

-- Whoever may write tasks or schedules now needs these tables, even a role that was denied others.
DO $$
DECLARE
    grantee_name text;
BEGIN
    FOR grantee_name IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM pg_class, aclexplode(relacl)
        WHERE oid IN ('duetime.river_job'::regclass, 'duetime.schedule'::regclass) AND privilege_type = 'UPDATE'
    LOOP
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON duetime.gate, duetime.gate_call, duetime.limit_figures, '
                       'duetime.task_change, duetime.audit TO %s', grantee_name);
        EXECUTE format('GRANT SELECT ON duetime.endpoint TO %s', grantee_name);
    END LOOP;
END $$;

-- No release has this signature of duetime.schedule. Its grants pass to the next by way of the release's.
SELECT duetime.copy_rights('duetime.schedule', 'duetime.schedule_015');
DROP FUNCTION duetime.schedule;

-- Generated from db/sql, which explains these definitions. Edit them there.

DROP FUNCTION duetime.callback(text,text,jsonb,text,text,boolean);

DROP FUNCTION duetime.choose_tasks(text,text,text[],integer,integer[],jsonb,text[],boolean,text,duetime.place[],text,boolean);

DROP FUNCTION duetime.new_task(jsonb,timestamp with time zone);

DROP FUNCTION duetime.tasks_at(text,duetime.place[],timestamp with time zone);

CREATE OR REPLACE FUNCTION duetime.admit_spec(spec jsonb, place text, at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    figures jsonb := spec -> 'metadata' -> 'limit';
BEGIN
    IF spec -> 'metadata' ? 'endpoint' THEN
        PERFORM duetime.check_endpoint(place || 'endpoint', spec -> 'metadata' ->> 'endpoint', spec ->> 'executor');
    END IF;
    IF figures IS NOT NULL AND duetime.note_figures(figures, at) THEN
        PERFORM duetime.call_gate('limit ' || (figures ->> 'key'), spec ->> 'queue', spec ->> 'executor', at);
    END IF;
END $$;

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
            size, node, max_attempts, state, created_at, scheduled_at, due_at, unique_key, unique_states, format, endpoint, serial, gate, gated)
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

CREATE OR REPLACE FUNCTION duetime.take_key(holder bigint, replacing boolean, spec jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    pending boolean;
BEGIN
    UPDATE duetime.river_job SET unique_key = NULL WHERE id = holder AND (replacing OR finalized_at IS NOT NULL)
    RETURNING state <> 'running' AND finalized_at IS NULL INTO pending;
    IF pending THEN
        PERFORM duetime.cancel_tasks(ARRAY[holder], spec -> 'metadata' ->> 'created_by', 'replaced by a newer task with its key');
    END IF;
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

        -- Keys go in sorted, so two batches cannot deadlock over them.
        RETURN QUERY
        INSERT INTO duetime.river_job AS j (id, kind, queue, priority, args, key, task_group, lane, metadata, envelope,
            size, node, max_attempts, state, created_at, scheduled_at, due_at, unique_key, unique_states, format, endpoint)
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

CREATE OR REPLACE FUNCTION duetime.announce_soon(queue_name text, executor text, due timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at      timestamptz := duetime.clock();
    instant bigint := CASE WHEN due > at THEN extract(epoch FROM due) * 1e6 ELSE 0 END;
BEGIN
    IF due < at + interval '3 seconds' THEN
        PERFORM duetime.notify('duetime.due', queue_name || ' ' || instant);
        IF executor <> queue_name THEN
            PERFORM duetime.notify('duetime.due', name || ' ' || instant) FROM duetime.executor WHERE name = announce_soon.executor AND pulled;
        END IF;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.look_ahead(queues text[], seen text, last_look timestamptz,
    OUT sight text, OUT at timestamptz, OUT claim_at timestamptz[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    sight := duetime.sight();
    at := duetime.clock();
    claim_at := ARRAY(
        SELECT CASE
            WHEN NOT duetime.same_epoch(seen, sight) THEN at
            WHEN EXISTS (SELECT FROM duetime.writers_between(seen, sight) AS w, LATERAL (
                SELECT FROM duetime.river_job
                WHERE state IN ('available', 'scheduled', 'retryable') AND queue = name AND written_by BETWEEN w.first AND w.last
                ORDER BY written_by LIMIT 1) AS j) THEN at
            ELSE least(duetime.first_due(name, last_look, at + interval '3 seconds'), (SELECT c.at FROM duetime.first_call(name, look_ahead.at) AS c)) END
        FROM unnest(queues) AS name);
END $$;

CREATE OR REPLACE FUNCTION duetime.check_members(field text, given jsonb, names text[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unknown text;
BEGIN
    IF jsonb_typeof(given) NOT IN ('object', 'null') THEN
        PERFORM duetime.refuse('invalid_value', field, 'must be a JSON object');
    END IF;
    SELECT min(name) INTO unknown FROM jsonb_object_keys(jsonb_strip_nulls(nullif(given, 'null')) - names) AS name;
    IF unknown IS NOT NULL THEN
        PERFORM duetime.refuse('unknown_field', field || '.' || left(unknown, 80), 'is not one of ' || array_to_string(names, ', '));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.ladder(delays jsonb) RETURNS bigint[]
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (CASE WHEN jsonb_typeof(delays) = 'array' THEN jsonb_array_length(delays) BETWEEN 1 AND 100 END) IS NOT TRUE THEN
        PERFORM duetime.refuse('invalid_value', 'retry.delays', 'must be a list of 1 to 100 durations');
    END IF;
    RETURN ARRAY(SELECT duetime.duration_us('retry.delays', duetime.json_interval('retry.delays', coalesce(delay, 'null')), 0)
                 FROM jsonb_array_elements_text(delays) AS delay);
END $$;

CREATE OR REPLACE FUNCTION duetime.retry_policy(retry jsonb, max_attempts bigint) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    field        text := 'max_attempts';
    ladder       bigint[];
    delay_us     bigint;
    max_delay_us bigint;
BEGIN
    PERFORM duetime.check_members('retry', retry, '{max_attempts,backoff,delay,max_delay,delays}');
    retry := jsonb_strip_nulls(nullif(retry, 'null'));
    IF retry ? 'max_attempts' THEN
        IF max_attempts IS NOT NULL THEN
            PERFORM duetime.refuse('invalid_value', field, 'cannot be given together with retry.max_attempts');
        END IF;
        field := 'retry.max_attempts';
        max_attempts := coalesce(substring((retry -> 'max_attempts')::text FROM '^[0-9]{1,9}$')::bigint, 0);
    END IF;

    delay_us := duetime.duration_us('retry.delay', duetime.json_interval('retry.delay', retry ->> 'delay'), 0);
    max_delay_us := duetime.duration_us('retry.max_delay', duetime.json_interval('retry.max_delay', retry ->> 'max_delay'), 1);
    ladder := duetime.ladder(retry -> 'delays');
    IF delay_us < 1000 THEN
        delay_us := 1000; -- To package jobs, zero is the default.
    END IF;
    IF max_attempts NOT BETWEEN 1 AND 10000 THEN
        PERFORM duetime.refuse('invalid_value', field, 'must be 1 to 10000');
    ELSIF retry ->> 'backoff' NOT IN ('exponential', 'fixed') THEN
        PERFORM duetime.refuse('invalid_value', 'retry.backoff', 'must be exponential or fixed');
    ELSIF max_delay_us < delay_us THEN
        PERFORM duetime.refuse('invalid_value', 'retry.max_delay', 'is less than retry.delay');
    ELSIF ladder IS NOT NULL AND retry ?| '{backoff,delay}' THEN
        PERFORM duetime.refuse('invalid_value', 'retry.delays', 'cannot be given together with backoff or delay');
    ELSIF max_delay_us < ANY (ladder) THEN
        PERFORM duetime.refuse('invalid_value', 'retry.max_delay', 'is less than one of retry.delays');
    END IF;
    RETURN nullif(jsonb_strip_nulls(jsonb_build_object(
        'max_attempts', max_attempts, 'backoff', retry -> 'backoff', 'delay_us', delay_us, 'max_delay_us', max_delay_us, 'delays_us', ladder)), '{}');
END $$;

CREATE OR REPLACE FUNCTION duetime.checked_limit(given jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.check_members('limit', given, '{key,concurrency,rate}');
    given := nullif(jsonb_strip_nulls(nullif(given, 'null')), '{}');
    IF given IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM duetime.check_name('limit.key', CASE jsonb_typeof(given -> 'key') WHEN 'string' THEN given ->> 'key' END);
    IF NOT given ?| '{concurrency,rate}' THEN
        PERFORM duetime.refuse('invalid_value', 'limit', 'needs concurrency, rate or both');
    ELSIF (given -> 'concurrency')::text !~ '^([1-9][0-9]{0,3}|10000)$' THEN
        PERFORM duetime.refuse('invalid_value', 'limit.concurrency', 'must be 1 to 10000');
    ELSIF given ? 'rate' AND NOT given @? '$.rate ? (@ * 86400 >= 0.999999 && @ <= 1e6)' OR jsonb_typeof(given -> 'rate') <> 'number' THEN
        PERFORM duetime.refuse('invalid_value', 'limit.rate', 'must be a number of starts in a second, from one a day to a million');
    END IF;
    RETURN given;
END $$;

CREATE OR REPLACE FUNCTION duetime.act_as(actor text) RETURNS boolean
LANGUAGE sql VOLATILE RETURN set_config('duetime.actor', actor, true) IS NOT NULL;

CREATE OR REPLACE FUNCTION duetime.record_audit(actor text, action text, subject text, old jsonb DEFAULT NULL, new jsonb DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    same text[];
BEGIN
    IF jsonb_typeof(old) = 'object' AND jsonb_typeof(new) = 'object' AND subject <> 'bulk' THEN
        same := ARRAY(SELECT key FROM jsonb_each(old) WHERE value = new -> key);
        old := old - same;
        new := new - same;
    END IF;
    INSERT INTO duetime.audit (at, actor, action, subject, old, new) VALUES (duetime.clock(), nullif(actor, ''), action, subject, old, new);
END $$;

CREATE OR REPLACE FUNCTION duetime.audit_bulk(actor text, action text, filter jsonb, change jsonb, tasks integer) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tasks > 0 THEN
        PERFORM duetime.record_audit(actor, action, 'bulk', filter, change || jsonb_build_object('count', tasks));
    END IF;
    RETURN tasks;
END $$;

CREATE OR REPLACE FUNCTION duetime.audit_queue() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (OLD.paused_at IS NULL) <> (NEW.paused_at IS NULL) THEN
        PERFORM duetime.record_audit(duetime.outside_actor(), CASE WHEN NEW.paused_at IS NULL THEN 'resumed' ELSE 'paused' END, 'queue:' || NEW.name);
    END IF;
    IF OLD.rate IS DISTINCT FROM NEW.rate THEN
        PERFORM duetime.record_audit(duetime.outside_actor(), 'edited', 'queue:' || NEW.name,
                                     jsonb_build_object('rate', OLD.rate), jsonb_build_object('rate', NEW.rate));
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER audit_queue AFTER UPDATE OF paused_at, rate ON duetime.river_queue FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_queue();

CREATE OR REPLACE FUNCTION duetime.audit_made_queue() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF OLD.deleted IS DISTINCT FROM NEW.deleted THEN
        PERFORM duetime.record_audit(duetime.outside_actor(), CASE WHEN NEW.deleted THEN 'deleted' ELSE 'created' END, 'queue:' || NEW.name);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER audit_made_queue AFTER INSERT OR UPDATE ON duetime.made_queue FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_made_queue();

CREATE OR REPLACE FUNCTION duetime.shown_rule(rule jsonb) RETURNS jsonb
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT jsonb_object_agg(regexp_replace(key, '_ns$', ''), CASE
        WHEN key ~ '_ns$' AND jsonb_typeof(value) = 'number' THEN to_jsonb(trim_scale(value::numeric / 1e9)::text || 's') ELSE value END)
    FROM jsonb_each(CASE jsonb_typeof(rule) WHEN 'object' THEN rule END);
END;

CREATE OR REPLACE FUNCTION duetime.audit_schedule() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subject text := 'schedule:' || coalesce(NEW.name, OLD.name);
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM duetime.record_audit(NEW.created_by, 'created', subject, NULL, duetime.shown_rule(NEW.rule));
    ELSIF TG_OP = 'DELETE' THEN
        PERFORM duetime.record_audit(duetime.outside_actor(), 'deleted', subject, duetime.shown_rule(OLD.rule));
    ELSIF OLD.paused <> NEW.paused THEN
        PERFORM duetime.record_audit(NEW.modified_by, CASE WHEN NEW.paused THEN 'paused' ELSE 'resumed' END, subject);
    ELSIF OLD.modified_at IS DISTINCT FROM NEW.modified_at AND (OLD.rule, OLD.template) <> (NEW.rule, NEW.template) THEN
        -- Its task may hold secrets. A sealed one differs each time that it is written.
        PERFORM duetime.record_audit(NEW.modified_by, 'edited', subject, duetime.shown_rule(OLD.rule), duetime.shown_rule(NEW.rule) || CASE
            WHEN OLD.rule = NEW.rule OR OLD.template <> NEW.template AND NOT duetime.sealed(NEW.template) THEN '{"task": "changed"}' ELSE '{}' END::jsonb);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER audit_schedule AFTER INSERT OR DELETE OR UPDATE OF revision ON duetime.schedule FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_schedule();

CREATE OR REPLACE FUNCTION duetime.audit_token() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rights jsonb := jsonb_strip_nulls(jsonb_build_object(
        'scope', NEW.scope, 'key_prefix', nullif(NEW.key_prefix, ''), 'queues', NEW.queues, 'expires_at', duetime.shown_instant(NEW.expires_at)));
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM duetime.record_audit(NEW.created_by, 'created', 'token:' || NEW.name, NULL, rights);
    ELSIF OLD.revoked_at IS NULL AND NEW.revoked_at IS NOT NULL THEN
        PERFORM duetime.record_audit(duetime.outside_actor(), 'revoked', 'token:' || NEW.name, rights);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER audit_token AFTER INSERT OR UPDATE OF revoked_at ON duetime.token FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_token();

CREATE OR REPLACE FUNCTION duetime.stamp_writer() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.written_by := pg_current_xact_id();
    -- A task that is run again has lost its turn. This is the one place that River's own retry passes in time.
    NEW.has_turn := NEW.has_turn AND OLD.finalized_at IS NULL;
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION duetime.add_places(places duetime.place[], written duetime.place[]) RETURNS duetime.place[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    starts duetime.place[] := ARRAY(SELECT p FROM unnest(places) AS p WHERE p.onward);
BEGIN
    RETURN duetime.tidy_places(places || ARRAY(SELECT p FROM unnest(written) AS p WHERE (p.due_at, p.id) < (starts[p.priority].due_at, starts[p.priority].id)));
END $$;

CREATE OR REPLACE FUNCTION duetime.tasks_at(queue_name text, places duetime.place[], until timestamptz)
RETURNS TABLE (place duetime.place, version tid, written_by xid8, kind text, node text, lost smallint, lane text, share text, large_size integer,
               key text, left_sealed boolean, format smallint)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT (j.priority, j.scheduled_at, j.id, p.onward)::duetime.place, j.ctid, j.written_by, j.kind, j.node, j.lost,
           j.lane, j.metadata ->> 'share', duetime.large_size(j.size, j.args), j.key,
           (j.errors[cardinality(j.errors)] ->> 'error' = duetime.sealed_cause()) IS TRUE AND duetime.sealed(j.args ->> 'payload'), j.format
    FROM unnest(places) AS p, LATERAL (
        SELECT ctid, priority, scheduled_at, id, written_by, kind, node, lost, lane, metadata, size, args, key, errors, format FROM duetime.river_job
        WHERE NOT p.onward AND id = p.id AND ( -- by way of the primary key
            state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND priority = p.priority
            AND scheduled_at = p.due_at AND scheduled_at <= until) IS TRUE
        UNION ALL (
        SELECT ctid, priority, scheduled_at, id, written_by, kind, node, lost, lane, metadata, size, args, key, errors, format FROM duetime.river_job
        WHERE p.onward AND state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND priority = p.priority
          AND (scheduled_at, id) >= (p.due_at, p.id) AND scheduled_at <= until
        ORDER BY scheduled_at, id)) AS j;
END;

CREATE OR REPLACE FUNCTION duetime.check_path(path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(path) > 4096 OR path ~ $re$[\u0001-\u001f\u007f#]$re$ OR split_part(path, '?', 1) ~ '%(?![0-9A-Fa-f]{2})' THEN
        PERFORM duetime.refuse('invalid_value', 'path', 'must be at most 4096 bytes, with any %, # or control character percent-encoded');
    ELSIF path ~* $re$^([a-z][a-z0-9+.-]*:)?[/\\]{2}$re$ THEN
        PERFORM duetime.refuse('invalid_value', 'path', 'cannot name a host: it only follows the endpoint''s URL');
    ELSIF split_part(path, '?', 1) ~* $re$(^|[/\\]|%(25)*(2f|5c))(\.|%(25)*2e){1,2}($|[/\\;]|%(25)*(2f|5c|3b))$re$ THEN
        PERFORM duetime.refuse('invalid_value', 'path', 'has a . or .. segment, which could leave the endpoint''s URL');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.success_rule(rule jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.check_members('success', rule, '{status,body,json}');
    rule := (SELECT jsonb_object_agg(key, value) FROM jsonb_each(nullif(rule, 'null')) WHERE value <> 'null');
    IF octet_length(rule::text) > 8 << 10 THEN
        PERFORM duetime.refuse('too_large', 'success', 'is over the limit of 8 KiB');
    ELSIF (rule -> 'status')::text !~ $re$^\[[2-5]\d\d(, [2-5]\d\d)*\]\Z$re$ THEN
        PERFORM duetime.refuse('invalid_value', 'success.status', 'must be a list of statuses from 200 to 599');
    ELSIF jsonb_typeof(rule -> 'body') <> 'string' THEN
        PERFORM duetime.refuse('invalid_value', 'success.body', 'must be text');
    ELSIF jsonb_typeof(rule -> 'json') <> 'object' THEN
        PERFORM duetime.refuse('invalid_value', 'success.json', 'must be a JSON object');
    END IF;
    RETURN rule;
END $$;

CREATE OR REPLACE FUNCTION duetime.callback(url text, endpoint text, path text, method text, headers jsonb, INOUT payload text, body text, async boolean,
    INOUT success jsonb, OUT lane text, OUT envelope text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    blanks constant text := ' ' || chr(9) || chr(10) || chr(13);
BEGIN
    method := nullif(upper(trim(method) COLLATE "C"), '');
    headers := nullif(nullif(jsonb_strip_nulls(headers), 'null'), '{}');
    async := nullif(async, false);
    path := nullif(btrim(path, blanks), '');
    success := duetime.success_rule(success);
    IF path IS NOT NULL AND endpoint IS NULL THEN
        PERFORM duetime.refuse('invalid_value', 'path', 'needs endpoint, whose URL it follows');
    ELSIF endpoint IS NOT NULL THEN
        PERFORM duetime.check_name('endpoint', endpoint), duetime.check_path(path);
        lane := 'endpoint/' || endpoint;
    ELSIF url IS NOT NULL THEN
        url := btrim(url, blanks);
        lane := duetime.url_lane(url);
    ELSIF num_nonnulls(method, headers, body, async, success) > 0 THEN
        PERFORM duetime.refuse('invalid_value', 'executor', 'takes no method, headers, body, async or success: those are for a callback');
    ELSE
        RETURN;
    END IF;

    IF method NOT IN ('POST', 'PUT', 'PATCH', 'DELETE', 'GET') THEN
        PERFORM duetime.refuse('invalid_value', 'method', 'must be POST, PUT, PATCH, DELETE or GET');
    ELSIF headers IS NOT NULL THEN
        PERFORM duetime.check_headers(headers);
        IF endpoint IS NOT NULL AND EXISTS (SELECT FROM jsonb_object_keys(headers) AS name WHERE lower(name COLLATE "C") = 'host') THEN
            PERFORM duetime.refuse('invalid_value', 'headers', 'Host cannot be given together with endpoint');
        END IF;
    END IF;
    IF body IS NOT NULL THEN
        IF payload IS NOT NULL THEN
            PERFORM duetime.refuse('invalid_value', 'body', 'cannot be given together with payload');
        END IF;
        payload := to_json(body);
        PERFORM duetime.check_json('body', payload, 256);
    END IF;
    envelope := json_strip_nulls(json_build_object(
        'url', url, 'path', path, 'method', method, 'headers', headers, 'text', nullif(body IS NOT NULL, false), 'async', async));
    IF success IS NOT NULL THEN -- A null in its json is a value to be matched.
        envelope := envelope::jsonb || jsonb_build_object('success', success);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.cancel_tasks(ids bigint[], actor text, cause text DEFAULT NULL, OUT cancelled integer, OUT running integer)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at timestamptz := duetime.clock();
BEGIN
    WITH changed AS (
        UPDATE duetime.river_job SET
            state = CASE state WHEN 'running' THEN state ELSE 'cancelled' END,
            finalized_at = CASE WHEN state <> 'running' THEN at END,
            errors = duetime.with_error(errors, attempt, at,
                CASE WHEN state <> 'running' THEN coalesce(cause, 'cancelled' || coalesce(' by ' || actor, '')) END),
            metadata = duetime.modified(metadata, actor, at) || jsonb_build_object('cancel_attempted_at', duetime.instant(at))
        WHERE id = ANY (ids) AND finalized_at IS NULL
        RETURNING state, CASE state WHEN 'running' THEN
            duetime.notify('duetime.river_control', json_build_object('action', 'cancel', 'job_id', id, 'queue', queue)::text) END
    )
    SELECT count(*) FILTER (WHERE state = 'cancelled'), count(*) FILTER (WHERE state = 'running')
    INTO cancelled, running FROM changed;
    IF running > 0 THEN
        PERFORM duetime.record_change(id, at, actor, 'cancelled', '"running"', '"stopping"')
        FROM duetime.river_job WHERE id = ANY (ids) AND (state = 'running') IS TRUE;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.cancel_task(task_key text, actor text) RETURNS SETOF duetime.river_job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    locked duetime.river_job := duetime.lock_task(task_key);
BEGIN
    PERFORM duetime.cancel_tasks(ARRAY[locked.id, (locked.metadata -> 'follows')::bigint], actor);
    RETURN QUERY SELECT * FROM duetime.river_job WHERE id = locked.id;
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
        SELECT id, at, actor, 'moved', duetime.shown_instant(scheduled_at), duetime.shown_instant(coalesce(run_at, scheduled_at + shift))
        FROM duetime.river_job WHERE id = ANY (ids) AND finalized_at IS NULL AND state <> 'running'
    ), changed AS (
        UPDATE duetime.river_job SET
            scheduled_at = coalesce(run_at, scheduled_at + shift),
            due_at = coalesce(run_at, scheduled_at + shift),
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

CREATE OR REPLACE FUNCTION duetime.make_due(ids bigint[], actor text, at timestamptz) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    count integer;
BEGIN
    UPDATE duetime.river_job SET
        state = CASE state WHEN 'pending' THEN state ELSE 'scheduled' END,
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

CREATE OR REPLACE FUNCTION duetime.run_tasks(ids bigint[], actor text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at      timestamptz := duetime.clock();
    revived bigint[] := ARRAY(SELECT id FROM duetime.river_job WHERE id = ANY (ids) AND (format IS NOT NULL AND finalized_at IS NOT NULL) IS TRUE);
    count   integer;
BEGIN
    PERFORM duetime.record_change(id, at, actor, 'run', duetime.shown_instant(scheduled_at), duetime.shown_instant(at))
    FROM duetime.river_job WHERE id = ANY (ids) AND duetime.runnable(id, state, key);
    count := duetime.make_due(ids, actor, at);
    PERFORM duetime.line_up_again(revived);
    RETURN count;
END $$;

CREATE OR REPLACE FUNCTION duetime.check_task(spec jsonb, place text, at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.check_due(place || 'run_at', (spec ->> 'run_at')::timestamptz, at);
    IF spec ? 'unregistered' THEN
        RETURN;
    END IF;
    IF NOT EXISTS (SELECT FROM duetime.executor WHERE name = spec ->> 'executor') THEN
        PERFORM duetime.refuse('unknown_executor', place || 'executor', format('no node or worker has registered %s; the known executors are %s',
            spec -> 'executor', (SELECT string_agg(name, ', ' ORDER BY name) FROM duetime.executor)));
    END IF;
    IF NOT EXISTS (SELECT FROM duetime.river_queue WHERE name = spec ->> 'queue') THEN
        PERFORM duetime.refuse_queue(place || 'queue', spec ->> 'queue');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.refuse_queue(field text, queue_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.refuse('unknown_queue', field, format('no node has registered %s; the known queues are %s',
        to_json(queue_name), (SELECT string_agg(name, ', ' ORDER BY name) FROM duetime.river_queue)));
END $$;

CREATE OR REPLACE FUNCTION duetime.choose_tasks(node_id text, queue_name text, executors text[], max_tasks integer,
    limits integer[], room jsonb, full_lanes text[], take_poison boolean, INOUT seen text, INOUT places duetime.place[],
    key_prefix text DEFAULT '', opens_sealed boolean DEFAULT true, known_format integer DEFAULT 15,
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
        SELECT row_number() OVER (ROWS UNBOUNDED PRECEDING) AS n, place, version, written_by, node, lost, lane, share, large_size, format
        FROM duetime.tasks_at(queue_name, places, at)
        WHERE (kind = ANY (executors)) IS TRUE -- not by way of an index on kind
          AND (key_prefix = '' OR starts_with(key, key_prefix)) AND (opens_sealed OR NOT left_sealed) AND (format IS NULL OR format <= known_format)
          AND (cardinality(full_lanes) = 0 OR NOT duetime.lanes(lane, share, large_size) && full_lanes)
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
        SELECT n, version, format FROM locked WHERE n NOT IN (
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
           (SELECT place FROM due WHERE stop.n IS NOT NULL AND n = stop.n LIMIT 1) AS next,
           ARRAY(SELECT ((place).priority, (place).due_at, (place).id, false)::duetime.place
                 FROM (SELECT * FROM due LIMIT stop.n - 1) AS read WHERE n NOT IN (SELECT n FROM chosen)) AS unchosen
    INTO result FROM stop;
    versions := result.versions;
    next := result.next;
    more := next IS NOT NULL OR result.locks > cardinality(versions) OR busy;
    IF result.may_be_gated THEN
        judged := duetime.pass_gates(versions, at);
        parked := judged.parked_lanes;
        IF judged.withheld IS NOT NULL THEN
            versions := ARRAY(SELECT v FROM unnest(versions) AS v WHERE v <> ALL (judged.withheld));
            result.unchosen := result.unchosen || judged.undecided;
            more := more OR judged.undecided IS NOT NULL AND (cardinality(versions) > 0 OR parked IS NOT NULL);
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

CREATE OR REPLACE FUNCTION duetime.start_tasks(versions tid[], node_id text, at timestamptz) RETURNS SETOF duetime.river_job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    started integer := 0;
BEGIN
    IF cardinality(versions) > 0 THEN
        RETURN QUERY
        UPDATE duetime.river_job
        SET state = 'running', attempt = least(attempt + 1, 32767), attempted_at = at, attempted_by = ARRAY[node_id],
            gate = NULL, has_turn = serial IS NOT NULL
        WHERE ctid = ANY (versions) AND endpoint = ''
        RETURNING *;
        GET DIAGNOSTICS started = ROW_COUNT;
    END IF;
    IF started < cardinality(versions) THEN
        -- An endpoint's task takes its policy as that is now.
        RETURN QUERY
        UPDATE duetime.river_job j
        SET state = 'running', attempt = least(attempt + 1, 32767), attempted_at = at, attempted_by = ARRAY[node_id],
            gate = NULL, has_turn = serial IS NOT NULL, (inherited, max_attempts, gated) = (
                SELECT e.policy, duetime.inherited_attempts(j.max_attempts, j.metadata, j.inherited, e.policy), j.gated OR e.limited
                FROM (SELECT) AS one LEFT JOIN duetime.endpoint e ON e.name = j.endpoint)
        WHERE ctid = ANY (versions) AND endpoint <> ''
        RETURNING *;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.can_absorb(holder duetime.river_job, spec jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN
    (holder).finalized_at IS NULL AND (holder).attempted_at IS NULL
    AND (holder).metadata -> 'after' IS NOT DISTINCT FROM spec -> 'metadata' -> 'after'
    AND (holder).metadata -> 'when' IS NOT DISTINCT FROM spec -> 'metadata' -> 'when';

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
        scheduled_at = t.scheduled_at, due_at = t.due_at, format = t.format, endpoint = t.endpoint,
        state = CASE WHEN waiting THEN j.state ELSE 'scheduled' END, serial = NULL, gate = NULL
    FROM duetime.new_task(spec, at) AS t WHERE j.id = holder.id
    RETURNING j.* INTO job;
    PERFORM duetime.line_up_again(ARRAY[job.id]), duetime.record_edit(holder, job, actor, at);
    IF job.scheduled_at <> holder.scheduled_at THEN
        PERFORM duetime.record_change(job.id, at, actor, 'moved', duetime.shown_instant(holder.scheduled_at), duetime.shown_instant(job.scheduled_at));
    END IF;
    SELECT * INTO job FROM duetime.river_job WHERE id = holder.id;
    RETURN job;
END $$;

CREATE OR REPLACE FUNCTION duetime.lock_predecessor(last duetime.river_job) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    found_id bigint;
BEGIN
    SELECT id INTO found_id FROM duetime.river_job
    WHERE id = CASE WHEN last.state = 'running' THEN last.id ELSE (last.metadata -> 'follows')::bigint END AND (finalized_at IS NULL) IS TRUE
    FOR NO KEY UPDATE;
    RETURN found_id;
END $$;

CREATE OR REPLACE FUNCTION duetime.await_predecessor(child bigint, predecessor bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE duetime.river_job SET awaited = true WHERE id = predecessor AND NOT awaited;
    INSERT INTO duetime.dependency (parent_id, child_id, parent_key, any_end)
    SELECT id, child, key, true FROM duetime.river_job WHERE id = predecessor
    ON CONFLICT DO NOTHING; -- It may be named in after too.
END $$;

CREATE OR REPLACE FUNCTION duetime.release_settled(max_rows integer, since timestamptz) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    at     timestamptz := duetime.clock();
    done   integer := duetime.spread_endings(max_rows, since);
    locked bigint[];
    child  record;
    cause  text;
BEGIN
    locked := ARRAY(
        SELECT j.id FROM (SELECT child_id FROM duetime.dependency WHERE parent_state IS NOT NULL AND queued_at >= since ORDER BY queued_at) AS d,
        LATERAL (SELECT id FROM duetime.river_job WHERE id = d.child_id FOR NO KEY UPDATE SKIP LOCKED) AS j
        LIMIT max_rows);
    FOR child IN
        -- A child is locked once for each of its marked rows, but comes here only once.
        SELECT id, state, format, coalesce(metadata ->> 'when', 'succeeded') AS wanted FROM duetime.river_job WHERE id = ANY (locked)
    LOOP
        done := done + 1;
        WITH ended AS (
            DELETE FROM duetime.dependency WHERE child_id = child.id AND (parent_state IS NOT NULL) IS TRUE -- as in await_parents
            RETURNING parent_key, any_end, duetime.task_state(parent_state) AS how
        )
        SELECT min(format('it waited for %s to end as %s, and that task ended as %s', to_json(parent_key), child.wanted, how))
        INTO cause FROM ended WHERE child.wanted NOT IN (how, 'finished') AND NOT any_end;

        CONTINUE WHEN child.state <> 'pending';
        IF cause IS NOT NULL THEN
            PERFORM duetime.cancel_tasks(ARRAY[child.id], NULL, cause);
        ELSIF NOT EXISTS (SELECT FROM duetime.dependency WHERE child_id = child.id) THEN
            UPDATE duetime.river_job SET state = 'scheduled', scheduled_at = greatest(scheduled_at, at), due_at = greatest(due_at, at)
            WHERE id = child.id;
            IF child.format IS NOT NULL THEN
                PERFORM duetime.line_up_again(ARRAY[child.id]);
            END IF;
        END IF;
    END LOOP;
    RETURN done;
END $$;

CREATE OR REPLACE FUNCTION duetime.edit_task(old duetime.river_job, content jsonb, actor text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at           timestamptz := duetime.clock();
    new_endpoint text := coalesce(content ->> 'endpoint', '');
    new_format   smallint := greatest(old.format, (content -> 'format')::smallint);
    job          duetime.river_job;
BEGIN
    IF old.format > coalesce((content -> 'editor_format')::integer, 15) THEN
        PERFORM duetime.refuse('upgrade_in_progress', 'key', 'this node is too old to edit the task, and would drop a part of it');
    ELSIF new_endpoint NOT IN ('', old.endpoint) THEN
        PERFORM duetime.check_endpoint('endpoint', new_endpoint, old.kind);
    END IF;
    UPDATE duetime.river_job
    SET args = content -> 'args', lane = content -> 'args' ->> 'lane', envelope = content ->> 'envelope',
        size = duetime.content_size(content -> 'args', content ->> 'envelope'), format = new_format,
        metadata = duetime.modified(metadata - 'endpoint', actor, at)
                   || jsonb_strip_nulls(jsonb_build_object('endpoint', nullif(new_endpoint, ''), 'format', new_format))
    WHERE id = old.id RETURNING * INTO job;

    IF new_endpoint <> old.endpoint THEN
        -- It leaves the old endpoint's policy and its line. Writing the time tells its gates and the alarms.
        UPDATE duetime.river_job
        SET endpoint = new_endpoint, inherited = NULL, max_attempts = duetime.inherited_attempts(max_attempts, metadata, inherited, NULL),
            gate = NULL, state = CASE WHEN state = 'pending' AND gate IS NOT NULL THEN 'scheduled' ELSE state END, scheduled_at = scheduled_at
        WHERE id = old.id RETURNING * INTO job;
    END IF;
    PERFORM duetime.record_edit(old, job, actor, at);
END $$;

CREATE OR REPLACE FUNCTION duetime.edit_tasks(edits jsonb, new_queue text, new_priority integer, actor text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at     timestamptz := duetime.clock();
    edited record;
BEGIN
    FOR edited IN WITH given AS (
        SELECT e.envelope, e.lane, old.* FROM jsonb_to_recordset(edits) AS e (id bigint, envelope text, lane text),
        LATERAL (SELECT ctid AS version, j AS job FROM duetime.river_job j WHERE id = e.id OFFSET 0) AS old
    ), changed AS (
        UPDATE duetime.river_job j SET
            queue = coalesce(new_queue, j.queue), priority = coalesce(new_priority, j.priority),
            envelope = coalesce(g.envelope, j.envelope), lane = coalesce(g.lane, j.lane),
            args = CASE WHEN g.lane <> j.lane THEN j.args || jsonb_build_object('lane', g.lane) ELSE j.args END,
            size = j.size + coalesce(octet_length(g.envelope) - octet_length(j.envelope), 0),
            metadata = duetime.modified(j.metadata, actor, at),
            scheduled_at = j.scheduled_at -- which tells the alarms
        FROM given g WHERE j.ctid = g.version
        RETURNING g.job AS old, j AS new)
    SELECT * FROM changed LOOP
        PERFORM duetime.record_edit(edited.old, edited.new, actor, at);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.check_endpoint(field text, endpoint_name text, executor text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF executor <> 'webhook' THEN
        PERFORM duetime.refuse('invalid_value', field, 'cannot be given together with executor');
    ELSIF NOT EXISTS (SELECT FROM duetime.endpoint WHERE name = endpoint_name COLLATE "C") THEN
        PERFORM duetime.refuse('unknown_endpoint', field, format('no endpoint is named %s', to_json(endpoint_name)));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.with_inherited(metadata jsonb, inherited jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE RETURN coalesce(inherited || metadata, metadata);

CREATE OR REPLACE FUNCTION duetime.endpoint_changed() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM duetime.call_gate('endpoint ' || OLD.name, 'webhook', 'webhook', duetime.clock());
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER endpoint_changed AFTER UPDATE OR DELETE ON duetime.endpoint FOR EACH ROW
    WHEN (OLD.limited)
    EXECUTE FUNCTION duetime.endpoint_changed();

CREATE OR REPLACE FUNCTION duetime.endpoint_use(endpoint_name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN CASE
        WHEN EXISTS (
            SELECT FROM duetime.queues_of('webhook') AS name, unnest('{running,retryable,pending,available,scheduled}'::duetime.river_job_state[]) AS unfinished,
            LATERAL (SELECT FROM duetime.river_job WHERE kind = 'webhook' AND queue = name AND state = unfinished AND endpoint = endpoint_name COLLATE "C"
                     ORDER BY kind, queue, state, scheduled_at LIMIT 1) AS j) THEN 'tasks'
        WHEN EXISTS (SELECT FROM duetime.schedule WHERE endpoint_name = ANY (endpoints)) THEN 'schedules' END;
END $$;

CREATE OR REPLACE FUNCTION duetime.endpoint_health(endpoint_name text, since timestamptz,
    OUT attempts integer, OUT succeeded integer, OUT last_error text, OUT last_error_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    WITH ended AS (
        SELECT how, a.* FROM unnest('{succeeded,failed}'::text[]) AS how, LATERAL (
            SELECT finished_at, error FROM duetime.attempt WHERE endpoint = endpoint_name COLLATE "C" AND outcome = how
            ORDER BY outcome DESC, finished_at DESC LIMIT 100) AS a
        WHERE a.finished_at >= since)
    SELECT recent.*, failure.* INTO attempts, succeeded, last_error, last_error_at
    FROM (SELECT count(*), count(*) FILTER (WHERE how = 'succeeded') FROM (SELECT how FROM ended ORDER BY finished_at DESC LIMIT 100) AS last) AS recent
    LEFT JOIN (SELECT error, finished_at FROM ended WHERE how = 'failed' ORDER BY finished_at DESC LIMIT 1) AS failure ON true;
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
                                                wait_us float8, until timestamptz, status integer, reply text, result text),
        LATERAL (
            SELECT ctid AS version, attempt, max_attempts, lost, kind, scheduled_at AS was_due, attempted_by[1] AS ran_on,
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
        WHERE j.ctid = o.version
        RETURNING o.*, j.endpoint, CASE WHEN j.gated THEN at WHEN o.next_state IN ('scheduled', 'retryable') THEN j.scheduled_at END AS due_again
    ), history AS (
        INSERT INTO duetime.attempt (task_id, started_at, due_at, finished_at, number, executor, node, outcome, task_state, error, status, reply, endpoint)
        SELECT id, started_at, was_due, at, attempt, kind, ran_on,
               CASE outcome WHEN 'fatal' THEN 'failed' ELSE outcome END, next_state, error, status, reply, nullif(endpoint, '')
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

CREATE OR REPLACE FUNCTION duetime.gates_of(metadata jsonb, endpoint text) RETURNS text[]
LANGUAGE sql IMMUTABLE RETURN array_remove(
    ARRAY['serial ' || (metadata ->> 'serial'), 'limit ' || (metadata -> 'limit' ->> 'key'), 'endpoint ' || nullif(endpoint, '')], NULL);

CREATE OR REPLACE FUNCTION duetime.serial_of(gate text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE WHEN starts_with(gate, 'serial ') THEN substr(gate, 8) END;

CREATE OR REPLACE FUNCTION duetime.gate_step() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 250;

CREATE OR REPLACE FUNCTION duetime.lock_gate(gate text) RETURNS boolean
LANGUAGE sql VOLATILE RETURN pg_try_advisory_xact_lock(1685415284, hashtext(gate));

CREATE OR REPLACE FUNCTION duetime.in_serial(name text)
RETURNS TABLE (due timestamptz, rank bigint, id bigint, queue text, kind text, parked_at text, written_by xid8)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT CASE WHEN has_turn THEN '-infinity' ELSE scheduled_at END, CASE WHEN has_turn THEN 0 ELSE id END,
           id, queue, kind, CASE WHEN state = 'pending' THEN gate END, written_by
    FROM duetime.river_job WHERE serial = name COLLATE "C" AND finalized_at IS NULL;
END;

CREATE OR REPLACE FUNCTION duetime.figures_of(gate_name text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    IF starts_with(gate_name, 'limit ') THEN
        RETURN (SELECT figures FROM duetime.limit_figures WHERE gate = gate_name COLLATE "C" ORDER BY number DESC LIMIT 1);
    END IF;
    RETURN (SELECT jsonb_build_object('concurrency', CASE WHEN paused THEN 0 ELSE concurrency END, 'rate', rate)
            FROM duetime.endpoint WHERE name = substr(gate_name, 10) COLLATE "C");
END $$;

CREATE OR REPLACE FUNCTION duetime.note_figures(given jsonb, at timestamptz) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gate_name text := 'limit ' || (given ->> 'key');
    newest    jsonb := duetime.figures_of(gate_name);
BEGIN
    IF newest IS DISTINCT FROM given - 'key' THEN
        INSERT INTO duetime.limit_figures (gate, figures, noted_at) VALUES (gate_name, given - 'key', at);
    END IF;
    RETURN newest <> given - 'key';
END $$;

CREATE OR REPLACE FUNCTION duetime.read_gate(gate_name text, at timestamptz) RETURNS duetime.gate_state
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    catch_up constant interval := '50 milliseconds';
    g        duetime.gate_state;
    figures  jsonb;
BEGIN
    g.name := gate_name;
    IF duetime.serial_of(gate_name) IS NOT NULL THEN
        SELECT id INTO g.next FROM duetime.in_serial(substr(gate_name, 8)) ORDER BY due, rank LIMIT 1;
        g.room := 1;
        RETURN g;
    END IF;

    figures := duetime.figures_of(gate_name);
    SELECT number, ARRAY(SELECT id FROM duetime.river_job WHERE id = ANY (holders) AND (state = 'running') IS TRUE), lines, started_at, called_for
    INTO g.number, g.holders, g.lines, g.started_at, g.called_for FROM duetime.stored_gate(gate_name);
    g.lines := coalesce(g.lines, '{}');
    g.holders := coalesce(g.holders, '{}');
    g.room := greatest(coalesce((figures ->> 'concurrency')::integer, 2147483647) - cardinality(g.holders), 0);

    g.spacing := duetime.microseconds(ceil(1e6 / (figures ->> 'rate')::float8));
    IF g.spacing IS NOT NULL THEN
        g.free_at := coalesce(g.started_at + g.spacing, at);
        -- A claim that is a little late is made up for. A longer gap is not, or a burst would follow it.
        IF g.free_at < at - catch_up THEN
            g.free_at := at - greatest(catch_up - g.spacing, '0');
        END IF;
        g.room := least(g.room, greatest(floor(date_part('epoch', at - g.free_at) / date_part('epoch', g.spacing)) + 1, 0));
    END IF;
    RETURN g;
END $$;

CREATE OR REPLACE FUNCTION duetime.annotated(metadata jsonb, state duetime.river_job_state, gate text, due timestamptz, inherited jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF state = 'pending' AND gate IS NOT NULL THEN
        RETURN metadata || jsonb_build_object('parked', true, 'waiting_for', CASE WHEN due <= duetime.clock() THEN gate END);
    END IF;
    RETURN CASE WHEN inherited ? 'timeout_us' THEN metadata || jsonb_build_object('endpoint_timeout_us', inherited -> 'timeout_us') ELSE metadata END;
END $$;

CREATE OR REPLACE FUNCTION duetime.shown_instant(at timestamptz) RETURNS jsonb
LANGUAGE sql STABLE RETURN to_jsonb(to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'));

CREATE OR REPLACE FUNCTION duetime.trim_changes(task bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    DELETE FROM duetime.task_change
    WHERE task_id = task AND number <= (SELECT number FROM duetime.task_change WHERE task_id = task ORDER BY number DESC OFFSET 500 LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION duetime.record_change(task bigint, at timestamptz, actor text, action text, old jsonb, new jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO duetime.task_change (task_id, at, actor, action, old, new) VALUES (task, at, actor, action, old, new);
    IF random() < 0.05 THEN
        PERFORM duetime.trim_changes(task);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.editable_parts(job duetime.river_job) RETURNS TABLE (name text, stored text, shown jsonb)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    callback jsonb := CASE WHEN job.kind = 'webhook' AND NOT duetime.sealed(job.envelope) THEN job.envelope::jsonb END;
    payload  text := job.args ->> 'payload';
BEGIN
    RETURN QUERY
    SELECT part.name, part.value::text, part.value FROM jsonb_each(jsonb_build_object(
        'executor', job.kind, 'queue', job.queue, 'priority', job.priority, 'group', job.task_group, 'endpoint', nullif(job.endpoint, ''),
        'host', CASE WHEN job.kind = 'webhook' AND job.endpoint = '' THEN job.lane END,
        'method', callback -> 'method', 'success', callback -> 'success')) AS part (name, value)
    UNION ALL VALUES
        ('url', callback ->> 'url', to_jsonb(regexp_replace(callback ->> 'url', '(?<=//)[^/?#]*@|[?#].*', '', 'g'))),
        ('path', callback ->> 'path', to_jsonb(split_part(callback ->> 'path', '?', 1))),
        ('headers', callback ->> 'headers', (SELECT jsonb_object_agg(header, 'REDACTED') FROM jsonb_object_keys(callback -> 'headers') AS header)),
        ('payload', payload, to_jsonb(CASE WHEN duetime.sealed(payload) THEN 'encrypted' ELSE octet_length(payload) || ' bytes' END)),
        ('request', CASE WHEN callback IS NULL THEN job.envelope END, CASE WHEN callback IS NULL AND job.envelope IS NOT NULL THEN '"REDACTED"'::jsonb END);
END $$;

CREATE OR REPLACE FUNCTION duetime.record_edit(old duetime.river_job, new duetime.river_job, actor text, at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM duetime.record_change(new.id, at, actor, 'edited', jsonb_object_agg(name, was.shown), jsonb_object_agg(name, now.shown))
    FROM duetime.editable_parts(old) AS was JOIN duetime.editable_parts(new) AS now USING (name)
    WHERE was.stored IS DISTINCT FROM now.stored HAVING count(*) > 0;
END $$;

CREATE OR REPLACE FUNCTION duetime.final_cancel(job duetime.river_job) RETURNS TABLE (at timestamptz, actor text, action text, old jsonb, new jsonb)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT (job).finalized_at, CASE WHEN (job).metadata ? 'cancel_attempted_at' THEN (job).metadata ->> 'modified_by' END,
           'cancelled', '"pending"'::jsonb, '"cancelled"'::jsonb
    WHERE (job).state = 'cancelled'
      AND (SELECT c.action FROM duetime.task_change c WHERE c.task_id = (job).id ORDER BY c.number DESC LIMIT 1) IS DISTINCT FROM 'cancelled';
END;

CREATE OR REPLACE FUNCTION duetime.task_history(task bigint) RETURNS TABLE (at timestamptz, actor text, action text, old jsonb, new jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    job duetime.river_job;
BEGIN
    FOR job IN SELECT * FROM duetime.river_job WHERE id = task LOOP
        -- Its first due time is what the first move was from. That is unknown if any were trimmed, or made before there was a history.
        RETURN QUERY SELECT job.created_at, job.metadata ->> 'created_by', 'created', NULL::jsonb, CASE
            WHEN count(*) < 500 AND (count(*) > 0 OR NOT job.metadata ? 'modified_at' OR job.state = 'cancelled') THEN
                coalesce((array_agg(c.old ORDER BY c.number) FILTER (WHERE c.action IN ('moved', 'run')))[1], duetime.shown_instant(job.due_at)) END
        FROM duetime.task_change c WHERE c.task_id = task;
        RETURN QUERY SELECT c.at, c.actor, c.action, c.old, c.new
        FROM (SELECT * FROM duetime.task_change WHERE task_id = task ORDER BY number DESC LIMIT 500) AS c ORDER BY c.number;
        RETURN QUERY SELECT * FROM duetime.final_cancel(job);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.key_if(task_key text, task bigint) RETURNS text
LANGUAGE sql VOLATILE RETURN CASE WHEN task IS NULL THEN task_key WHEN (duetime.lock_task(task_key)).id = task THEN task_key END;

CREATE OR REPLACE FUNCTION duetime.stored_gate(gate_name text) RETURNS SETOF duetime.gate
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT name, number, holders, lines, started_at, called_for FROM duetime.gate WHERE name = gate_name COLLATE "C" ORDER BY number DESC LIMIT 1;
END;

CREATE OR REPLACE FUNCTION duetime.save_gate(g duetime.gate_state) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF g.number IS NULL THEN
        INSERT INTO duetime.gate (name, number, started_at) VALUES (g.name, 0, duetime.clock());
    ELSE
        DELETE FROM duetime.gate WHERE name = g.name COLLATE "C" AND number = g.number;
    END IF;
    INSERT INTO duetime.gate VALUES (g.name, coalesce(g.number, 0) + 1, g.holders, g.lines, g.started_at, g.called_for);
END $$;

CREATE OR REPLACE FUNCTION duetime.tidy_lines(lines duetime.line[]) RETURNS duetime.line[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = on AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT ON (queue, kind, endpoint, priority) l::duetime.line FROM unnest(lines) AS l
                 ORDER BY queue, kind, endpoint, priority, due_at, id);
END $$;

CREATE OR REPLACE FUNCTION duetime.in_line(gate_name text, line duetime.line) RETURNS TABLE (due timestamptz, id bigint, parked boolean, written_by xid8)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT j.scheduled_at, j.id, j.state = 'pending', j.written_by FROM duetime.river_job j
    WHERE j.gate = gate_name COLLATE "C" AND j.finalized_at IS NULL
      AND j.queue = (line).queue AND j.kind = (line).kind AND j.endpoint = (line).endpoint COLLATE "C" AND j.priority = (line).priority
      AND (j.scheduled_at, j.id) >= ((line).due_at, (line).id);
END;

CREATE OR REPLACE FUNCTION duetime.first_in_line(gate_name text, line duetime.line, max_tasks integer) RETURNS TABLE (due timestamptz, id bigint, parked boolean)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT l.due, l.id, l.parked FROM duetime.in_line(gate_name, line) AS l ORDER BY l.due, l.id LIMIT max_tasks;
END $$;

CREATE OR REPLACE FUNCTION duetime.read_lines(gate_name text, INOUT lines duetime.line[], max_tasks integer, at timestamptz, OUT parked bigint[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = on AS $$
BEGIN
    SELECT coalesce(array_agg((l.queue, l.kind, l.endpoint, l.priority, t.due, t.id)::duetime.line) FILTER (WHERE t.n = 1), '{}'),
           coalesce(array_agg(t.id ORDER BY t.due > at, l.priority, t.due, t.id) FILTER (WHERE t.is_parked), '{}')
    INTO lines, parked
    FROM unnest(lines) AS l, duetime.first_in_line(gate_name, l::duetime.line, max_tasks) WITH ORDINALITY AS t (due, id, is_parked, n);
END $$;

CREATE OR REPLACE FUNCTION duetime.forget_gates(before timestamptz, at timestamptz, max_rows integer) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    names     text[] := ARRAY(SELECT name FROM duetime.gate WHERE number = 0 AND started_at < before AND duetime.lock_gate(name)
                              ORDER BY started_at LIMIT least(max_rows, duetime.gate_step()));
    gate_name text;
    g         duetime.gate_state;
    old       tid[];
BEGIN
    FOREACH gate_name IN ARRAY names LOOP
        g := duetime.read_gate(gate_name, at);
        IF g.started_at >= before OR cardinality(g.holders) + cardinality((duetime.read_lines(g.name, g.lines, 1, at)).lines) > 0 THEN
            UPDATE duetime.gate SET started_at = at WHERE name = gate_name COLLATE "C" AND number = 0;
        ELSE
            DELETE FROM duetime.gate WHERE name = gate_name COLLATE "C";
        END IF;
    END LOOP;
    IF cardinality(names) = duetime.gate_step() THEN
        RETURN max_rows; -- There are more.
    END IF;

    old := ARRAY(SELECT ctid FROM duetime.limit_figures WHERE noted_at < before ORDER BY noted_at LIMIT max_rows FOR UPDATE SKIP LOCKED);
    UPDATE duetime.limit_figures f SET noted_at = at
    WHERE ctid = ANY (old) AND NOT EXISTS (SELECT FROM duetime.limit_figures WHERE gate = f.gate AND number > f.number OFFSET 0)
      AND EXISTS (SELECT FROM duetime.gate WHERE name = f.gate AND number = 0 OFFSET 0);
    DELETE FROM duetime.limit_figures WHERE ctid = ANY (old);
    RETURN greatest(cardinality(names), cardinality(old));
END $$;

CREATE OR REPLACE FUNCTION duetime.if_limited(endpoint_name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT name FROM duetime.endpoint WHERE name = endpoint_name COLLATE "C" AND limited);
END $$;

CREATE OR REPLACE FUNCTION duetime.line_up(task bigint, metadata jsonb, queue_name text, executor text, rank integer, own_due timestamptz, at timestamptz,
    OUT gate text, OUT parked boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    recently     constant timestamptz := at - interval '100 milliseconds';
    own_endpoint text := coalesce(metadata ->> 'endpoint', '');
    gate_name    text;
    before       record; -- the task just before it
    room         integer;
    g            duetime.gate_state;
    line         duetime.line;
BEGIN
    parked := false;
    FOREACH gate_name IN ARRAY duetime.gates_of(metadata, CASE WHEN own_endpoint <> '' THEN duetime.if_limited(own_endpoint) END) LOOP
        IF duetime.serial_of(gate_name) IS NOT NULL THEN
            SELECT s.parked_at = gate_name AS parked, s.written_by INTO before FROM duetime.in_serial(metadata ->> 'serial') AS s
            WHERE s.due <= own_due AND s.id IS DISTINCT FROM task ORDER BY s.due DESC, s.rank DESC LIMIT 1;
            parked := FOUND;
        ELSE
            gate := coalesce(gate, gate_name);
            g := duetime.read_gate(gate_name, at);
            -- It looks back as far as tasks are known to wait, and no further into the dead entries, unless it is dated back itself.
            line := (queue_name, executor, own_endpoint, rank, CASE WHEN own_due < recently THEN '-infinity' ELSE least(recently, (
                SELECT l.due_at FROM unnest(g.lines) AS l WHERE (l.queue, l.kind, l.endpoint, l.priority) = (queue_name, executor, own_endpoint, rank))) END, 0);
            SELECT l.parked, l.written_by INTO before FROM duetime.in_line(gate_name, line) AS l
            WHERE l.due <= own_due AND l.id IS DISTINCT FROM task ORDER BY l.due DESC, l.id DESC LIMIT 1;
            IF before.written_by = pg_current_xact_id() THEN -- A batch counts all of its own, however long it takes.
                line.due_at := least(line.due_at, transaction_timestamp());
            END IF;
            room := least(g.room, duetime.gate_step());
            parked := CASE WHEN room = 0 OR before.parked THEN true WHEN NOT FOUND THEN false ELSE room = (SELECT count(*) FROM (
                SELECT FROM duetime.in_line(gate_name, line) AS l
                WHERE l.due <= own_due AND l.id IS DISTINCT FROM task ORDER BY l.due DESC, l.id DESC LIMIT room) AS ahead) END;
            line.due_at := own_due;
        END IF;

        IF parked THEN
            gate := gate_name;
            -- One call serves all that a transaction parks in a line.
            IF (before.parked AND before.written_by = pg_current_xact_id()) IS NOT TRUE THEN
                PERFORM duetime.call_gate(gate, queue_name, executor, at, parked => line, announced => own_due < at + interval '3 seconds');
            END IF;
            RETURN;
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.line_up_again(ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    task record;
    spot record;
BEGIN
    FOR task IN
        SELECT id, metadata, queue, kind, priority, scheduled_at FROM duetime.river_job
        WHERE id = ANY (ids) AND (format IS NOT NULL AND state IN ('available', 'scheduled', 'retryable')) IS TRUE ORDER BY scheduled_at, id
    LOOP
        spot := duetime.line_up(task.id, task.metadata, task.queue, task.kind, task.priority, task.scheduled_at, duetime.clock());
        CONTINUE WHEN spot.gate IS NULL AND NOT task.metadata ? 'serial';
        UPDATE duetime.river_job
        SET serial = metadata ->> 'serial', gated = true, gate = spot.gate, state = CASE WHEN spot.parked THEN 'pending' ELSE state END
        WHERE id = task.id;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.pass_gates(versions tid[], at timestamptz,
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
               duetime.gates_of(j.metadata, e.name) AS gates, duetime.expired(j.metadata, j.due_at, at) AS expired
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
        'executor', executor, 'queue', coalesce(queue, executor), 'priority', priority, 'on_conflict', on_conflict,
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

CREATE OR REPLACE FUNCTION duetime.take(executor text, max bigint DEFAULT 1, lease interval DEFAULT '30 seconds', worker text DEFAULT NULL)
RETURNS TABLE (ticket text, key text, payload text, attempt integer, due_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    taken duetime.river_job[];
BEGIN
    max := coalesce(max, 1);
    IF max NOT BETWEEN 1 AND 1000 THEN
        PERFORM duetime.refuse('invalid_value', 'max', 'must be 1 to 1000');
    END IF;
    lease := duetime.checked_lease(coalesce(lease, '30 seconds'));
    worker := coalesce(worker, concat_ws('@', 'sql:' || session_user, host(inet_client_addr())));
    PERFORM duetime.check_name('worker', worker), duetime.bound_idleness(lease), duetime.admit_taker(executor, true);

    IF current_setting('transaction_isolation') = 'read committed' THEN
        taken := ARRAY(SELECT j FROM duetime.take_tasks(duetime.sql_taker(executor), max::integer, lease, worker) AS j);
    ELSE
        BEGIN
            taken := ARRAY(SELECT j FROM duetime.take_tasks(duetime.sql_taker(executor), max::integer, lease, worker) AS j);
        EXCEPTION WHEN serialization_failure OR unique_violation THEN
            RETURN; -- Another worker has taken a task, or a serial's turn, since this snapshot, and the next take will see that.
        END;
    END IF;
    RETURN QUERY SELECT duetime.ticket(j.id, j.attempted_at), j.key COLLATE "default", j.args ->> 'payload', j.attempt::integer, j.scheduled_at
    FROM unnest(taken) AS j;
END $$;
REVOKE ALL ON FUNCTION duetime.take FROM PUBLIC;

CREATE OR REPLACE FUNCTION duetime.record_period(retain interval, retain_failed interval) RETURNS interval
LANGUAGE sql STABLE RETURN (SELECT period FROM duetime.retention_periods(retain, retain_failed) WHERE state = 'discarded');

CREATE OR REPLACE FUNCTION duetime.first_expired(retain interval, retain_failed interval, since timestamptz, OUT at timestamptz, OUT first timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    at := duetime.clock();
    SELECT min(old.finalized_at + kept.period) INTO first FROM duetime.retention_periods(retain, retain_failed) AS kept,
    LATERAL (SELECT finalized_at FROM duetime.river_job
             WHERE state = kept.state AND finalized_at >= since - kept.period AND finalized_at < at - kept.period
             ORDER BY finalized_at LIMIT 1) AS old;
    IF first IS NULL AND (EXISTS (SELECT FROM duetime.retention WHERE retain > finished OR retain_failed > failed)
                       OR EXISTS (SELECT FROM duetime.node WHERE died_at < now() - interval '1 hour')
                       OR least((SELECT min(a.at) FROM duetime.audit a), interval '24 hours' + least(
                                (SELECT min(noted_at) FROM duetime.limit_figures), (SELECT min(started_at) FROM duetime.gate WHERE number = 0)))
                          < at - duetime.record_period(retain, retain_failed)) THEN
        first := at;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.prune_expired(retain interval, retain_failed interval, max_rows integer, since timestamptz)
RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    at      timestamptz := duetime.clock();
    before  timestamptz := at - duetime.record_period(retain, retain_failed);
    deleted integer;
    entries integer;
BEGIN
    UPDATE duetime.retention SET finished = greatest(finished, retain), failed = greatest(failed, retain_failed)
    WHERE retain > finished OR retain_failed > failed;
    DELETE FROM duetime.node WHERE died_at < now() - interval '1 hour';
    DELETE FROM duetime.river_job WHERE id = ANY (ARRAY(
        SELECT old.id FROM duetime.retention_periods(retain, retain_failed) AS kept,
        LATERAL (SELECT id FROM duetime.river_job
                 WHERE state = kept.state AND finalized_at >= since - kept.period AND finalized_at < at - kept.period
                 ORDER BY finalized_at LIMIT max_rows FOR UPDATE SKIP LOCKED) AS old));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    DELETE FROM duetime.audit WHERE number = ANY (ARRAY(
        SELECT a.number FROM duetime.audit a WHERE a.at < before ORDER BY a.at LIMIT max_rows FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS entries = ROW_COUNT;
    RETURN greatest(deleted, entries, duetime.forget_gates(before - interval '24 hours', at, max_rows));
END $$;

CREATE OR REPLACE FUNCTION duetime.forget_tasks() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT id FROM deleted);
BEGIN
    DELETE FROM duetime.attempt WHERE task_id = ANY (ids);
    DELETE FROM duetime.dependency WHERE child_id = ANY (ids);
    DELETE FROM duetime.task_change WHERE task_id = ANY (ids);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION duetime.max_attempts(metadata jsonb) RETURNS integer
LANGUAGE sql IMMUTABLE RETURN
    coalesce((metadata -> 'retry' -> 'max_attempts')::integer, jsonb_array_length(metadata -> 'retry' -> 'delays_us') + 1, 15);

CREATE OR REPLACE FUNCTION duetime.retry_wait(metadata jsonb, inherited jsonb, attempt integer, max_attempts integer, asked_us float8) RETURNS interval
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    policy jsonb := duetime.with_inherited(metadata, inherited);
    n      integer := attempt - (max_attempts - duetime.max_attempts(policy));
    ladder jsonb := policy -> 'retry' -> 'delays_us';
BEGIN
    IF ladder IS NULL THEN
        RETURN duetime.backoff(policy, n, asked_us);
    END IF;
    RETURN duetime.microseconds(greatest((ladder -> (least(greatest(n, 1), jsonb_array_length(ladder)) - 1))::float8,
                                         least(coalesce(asked_us, 0), duetime.max_retry_delay_us(policy))));
END $$;

CREATE OR REPLACE FUNCTION duetime.expired(metadata jsonb, due_at timestamptz, at timestamptz) RETURNS boolean
LANGUAGE sql STABLE RETURN (at - due_at > duetime.microseconds((metadata -> 'expires_after_us')::float8)) IS TRUE;

CREATE OR REPLACE FUNCTION duetime.check_river_retry() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at    timestamptz := duetime.clock();
    actor text := duetime.outside_actor();
BEGIN
    IF OLD.state = 'pending' AND OLD.gate IS NULL OR OLD.state = 'cancelled' AND OLD.metadata ?| '{after,follows}' AND OLD.attempted_at IS NULL
       OR OLD.unique_key IS NULL OR EXISTS (SELECT FROM duetime.river_job WHERE key = OLD.key AND id > OLD.id OFFSET 0) THEN
        RAISE unique_violation USING CONSTRAINT = 'river_job_unique_idx',
            MESSAGE = format('task %s was replaced, or was to wait for other tasks', OLD.id);
    END IF;
    -- The task's row is about to stop telling of its cancel.
    PERFORM duetime.record_change(OLD.id, h.at, h.actor, h.action, h.old, h.new) FROM duetime.final_cancel(OLD) AS h;
    PERFORM duetime.record_change(OLD.id, at, actor, 'run', duetime.shown_instant(OLD.scheduled_at), duetime.shown_instant(at));
    PERFORM duetime.make_due(ARRAY[NEW.id], actor, at);
    PERFORM duetime.line_up_again(ARRAY[NEW.id]) WHERE OLD.finalized_at IS NOT NULL;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION duetime.record_river_cancel() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at    timestamptz := duetime.clock();
    actor text := duetime.outside_actor();
BEGIN
    UPDATE duetime.river_job
    SET metadata = duetime.modified(metadata, actor, at),
        errors = duetime.with_error(errors, attempt, at, CASE WHEN state = 'cancelled' THEN 'cancelled by ' || actor END)
    WHERE id = NEW.id;
    PERFORM duetime.record_change(NEW.id, at, actor, 'cancelled', '"running"', '"stopping"') WHERE NEW.state = 'running';
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION duetime.screen_tasks(versions tid[], opens_sealed boolean, worker_name text, at timestamptz) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    expired  tid[];
    sealed   tid[];
    outcomes jsonb;
BEGIN
    SELECT array_agg(ctid) FILTER (WHERE late), array_agg(ctid) FILTER (WHERE NOT late AND unreadable), array_agg(ctid) FILTER (WHERE NOT late AND NOT unreadable)
    INTO expired, sealed, versions
    FROM (SELECT ctid, duetime.expired(metadata, due_at, at) AS late,
                 NOT opens_sealed AND duetime.sealed(args ->> 'payload') AS unreadable
          FROM duetime.river_job WHERE ctid = ANY (versions)) AS judged;
    IF sealed IS NOT NULL THEN
        UPDATE duetime.river_job SET errors = duetime.with_error(errors, attempt, at, duetime.sealed_cause()) WHERE ctid = ANY (sealed);
    END IF;
    IF expired IS NOT NULL THEN
        SELECT jsonb_agg(jsonb_build_object('id', id, 'started_at', duetime.instant(at), 'outcome', 'expired',
            'error', format('expired: it would have started %s late, and expires after %s',
                            duetime.seconds(at - due_at), duetime.seconds(duetime.microseconds((metadata -> 'expires_after_us')::float8)))))
        INTO outcomes FROM duetime.start_tasks(expired, worker_name, at);
        PERFORM duetime.finish(outcomes);
    END IF;
    RETURN coalesce(versions, '{}');
END $$;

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
        -- More rounds fill the places of tasks that were screened out or parked.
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

CREATE OR REPLACE FUNCTION duetime.next_take(taker duetime.taker, OUT at timestamptz, OUT take_at timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    mark     record;
    settings record;
    overdue  record;
    upcoming timestamptz;
BEGIN
    at := duetime.clock();
    take_at := at + interval '1 second';
    FOR mark IN SELECT * FROM duetime.queues_to_read(taker) LOOP
        SELECT paused_at, rate_free_at INTO settings FROM duetime.river_queue WHERE name BETWEEN mark.queue AND mark.queue ORDER BY name DESC LIMIT 1;
        CONTINUE WHEN NOT FOUND OR settings.paused_at IS NOT NULL;

        mark.places := (duetime.catch_up(mark.queue, mark.seen, mark.places)).places;
        SELECT count(*) AS tasks, max(due_at) AS newest INTO overdue FROM (
            SELECT (place).due_at FROM duetime.tasks_at(mark.queue, mark.places, at)
            WHERE (kind = taker.executor AND starts_with(key, taker.key_prefix) AND (taker.opens_sealed OR NOT left_sealed)) IS TRUE LIMIT 1000) AS due;
        SELECT min(first.due_at) INTO upcoming FROM unnest(duetime.places_from(at + interval '1 microsecond')) AS ahead, LATERAL (
            SELECT (place).due_at FROM duetime.tasks_at(mark.queue, ARRAY[ahead::duetime.place], take_at)
            WHERE (kind = taker.executor AND starts_with(key, taker.key_prefix) AND (taker.opens_sealed OR NOT left_sealed)) IS TRUE LIMIT 1) AS first;

        -- A call that is due already is one whose gate another claim has.
        SELECT least(upcoming, min(CASE WHEN c.at > next_take.at THEN c.at ELSE next_take.at + interval '10 milliseconds' END)) INTO upcoming
        FROM duetime.first_call(mark.queue, next_take.at) AS c;

        take_at := least(take_at, greatest(settings.rate_free_at, at, least(coalesce(upcoming, take_at), CASE
            WHEN overdue.tasks = 0 THEN NULL
            WHEN settings.rate_free_at > at - interval '50 milliseconds' THEN at
            WHEN overdue.tasks = 1000 THEN at + interval '10 milliseconds' -- The take ran out of rounds.
            -- It has fallen due since the take, or someone has it locked. A rollback sends no notification.
            ELSE at + least((at - overdue.newest) / 10, interval '250 milliseconds') END)));
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.call_gate(gate_name text, own_queue text, own_executor text, at timestamptz,
    parked duetime.line DEFAULT NULL, wide boolean DEFAULT false, announced boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    queues    text[] := ARRAY[own_queue];
    executors text[] := ARRAY[own_executor];
    line      record;
BEGIN
    IF duetime.serial_of(gate_name) IS NOT NULL THEN
        -- Only its first task can go, so one queue will do.
        SELECT queue, kind INTO line FROM duetime.in_serial(substr(gate_name, 8)) ORDER BY due, rank LIMIT 1;
        IF FOUND THEN
            queues[1] := line.queue;
            executors[1] := line.kind;
        END IF;
    ELSE
        FOR line IN
            SELECT DISTINCT l.queue, l.kind FROM duetime.stored_gate(gate_name) AS g, unnest(g.lines) AS l WHERE (l.queue, l.kind) <> (own_queue, own_executor)
        LOOP
            queues := queues || line.queue;
            executors := executors || line.kind;
        END LOOP;
    END IF;
    FOR i IN 1..cardinality(queues) LOOP
        INSERT INTO duetime.gate_call VALUES (gate_name, queues[i], executors[i], at, wide, parked);
        IF announced THEN
            PERFORM duetime.announce_soon(queues[i], executors[i], at);
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION duetime.doubt_gates(names text[], at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        INSERT INTO duetime.gate_call SELECT DISTINCT name, '', '', at, false FROM unnest(names) AS name;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.tell_gates() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gate_name text;
BEGIN
    FOREACH gate_name IN ARRAY duetime.gates_of(OLD.metadata, OLD.endpoint) LOOP
        -- The end of a parked task makes no room where it was parked.
        CONTINUE WHEN OLD.state = 'pending' AND OLD.gate = gate_name AND NEW.finalized_at IS NOT NULL;
        PERFORM duetime.call_gate(gate_name, NEW.queue, NEW.kind, duetime.clock(), CASE WHEN NEW.state = 'pending' AND NEW.gate = gate_name
            THEN (NEW.queue, NEW.kind, NEW.endpoint, NEW.priority, NEW.scheduled_at, NEW.id)::duetime.line END);
    END LOOP;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER tell_gates AFTER UPDATE OF scheduled_at, finalized_at, queue ON duetime.river_job FOR EACH ROW
    WHEN (OLD.gated)
    EXECUTE FUNCTION duetime.tell_gates();

CREATE OR REPLACE FUNCTION duetime.answer_calls(queue_name text, since timestamptz, at timestamptz, OUT answered integer, OUT woken duetime.place[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    later   constant timestamptz := at + interval '100 milliseconds';
    call    record;
    task    record;
    g       duetime.gate_state;
    read    record;
    stored  duetime.gate_state;
    step    integer;
    first   bigint[];
    names   text[];
    wanted  bigint[];
    wanting text[]; -- the gate of each
    awake   bigint[] := '{}';
    told    duetime.line; -- what was announced last
BEGIN
    answered := 0;
    FOR call IN
        WITH taken AS (
            DELETE FROM duetime.gate_call WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM duetime.gate_call c
                WHERE c.queue = queue_name AND c.at BETWEEN since AND answer_calls.at AND duetime.lock_gate(c.gate) LIMIT duetime.gate_step()))
            RETURNING gate, executor, wide, parked)
        SELECT gate, min(executor) AS executor, bool_or(wide) AS wide, count(*) AS calls, array_agg(parked) FILTER (WHERE parked IS NOT NULL) AS lines
        FROM taken GROUP BY gate
    LOOP
        answered := answered + call.calls;
        names := names || call.gate;
        g := duetime.read_gate(call.gate, at);
        IF duetime.serial_of(g.name) IS NOT NULL THEN
            first := array_remove(ARRAY[g.next], NULL);
        ELSE
            stored := g;
            step := least(g.room, duetime.gate_step());
            first := '{}';
            IF call.lines IS NOT NULL THEN
                g.lines := duetime.tidy_lines(g.lines || call.lines);
            END IF;
            IF step > 0 AND cardinality(g.lines) > 0 THEN
                read := duetime.read_lines(g.name, g.lines, step * CASE WHEN call.wide THEN 2 ELSE 1 END, at);
                g.lines := read.lines;
                first := read.parked;
            END IF;
            IF NOT call.wide AND cardinality(first) > step THEN
                first := first[:step];
                PERFORM duetime.call_gate(g.name, queue_name, call.executor, later, wide => true);
            ELSIF g.free_at > at AND g.free_at IS DISTINCT FROM g.called_for AND cardinality(g.lines) > 0 THEN
                g.called_for := g.free_at;
                PERFORM duetime.call_gate(g.name, queue_name, call.executor, g.free_at);
            END IF;
            IF (g.lines, g.called_for) IS DISTINCT FROM (stored.lines, stored.called_for) THEN
                PERFORM duetime.save_gate(g);
            END IF;
        END IF;
        wanted := wanted || first;
        wanting := wanting || array_fill(g.name, ARRAY[cardinality(first)]);
    END LOOP;

    IF cardinality(wanted) > 0 THEN
        FOR task IN
            UPDATE duetime.river_job SET state = CASE WHEN attempt > 0 THEN 'retryable' ELSE 'scheduled' END::duetime.river_job_state
            WHERE id = ANY (ARRAY(
                SELECT j.id FROM unnest(wanted, wanting) AS w (id, gate), LATERAL (
                    SELECT id FROM duetime.river_job WHERE id = w.id AND (state = 'pending' AND gate = w.gate COLLATE "C") IS TRUE
                    FOR NO KEY UPDATE SKIP LOCKED) AS j))
            RETURNING id, queue, kind, priority, scheduled_at
        LOOP
            awake := awake || task.id;
            IF (task.queue, task.kind, greatest(task.scheduled_at, at)) IS DISTINCT FROM (told.queue, told.kind, told.due_at) THEN
                told := (task.queue, task.kind, '', 0, greatest(task.scheduled_at, at), 0);
                PERFORM duetime.announce_soon(task.queue, task.kind, task.scheduled_at);
            END IF;
            IF task.queue = queue_name THEN
                woken := woken || (task.priority, task.scheduled_at, task.id, false)::duetime.place;
            END IF;
        END LOOP;
        IF cardinality(awake) < cardinality(wanted) THEN
            -- A lock that is rolled back leaves no call.
            PERFORM duetime.call_gate(gate, queue, kind, later, wide => true) FROM (
                SELECT DISTINCT j.gate, j.queue, j.kind FROM unnest(wanted, wanting) AS w (id, gate), LATERAL (
                    SELECT gate, queue, kind FROM duetime.river_job
                    WHERE id = w.id AND (state = 'pending' AND gate = w.gate COLLATE "C") IS TRUE OFFSET 0) AS j) AS locked;
        END IF;
    END IF;
    PERFORM duetime.doubt_gates(names, at);
END $$;

CREATE OR REPLACE FUNCTION duetime.recent_calls(at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN at - interval '2 seconds';

CREATE OR REPLACE FUNCTION duetime.first_call(queue_name text, now timestamptz) RETURNS TABLE (at timestamptz)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT c.at FROM duetime.gate_call c
    WHERE c.queue = queue_name AND c.at BETWEEN duetime.recent_calls(now) AND now + interval '3 seconds' ORDER BY c.at LIMIT 1;
END;

CREATE OR REPLACE FUNCTION duetime.answer_left_calls(since timestamptz) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now        timestamptz := duetime.clock();
    queue_name text;
    answered   integer := 0;
BEGIN
    FOR queue_name IN SELECT DISTINCT queue FROM (SELECT queue FROM duetime.gate_call WHERE at BETWEEN since AND now ORDER BY at LIMIT 5000) AS oldest LOOP
        answered := answered + (duetime.answer_calls(queue_name, since, now)).answered;
        EXIT WHEN answered >= duetime.gate_step();
    END LOOP;
    RETURN answered;
END $$;

CREATE OR REPLACE FUNCTION duetime.due_of(spec jsonb, at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN coalesce((spec ->> 'run_at')::timestamptz, at + duetime.microseconds((spec -> 'delay_us')::float8), at);

CREATE OR REPLACE FUNCTION duetime.new_task(spec jsonb, at timestamptz)
RETURNS TABLE (kind text, queue text, priority smallint, args jsonb, key text, task_group text, lane text, metadata jsonb, envelope text,
               size integer, node text, max_attempts integer, state duetime.river_job_state, created_at timestamptz,
               scheduled_at timestamptz, due_at timestamptz, unique_key bytea, unique_states bit(8), format smallint, endpoint text)
LANGUAGE sql STABLE AS $$
    SELECT spec ->> 'executor', spec ->> 'queue', coalesce((spec -> 'priority')::smallint, 1::smallint),
           s.args, s.key, s.args ->> 'group', s.args ->> 'lane', s.metadata, spec ->> 'envelope',
           duetime.content_size(s.args, spec ->> 'envelope'), spec ->> 'node', duetime.max_attempts(s.metadata),
           CASE WHEN s.metadata ? 'after' OR spec ? 'held' THEN 'pending' ELSE 'scheduled' END::duetime.river_job_state,
           at, s.due, s.due, sha256(convert_to(s.key, 'UTF8')), B'11110101',
           (s.metadata -> 'format')::smallint, coalesce(s.metadata ->> 'endpoint', '')
    FROM (SELECT spec -> 'args' AS args, spec -> 'metadata' AS metadata, spec -> 'args' ->> 'key' AS key, duetime.due_of(spec, at) AS due
          OFFSET 0) AS s -- so that each is worked out once
    WHERE spec ->> 'on_conflict' IS DISTINCT FROM 'once' OR duetime.task_id(s.key) IS NULL
$$;

CREATE OR REPLACE FUNCTION duetime.runnable(id bigint, state duetime.river_job_state, key text) RETURNS boolean
LANGUAGE sql STABLE RETURN
    (state IN ('available', 'scheduled', 'retryable') OR state = 'discarded' AND duetime.task_id(key) = id
     OR state = 'pending' AND (SELECT j.gate IS NOT NULL FROM duetime.river_job j WHERE j.id = runnable.id)) IS TRUE;

CREATE OR REPLACE FUNCTION duetime.debounced_due(spec jsonb, first_request timestamptz, at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN
    least(duetime.due_of(spec, at), first_request + duetime.microseconds((spec -> 'metadata' -> 'max_wait_us')::float8));

CREATE OR REPLACE FUNCTION duetime.inherited_attempts(max_attempts integer, metadata jsonb, old jsonb, new jsonb) RETURNS integer
LANGUAGE sql IMMUTABLE RETURN CASE WHEN old IS NOT DISTINCT FROM new THEN max_attempts ELSE least(greatest(
    max_attempts + duetime.max_attempts(duetime.with_inherited(metadata, new)) - duetime.max_attempts(duetime.with_inherited(metadata, old)), 1), 32767) END;

-- End of the generated part.

SELECT duetime.copy_rights('duetime.schedule_015', 'duetime.schedule');
