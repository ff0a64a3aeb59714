-- The PostgreSQL store in format 2: its tables, and each write as one function. So no transaction
-- stays open between round trips, where a paused replica would hold its locks.
--
-- All text is bytea, since `text` refuses NUL. Ids that a client chose may be too long for an
-- index, so `whose` (the caller), `place` (the context) and `talk` (both) are their digests.
-- A conversation's row is locked before any of its tasks'. Times are the database's own.

SET LOCAL search_path = a2a_supervisor;

CREATE TABLE format (version integer NOT NULL);
INSERT INTO format VALUES (2);

CREATE TABLE conversations (
    talk bytea PRIMARY KEY, whose bytea NOT NULL, owner bytea NOT NULL, id bytea NOT NULL,
    updated bigint NOT NULL, title bytea NOT NULL, folded bytea NOT NULL,
    results integer NOT NULL DEFAULT 0, readers bytea NOT NULL DEFAULT '[]',
    reader_digests bytea[], shared_by bytea NOT NULL DEFAULT ''
);
CREATE INDEX ON conversations (whose, updated, talk);
CREATE INDEX ON conversations USING gin (reader_digests) WHERE reader_digests IS NOT NULL;

CREATE TABLE tasks (
    id bytea PRIMARY KEY, n bigint GENERATED ALWAYS AS IDENTITY,
    talk bytea NOT NULL REFERENCES conversations, whose bytea NOT NULL, place bytea NOT NULL,
    caller bytea NOT NULL, context_id bytea NOT NULL, state bytea NOT NULL, updated bigint NOT NULL,
    summary bytea NOT NULL, deciders bytea[] NOT NULL, title bytea NOT NULL, folded bytea NOT NULL,
    epoch integer NOT NULL DEFAULT 1, due float8, fingerprint bytea, key bytea
);
CREATE INDEX ON tasks (whose, updated, id);
CREATE INDEX ON tasks (state, whose, updated, id);
CREATE INDEX ON tasks (updated, id);
CREATE INDEX ON tasks (talk, n);
CREATE INDEX ON tasks (place);
CREATE INDEX ON tasks (updated, id) WHERE deciders <> '{}';
CREATE INDEX ON tasks (due) WHERE due IS NOT NULL;
CREATE UNIQUE INDEX ON tasks (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE UNIQUE INDEX ON tasks (key) WHERE key IS NOT NULL;

CREATE TABLE journal (
    task bytea REFERENCES tasks ON DELETE CASCADE, epoch bigint, last bigint, events bytea NOT NULL,
    PRIMARY KEY (task, epoch, last)
);
CREATE TABLE hooks (
    task bytea REFERENCES tasks ON DELETE CASCADE, digest bytea, id bytea NOT NULL,
    hook bytea NOT NULL, PRIMARY KEY (task, digest)
);
CREATE TABLE results (
    task bytea REFERENCES tasks ON DELETE CASCADE, key bytea, number integer NOT NULL,
    name bytea NOT NULL, about bytea NOT NULL, PRIMARY KEY (task, key)
);
-- A name outlives its result. `next` is the suffix to try when it is wanted again.
CREATE TABLE names (
    talk bytea REFERENCES conversations ON DELETE CASCADE, folded bytea,
    next integer NOT NULL DEFAULT 2, PRIMARY KEY (talk, folded)
);
CREATE TABLE kept (key bytea PRIMARY KEY, until float8 NOT NULL, value bytea NOT NULL);
CREATE INDEX ON kept (until);

CREATE FUNCTION clock() RETURNS float8 STABLE LANGUAGE sql AS $$
    SELECT extract(epoch FROM statement_timestamp())::float8
$$;

CREATE FUNCTION ping() RETURNS void SET search_path FROM CURRENT LANGUAGE sql AS $$
    INSERT INTO kept VALUES ('', 0, '') ON CONFLICT (key) DO UPDATE SET until = 0
$$;

CREATE FUNCTION create_task(
    _id bytea, _caller bytea, _context bytea, _state bytea, _updated bigint, _summary bytea,
    _deciders bytea[], _title bytea, _folded bytea, _talk bytea, _whose bytea, _place bytea,
    _last bigint, _events bytea, _fingerprint bytea, _key bytea, _lease float8, _deadline float8
) RETURNS bytea SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
DECLARE
    earlier bytea;
BEGIN
    LOOP
        earlier := coalesce(  -- Joined by OR, they would scan a table that is not yet analysed.
            (SELECT id FROM tasks WHERE key = _key),
            (SELECT id FROM tasks WHERE fingerprint = _fingerprint),
            (SELECT id FROM tasks WHERE id = _id)
        );
        IF earlier IS NOT NULL THEN RETURN earlier; END IF;
        BEGIN
            INSERT INTO conversations AS own
                VALUES (_talk, _whose, _caller, _context, _updated, _title, _folded)
                ON CONFLICT (talk) DO UPDATE SET updated = greatest(own.updated, _updated);
            INSERT INTO tasks VALUES (
                _id, DEFAULT, _talk, _whose, _place, _caller, _context, _state, _updated, _summary,
                _deciders, _title, _folded, 1, clock() + _lease, _fingerprint, _key
            );
            INSERT INTO journal VALUES (_id, 1, _last, _events);
            IF extract(epoch FROM clock_timestamp()) > _deadline THEN RAISE query_canceled; END IF;
            RETURN _id;
        EXCEPTION WHEN unique_violation THEN  -- Its repeat came first, on another connection.
        END;
    END LOOP;
END $$;

CREATE FUNCTION append(
    _id bytea, _epoch bigint, _last bigint, _events bytea, _lease float8, _hold float8,
    _active boolean = NULL, _state bytea = NULL, _updated bigint = NULL, _summary bytea = NULL,
    _deciders bytea[] = NULL
) RETURNS boolean SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
DECLARE
    own bytea;
    has_hooks boolean;
BEGIN
    IF _state IS NOT NULL THEN own := lock_conversation(_id); END IF;
    PERFORM FROM tasks WHERE id = _id AND epoch = _epoch FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN NULL; END IF;
    has_hooks := EXISTS (SELECT FROM hooks WHERE task = _id);
    INSERT INTO journal VALUES (_id, _epoch, _last, _events) ON CONFLICT DO NOTHING;
    IF FOUND AND _state IS NOT NULL THEN
        UPDATE tasks SET state = _state, updated = _updated, summary = _summary,
            deciders = _deciders, fingerprint = CASE WHEN _active THEN fingerprint END,
            due = clock() + CASE WHEN has_hooks THEN _lease ELSE _hold END
            WHERE id = _id;
        UPDATE conversations SET updated = _updated WHERE talk = own AND updated < _updated;
    END IF;
    RETURN has_hooks;
END $$;

CREATE FUNCTION lock_conversation(_id bytea) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT talk FROM conversations WHERE talk = (SELECT talk FROM tasks WHERE id = _id)
        FOR NO KEY UPDATE
    );
