-- When a calendar is open. Package calendar writes the table, and has the same rule
-- in Go; a test holds the two together. closing.sql applies it to tasks.
--
-- An instant is open if the calendar's clocks then show a time in one of its spans. So the
-- part of a span that a clock change skips does not happen, and one that it repeats happens twice.

-- A calendar, or a row of nulls. Its dates are unpacked here once, and not at each use.
CREATE FUNCTION duetime.calendar_named(wanted text) RETURNS duetime.calendar
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c duetime.calendar;
BEGIN
    SELECT * INTO c FROM duetime.calendar WHERE name = wanted COLLATE "C";
    c.dates := c.dates #> '{}';
    RETURN c;
END $$;

-- How far ahead any search goes.
CREATE FUNCTION duetime.calendar_horizon() RETURNS interval LANGUAGE sql IMMUTABLE RETURN 3653 * interval '24 hours';

-- Whether a day is open. The most particular rule decides.
CREATE FUNCTION duetime.open_day(dates jsonb, weekdays integer[], day timestamp) RETURNS boolean
LANGUAGE sql STABLE RETURN coalesce(
    coalesce(dates -> to_char(day, 'YYYY-MM-DD'), dates -> to_char(day, '*-MM-DD'), dates -> to_char(day, '*-*-DD'))::boolean,
    date_part('dow', day)::integer = ANY (weekdays));

CREATE FUNCTION duetime.utc_offset(at timestamptz, zone text) RETURNS interval
LANGUAGE sql IMMUTABLE RETURN (at AT TIME ZONE zone) - (at AT TIME ZONE 'UTC');

-- The first instant from at to until at which a calendar is open, or closed, as wanted. It is null if there is none.
-- Each step goes to the next edge of a span, midnight or clock change, whichever is first.
CREATE FUNCTION duetime.first_when(c duetime.calendar, wanted_open boolean, at timestamptz, until timestamptz) RETURNS timestamptz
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

-- A calendar of dates that are all past is spared the walk through ten years, which each of its tasks would pay for.
CREATE FUNCTION duetime.next_open(c duetime.calendar, at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(c.weekdays) = 0 AND NOT jsonb_path_exists(c.dates, '$.keyvalue() ? (@.value == true && (@.key starts with "*" || @.key >= $since))',
            jsonb_build_object('since', to_char((at AT TIME ZONE c.timezone) - interval '1 day', 'YYYY-MM-DD'))) THEN
        RETURN NULL;
    END IF;
    RETURN duetime.first_when(c, true, at, at + duetime.calendar_horizon());
END $$;

-- For how long a calendar is closed between two instants.
CREATE FUNCTION duetime.closed_time(c duetime.calendar, since timestamptz, until timestamptz) RETURNS interval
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

-- The same time of day, so many open days after an instant's own. It is null if there are not so many.
CREATE FUNCTION duetime.after_working_days(c duetime.calendar, at timestamptz, days integer) RETURNS timestamptz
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

-- What keeps a calendar from being deleted: "tasks", "schedules", or null.
CREATE FUNCTION duetime.calendar_use(calendar_name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN CASE
        WHEN EXISTS (SELECT FROM duetime.schedule WHERE calendar_name = ANY (calendars)) THEN 'schedules'
        WHEN EXISTS (SELECT FROM duetime.river_job WHERE calendar = calendar_name COLLATE "C" AND finalized_at IS NULL) THEN 'tasks' END;
END $$;
