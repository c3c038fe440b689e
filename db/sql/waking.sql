-- How parked tasks are woken. gates.sql has the whole picture.

-- Asks for a look at a gate at an instant. The call goes to each queue that has tasks in
-- line there, and to the caller's own, since a task may be parked before this commits.
CREATE FUNCTION duetime.call_gate(gate_name text, own_queue text, own_executor text, at timestamptz,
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

-- Above read committed, a transaction may have judged gates by tasks that have changed since.
-- So it asks the duty to look at them again.
CREATE FUNCTION duetime.doubt_gates(names text[], at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        INSERT INTO duetime.gate_call SELECT DISTINCT name, '', '', at, false FROM unnest(names) AS name;
    END IF;
END $$;

CREATE FUNCTION duetime.tell_gates() RETURNS trigger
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

-- Parking, waking and starting write none of these columns, and every other change writes one.
CREATE TRIGGER tell_gates AFTER UPDATE OF scheduled_at, finalized_at, queue ON duetime.river_job FOR EACH ROW
    WHEN (OLD.gated)
    EXECUTE FUNCTION duetime.tell_gates();

-- Answers some of the calls that were made to a queue for instants from since to at, and counts them.
-- woken has the places of that queue's tasks which it has woken.
--
-- It wakes the most urgent tasks, as many as there is room for. If others were as
-- near the front of their own lines, or were locked, it leaves a wide call for
-- 100 ms later. If the room has not been used by then, that wakes them all, and
-- looks twice as far, past tasks that callers have locked.
CREATE FUNCTION duetime.answer_calls(queue_name text, since timestamptz, at timestamptz, OUT answered integer, OUT woken duetime.place[])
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

-- A claim answers only calls this recent, and so never reads past many dead ones. The duty has the rest.
CREATE FUNCTION duetime.recent_calls(at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN at - interval '2 seconds';

-- The instant of a queue's first call that a claim would answer, up to 3 s ahead. It is folded into its callers.
CREATE FUNCTION duetime.first_call(queue_name text, now timestamptz) RETURNS TABLE (at timestamptz)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT c.at FROM duetime.gate_call c
    WHERE c.queue = queue_name AND c.at BETWEEN duetime.recent_calls(now) AND now + interval '3 seconds' ORDER BY c.at LIMIT 1;
END;

-- The duty's share: calls from since on that no claim has answered, as in a queue that is paused or full.
CREATE FUNCTION duetime.answer_left_calls(since timestamptz) RETURNS integer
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