END $$;

CREATE FUNCTION claim(_id bytea, _lease float8, _states bytea[])
RETURNS integer SET search_path FROM CURRENT LANGUAGE sql AS $$
    UPDATE tasks SET epoch = epoch + 1, due = clock() + _lease
        WHERE id = _id AND CASE WHEN _states = '{}' THEN due <= clock() ELSE state = ANY (_states) END
        RETURNING epoch
$$;

CREATE FUNCTION hold(_ids bytea[], _epochs integer[], _seconds float8)
RETURNS bytea[] SET search_path FROM CURRENT LANGUAGE sql AS $$
    UPDATE tasks SET due = clock() + _seconds WHERE id IN (
        SELECT id FROM tasks JOIN unnest(_ids, _epochs) AS mine (id, epoch) USING (id, epoch)
        WHERE due IS NOT NULL ORDER BY id FOR NO KEY UPDATE OF tasks
    );
    SELECT ARRAY (
        SELECT id FROM unnest(_ids, _epochs) AS mine (id, epoch)
        WHERE NOT EXISTS (SELECT FROM tasks WHERE id = mine.id AND epoch = mine.epoch)
    )
$$;

CREATE FUNCTION put_hook(_id bytea, _hook_id bytea, _hook bytea, _pending boolean)
RETURNS void SET search_path FROM CURRENT LANGUAGE sql AS $$
    UPDATE tasks SET due = coalesce(due, CASE WHEN _pending THEN 0 END) WHERE id = _id;
    DELETE FROM hooks WHERE task = _id AND digest = sha256(_hook_id);
    INSERT INTO hooks SELECT id, sha256(_hook_id), _hook_id, _hook FROM tasks
        WHERE id = _id AND _hook IS NOT NULL
