-- How parked tasks are woken. gates.sql has the whole picture.

-- Stores a wakeup: a request to look at a gate at an instant. One goes to each queue that has tasks in
-- line there, and to the caller's own, since a task may be parked before this commits.
CREATE FUNCTION duetime.wake_gate(gate_name text, own_queue text, own_executor text, at timestamptz,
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
        INSERT INTO duetime.gate_wakeup VALUES (gate_name, queues[i], executors[i], at, wide, parked);
        IF announced THEN
            PERFORM duetime.announce_soon(queues[i], executors[i], at);
        END IF;
    END LOOP;
END $$;

-- Above read committed, a transaction may have judged gates by tasks that have changed since.
-- So it asks the duty to look at them again.
CREATE FUNCTION duetime.recheck_gates(names text[], at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        INSERT INTO duetime.gate_wakeup SELECT DISTINCT name, '', '', at, false FROM unnest(names) AS name;
    END IF;
END $$;

CREATE FUNCTION duetime.wake_own_gates() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gate_name text;
BEGIN
    FOREACH gate_name IN ARRAY duetime.gates_of(OLD.metadata, OLD.endpoint) LOOP
        -- The end of a parked task makes no room where it was parked.
        CONTINUE WHEN OLD.state = 'pending' AND OLD.gate = gate_name AND NEW.finalized_at IS NOT NULL;
        PERFORM duetime.wake_gate(gate_name, NEW.queue, NEW.kind, duetime.clock(), CASE WHEN NEW.state = 'pending' AND NEW.gate = gate_name
            THEN (NEW.queue, NEW.kind, NEW.endpoint, NEW.priority, NEW.scheduled_at, NEW.id)::duetime.line END);
    END LOOP;
    RETURN NULL;
END $$;

-- Parking, waking and starting write none of these columns, and every other change writes one.
CREATE TRIGGER wake_own_gates AFTER UPDATE OF scheduled_at, finalized_at, queue ON duetime.river_job FOR EACH ROW
    WHEN (OLD.gated)
    EXECUTE FUNCTION duetime.wake_own_gates();

-- Processes some of a queue's wakeups for instants from since to at, and counts them.
-- woken has the places of that queue's tasks which it has woken.
--
-- It wakes the most urgent tasks, as many as there is room for. If others were as
-- near the front of their own lines, or were locked, it stores a wide wakeup for
-- 100 ms later. If the room has not been used by then, that wakes them all, and
-- looks twice as far, past tasks that callers have locked.
CREATE FUNCTION duetime.process_wakeups(queue_name text, since timestamptz, at timestamptz, OUT wakeups integer, OUT woken duetime.place[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    later   constant timestamptz := at + interval '100 milliseconds';
    wakeup  record;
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
    last    duetime.line; -- what was announced last
BEGIN
    wakeups := 0;
    FOR wakeup IN
        WITH taken AS (
            DELETE FROM duetime.gate_wakeup WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM duetime.gate_wakeup c
                WHERE c.queue = queue_name AND c.at BETWEEN since AND process_wakeups.at AND duetime.lock_gate(c.gate) LIMIT duetime.gate_step()))
            RETURNING gate, executor, wide, parked)
        SELECT gate, min(executor) AS executor, bool_or(wide) AS wide, count(*) AS count, array_agg(parked) FILTER (WHERE parked IS NOT NULL) AS lines
        FROM taken GROUP BY gate
    LOOP
        wakeups := wakeups + wakeup.count;
        names := names || wakeup.gate;
        g := duetime.read_gate(wakeup.gate, at);
        IF duetime.serial_of(g.name) IS NOT NULL THEN
            first := array_remove(ARRAY[g.next], NULL);
        ELSE
            stored := g;
            step := least(g.room, duetime.gate_step());
            first := '{}';
            IF wakeup.lines IS NOT NULL THEN
                g.lines := duetime.tidy_lines(g.lines || wakeup.lines);
            END IF;
            IF step > 0 AND cardinality(g.lines) > 0 THEN
                read := duetime.read_lines(g.name, g.lines, step * CASE WHEN wakeup.wide THEN 2 ELSE 1 END, at);
                g.lines := read.lines;
                first := read.parked;
            END IF;
            IF NOT wakeup.wide AND cardinality(first) > step THEN
                first := first[:step];
                PERFORM duetime.wake_gate(g.name, queue_name, wakeup.executor, later, wide => true);
            ELSIF g.free_at > at AND g.free_at IS DISTINCT FROM g.wakeup_at AND cardinality(g.lines) > 0 THEN
                g.wakeup_at := g.free_at;
                PERFORM duetime.wake_gate(g.name, queue_name, wakeup.executor, g.free_at);
            END IF;
            IF (g.lines, g.wakeup_at) IS DISTINCT FROM (stored.lines, stored.wakeup_at) THEN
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
            IF (task.queue, task.kind, greatest(task.scheduled_at, at)) IS DISTINCT FROM (last.queue, last.kind, last.due_at) THEN
                last := (task.queue, task.kind, '', 0, greatest(task.scheduled_at, at), 0);
                PERFORM duetime.announce_soon(task.queue, task.kind, task.scheduled_at);
            END IF;
            IF task.queue = queue_name THEN
                woken := woken || (task.priority, task.scheduled_at, task.id, false)::duetime.place;
            END IF;
        END LOOP;
        IF cardinality(awake) < cardinality(wanted) THEN
            -- A lock that is rolled back stores no wakeup.
            PERFORM duetime.wake_gate(gate, queue, kind, later, wide => true) FROM (
                SELECT DISTINCT j.gate, j.queue, j.kind FROM unnest(wanted, wanting) AS w (id, gate), LATERAL (
                    SELECT gate, queue, kind FROM duetime.river_job
                    WHERE id = w.id AND (state = 'pending' AND gate = w.gate COLLATE "C") IS TRUE OFFSET 0) AS j) AS locked;
        END IF;
    END IF;
    PERFORM duetime.recheck_gates(names, at);
END $$;

-- A claim processes only wakeups this recent, and so never reads past many dead ones. The duty has the rest.
CREATE FUNCTION duetime.recent_wakeups(at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN at - interval '2 seconds';

-- The instant of a queue's first wakeup that a claim would process, up to 3 s ahead. It is folded into its callers.
CREATE FUNCTION duetime.first_wakeup(queue_name text, now timestamptz) RETURNS TABLE (at timestamptz)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT c.at FROM duetime.gate_wakeup c
    WHERE c.queue = queue_name AND c.at BETWEEN duetime.recent_wakeups(now) AND now + interval '3 seconds' ORDER BY c.at LIMIT 1;
END;

-- The duty's share: wakeups from since on that no claim has processed, as in a queue that is paused or full.
CREATE FUNCTION duetime.process_left_wakeups(since timestamptz) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now        timestamptz := duetime.clock();
    queue_name text;
    wakeups    integer := 0;
BEGIN
    FOR queue_name IN SELECT DISTINCT queue FROM (SELECT queue FROM duetime.gate_wakeup WHERE at BETWEEN since AND now ORDER BY at LIMIT 5000) AS oldest LOOP
        wakeups := wakeups + (duetime.process_wakeups(queue_name, since, now)).wakeups;
        EXIT WHEN wakeups >= duetime.gate_step();
    END LOOP;
    RETURN wakeups;
END $$;
