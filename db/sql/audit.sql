-- Who has changed anything but a single task. Go adds each entry in the change's own transaction: see internal/auditlog.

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
