-- Who has changed anything but a single task. Triggers write what River UI or a
-- node of an older release can change too, so that no way in is missed.

-- Names the caller to the triggers below, until the transaction ends.
CREATE FUNCTION duetime.act_as(actor text) RETURNS boolean
LANGUAGE sql VOLATILE RETURN set_config('duetime.actor', actor, true) IS NOT NULL;

-- Adds an entry. Given two objects, it keeps only the members in which they differ.
CREATE FUNCTION duetime.record_audit(actor text, action text, subject text, old jsonb DEFAULT NULL, new jsonb DEFAULT NULL) RETURNS void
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

-- Records a bulk change that has reached some tasks, and returns their number.
CREATE FUNCTION duetime.audit_bulk(actor text, action text, filter jsonb, change jsonb, tasks integer) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tasks > 0 THEN
        PERFORM duetime.record_audit(actor, action, 'bulk', filter, change || jsonb_build_object('count', tasks));
    END IF;
    RETURN tasks;
END $$;

CREATE FUNCTION duetime.audit_queue() RETURNS trigger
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

CREATE TRIGGER audit_queue AFTER UPDATE OF paused_at, rate ON duetime.river_queue FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_queue();

CREATE FUNCTION duetime.audit_made_queue() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF OLD.deleted IS DISTINCT FROM NEW.deleted THEN
        PERFORM duetime.record_audit(duetime.outside_actor(), CASE WHEN NEW.deleted THEN 'deleted' ELSE 'created' END, 'queue:' || NEW.name);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER audit_made_queue AFTER INSERT OR UPDATE ON duetime.made_queue FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_made_queue();

-- A schedule's stored rule, in the API's words.
CREATE FUNCTION duetime.shown_rule(rule jsonb) RETURNS jsonb
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT jsonb_object_agg(regexp_replace(key, '_ns$', ''), CASE
        WHEN key ~ '_ns$' AND jsonb_typeof(value) = 'number' THEN to_jsonb(trim_scale(value::numeric / 1e9)::text || 's') ELSE value END)
    FROM jsonb_each(CASE jsonb_typeof(rule) WHEN 'object' THEN rule END);
END;

CREATE FUNCTION duetime.audit_schedule() RETURNS trigger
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

-- Callers count their changes in revision, and the planner does not.
CREATE TRIGGER audit_schedule AFTER INSERT OR DELETE OR UPDATE OF revision ON duetime.schedule FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_schedule();

CREATE FUNCTION duetime.audit_token() RETURNS trigger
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

CREATE TRIGGER audit_token AFTER INSERT OR UPDATE OF revoked_at ON duetime.token FOR EACH ROW
    EXECUTE FUNCTION duetime.audit_token();
