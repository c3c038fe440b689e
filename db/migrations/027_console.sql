-- What the console needs: forms that take effect once, and progress that belongs to an attempt.

-- The forms that have been sent in the last week. web/submission.go explains them.
CREATE TABLE duetime.submission (
    digest  bytea PRIMARY KEY,
    at      timestamptz NOT NULL,
    until   timestamptz NOT NULL, -- with no outcome by then, it is unknown whether it took effect
    outcome text                  -- sealed with a key that only the browser has
);
CREATE INDEX submission_by_time ON duetime.submission (at);

-- When the attempt started that reported the progress. It is null for what an older release has stored.
ALTER TABLE duetime.task_log ADD COLUMN progress_of timestamptz;
-- Generated from db/sql, which explains these definitions. Edit them there.

CREATE OR REPLACE FUNCTION duetime.append_log(task bigint, dropped integer, given text[], new_progress text, max_lines integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    added integer := cardinality(given);
    total bigint;
BEGIN
    INSERT INTO duetime.task_log AS log (task_id, lines, progress, progress_of)
    SELECT id, dropped + added, new_progress, attempted_at FROM duetime.river_job WHERE id = task
    ON CONFLICT (task_id) DO UPDATE SET lines = log.lines + excluded.lines, progress = coalesce(excluded.progress, log.progress),
        progress_of = CASE WHEN excluded.progress IS NULL THEN log.progress_of ELSE excluded.progress_of END
    RETURNING lines INTO total;
    IF FOUND THEN
        INSERT INTO duetime.task_log_line SELECT task, total - added + n, line FROM unnest(given) WITH ORDINALITY AS g (line, n);
        DELETE FROM duetime.task_log_line WHERE task_id = task AND number <= total - max_lines;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION duetime.current_progress(progress text, progress_of timestamptz, attempted_at timestamptz) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE WHEN progress IS NULL OR progress_of < attempted_at THEN '' ELSE progress END;

-- End of the generated part.
