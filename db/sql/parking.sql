-- How a task is let through its gates, or parked. gates.sql has the whole picture.

-- An endpoint's name if it is a gate at present. Without a limit or a pause, its tasks pay for none.
CREATE FUNCTION duetime.if_limited(endpoint_name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT name FROM duetime.endpoint WHERE name = endpoint_name COLLATE "C" AND limited);
END $$;

-- Says where a task stands that is about to become pending, and whether it is to be parked there.
--
-- This is a guess, made without a lock. It spares the claims from parking a whole
-- backlog at the instant when that falls due. A wrong guess is put right by the
-- claim, or by the wakeup that is stored here.
CREATE FUNCTION duetime.line_up(task bigint, metadata jsonb, queue_name text, executor text, rank integer, own_due timestamptz, at timestamptz,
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
            -- One wakeup serves all that a transaction parks in a line.
            IF (before.parked AND before.written_by = pg_current_xact_id()) IS NOT TRUE THEN
                PERFORM duetime.wake_gate(gate, queue_name, executor, at, parked => line, announced => own_due < at + interval '3 seconds');
            END IF;
            RETURN;
        END IF;
    END LOOP;
END $$;

-- line_up for locked tasks that have just become pending, after failing or after waiting for others.
CREATE FUNCTION duetime.line_up_again(ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    task record;
    spot record;
BEGIN
    FOR task IN
        SELECT id, metadata, queue, kind, priority, scheduled_at FROM duetime.river_job
        WHERE id = ANY (ids) AND (duetime.has_gates(metadata) AND state IN ('available', 'scheduled', 'retryable')) IS TRUE ORDER BY scheduled_at, id
    LOOP
        spot := duetime.line_up(task.id, task.metadata, task.queue, task.kind, task.priority, task.scheduled_at, duetime.clock());
        CONTINUE WHEN spot.gate IS NULL AND NOT task.metadata ? 'serial';
        UPDATE duetime.river_job
        SET serial = metadata ->> 'serial', gated = true, gate = spot.gate, state = CASE WHEN spot.parked THEN 'pending' ELSE state END
        WHERE id = task.id;
    END LOOP;
END $$;

-- Judges some tasks that a claim has locked and is about to start, and parks those that a gate refuses.
-- One whose calendar is closed will not start, so it meets only its serial, where it may have to keep its place. It returns
--
--   withheld      the versions that are not to start
--   undecided     those among them whose gate another claim has locked; they stay awake
--   parked_lanes  the lanes of the others, or null if there are none
--   passed_at     an instant after every end that has let one of them through, or null if none has a gate
CREATE FUNCTION duetime.pass_gates(versions tid[], at timestamptz, closed_calendars text[],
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
    rewoken  text[] := '{}';
BEGIN
    <<tasks>>
    FOR task IN
        SELECT j.ctid, j.id, j.priority, j.scheduled_at, j.queue, j.kind, j.endpoint, j.lane, j.gate, j.metadata -> 'limit' AS settings,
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
                IF starts_with(gate_name, 'limit ') AND duetime.limit_settings(gate_name) IS NULL THEN
                    PERFORM duetime.save_limit_settings(task.settings, at); -- They were forgotten while the limit was idle.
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
            IF task.gate <> ALL (task.gates[:array_position(task.gates, closed)] || rewoken) THEN
                rewoken := rewoken || task.gate;
                PERFORM duetime.wake_gate(task.gate, task.queue, task.kind, at);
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
        IF cardinality(g.lines) > 0 AND (g.free_at > at AND g.free_at IS DISTINCT FROM g.wakeup_at
           OR used[i] AND (g.free_at <= at OR g.room + cardinality(g.holders) > duetime.gate_step())) THEN
            g.wakeup_at := greatest(g.free_at, at);
            PERFORM duetime.wake_gate(g.name, task.queue, executors[i], g.wakeup_at);
        END IF;
        IF g.name = ANY (parked_at) THEN
            g.lines := duetime.tidy_lines(g.lines);
        END IF;
        PERFORM duetime.save_gate(g);
    END LOOP;
    IF cardinality(names) > 0 THEN
        PERFORM duetime.recheck_gates(parked_at, at);
        passed_at := duetime.clock();
    END IF;
END $$;