$$;

CREATE FUNCTION share(_talk bytea, _readers bytea, _digests bytea[], _by bytea)
RETURNS boolean SET search_path FROM CURRENT LANGUAGE sql AS $$
    UPDATE conversations
        SET readers = _readers, reader_digests = nullif(_digests, '{}'), shared_by = _by
        WHERE talk = _talk RETURNING true
$$;

CREATE FUNCTION reserve(
    _id bytea, _key bytea, _wanted bytea, _stem bytea, _barred bytea, _about bytea
) RETURNS bytea SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
DECLARE
    own bytea := lock_conversation(_id);
    given bytea;
    suffix bytea := '';
    counted integer;
BEGIN
    SELECT name INTO given FROM tasks LEFT JOIN results ON task = id AND results.key = _key
        WHERE id = _id;
    IF given IS NOT NULL OR NOT FOUND THEN RETURN given; END IF;
    LOOP
        INSERT INTO names VALUES (own, _stem || suffix) ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND AND _stem || suffix <> _barred;
        UPDATE names SET next = next + 1 WHERE talk = own AND folded = _stem
            RETURNING convert_to('_' || next - 1, 'UTF8') INTO suffix;
    END LOOP;
    UPDATE conversations SET results = results + 1 WHERE talk = own RETURNING results INTO counted;
    INSERT INTO results VALUES (_id, _key, counted, _wanted || suffix, _about);
    RETURN _wanted || suffix;
END $$;

CREATE FUNCTION put_value(_key bytea, _value bytea, _seconds float8)
RETURNS void SET search_path FROM CURRENT LANGUAGE sql AS $$
    DELETE FROM kept WHERE key = _key AND _value IS NULL;
    INSERT INTO kept SELECT _key, clock() + _seconds, _value WHERE _value IS NOT NULL
        ON CONFLICT (key) DO UPDATE SET until = excluded.until, value = _value
$$;

CREATE FUNCTION delete_task(_id bytea)
RETURNS void SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
DECLARE
    own bytea := lock_conversation(_id);
BEGIN
    DELETE FROM tasks WHERE id = _id;
    DELETE FROM conversations WHERE talk = own AND NOT EXISTS (SELECT FROM tasks WHERE talk = own);
    UPDATE conversations
        SET (title, folded) = (SELECT title, folded FROM tasks WHERE talk = own ORDER BY n LIMIT 1)
        WHERE talk = own;
END $$;

CREATE FUNCTION expire(_before bigint, _finished bytea[])
RETURNS bigint SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
BEGIN
    -- Two replicas at once would lock the same conversations in different orders.
    IF NOT pg_try_advisory_xact_lock(hashtext('a2a_supervisor.expire')) THEN RETURN 0; END IF;
    DELETE FROM kept WHERE until <= clock();
    RETURN (
        SELECT count(delete_task(id)) FROM (
            SELECT id FROM tasks WHERE updated < _before AND state = ANY (_finished) AND due IS NULL
            ORDER BY updated LIMIT 200
        ) AS old
    );
END $$;
