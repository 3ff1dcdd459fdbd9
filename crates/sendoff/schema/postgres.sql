-- What the application writes. Optional metadata may be NULL or '', as ORMs send it.
CREATE TABLE @sendoff_events (
    -- The relay's proof that a missing number will never commit needs ALWAYS and CACHE 1.
    seq               bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
    created_at        timestamptz NOT NULL DEFAULT clock_timestamp(),
    event_type        text NOT NULL,
    -- A version 7 UUID: a random one with the time laid over its start.
    event_id          text COLLATE "C" DEFAULT encode(set_bit(set_bit(overlay(uuid_send(gen_random_uuid())
                          PLACING substr(int8send((date_part('epoch', clock_timestamp()) * 1000)::bigint), 3)
                          FROM 1), 52, 1), 53, 1), 'hex')::uuid::text,
    aggregate_type    text,
    aggregate_id      text,
    aggregate_version bigint,
    topic             text,
    event_version     integer,
    content_type      text,
    headers           text,
    occurred_at       timestamptz,
    erased_at         timestamptz,
    -- Text, because jsonb would rewrite it.
    payload           text,
    payload_bytes     bytea,
    CONSTRAINT sendoff_needs_payload_or_payload_bytes CHECK (payload IS NOT NULL OR payload_bytes IS NOT NULL)
);
CREATE UNIQUE INDEX sendoff_events_event_id ON @sendoff_events (event_id) WHERE event_id <> '';

-- A SQL_ASCII database takes text that is not UTF-8, and then fails every read that meets it.
DO $sendoff$ BEGIN
    IF current_setting('server_encoding') = 'SQL_ASCII' THEN
        ALTER TABLE @sendoff_events ADD CONSTRAINT sendoff_needs_utf8 CHECK (convert_to(concat_ws(' ',
            event_type, event_id, aggregate_type, aggregate_id, topic, content_type, headers, payload), 'UTF8') <> '');
    END IF;
END $sendoff$;

-- The last number given to each aggregate's numbered events. The row's lock puts its writers in line.
CREATE TABLE @sendoff_aggregates (
    aggregate_type    text COLLATE "C" NOT NULL,
    aggregate_id      text COLLATE "C" NOT NULL,
    version           bigint NOT NULL DEFAULT 1,
    PRIMARY KEY (aggregate_type, aggregate_id)
);

-- The events that each consumer has applied.
CREATE TABLE @sendoff_inbox (
    consumer_name     text COLLATE "C" NOT NULL,
    event_id          text COLLATE "C" NOT NULL,
    processed_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer_name, event_id),
    -- Every event without an id would otherwise pass for a repeat of the first.
    CONSTRAINT sendoff_inbox_needs_consumer_name_and_event_id CHECK (consumer_name <> '' AND event_id <> '')
);
CREATE INDEX sendoff_inbox_processed_at ON @sendoff_inbox (consumer_name, processed_at);

-- The version gate: how far each consumer has followed each aggregate.
CREATE TABLE @sendoff_inbox_versions (
    consumer_name     text COLLATE "C" NOT NULL,
    source            text COLLATE "C" NOT NULL,
    aggregate_type    text COLLATE "C" NOT NULL,
    aggregate_id      text COLLATE "C" NOT NULL,
    version           bigint NOT NULL,
    PRIMARY KEY (consumer_name, source, aggregate_type, aggregate_id)
);

-- Events that reached the version gate early, until the gap before them fills.
CREATE TABLE @sendoff_inbox_buffer (
    consumer_name     text COLLATE "C" NOT NULL,
    source            text COLLATE "C" NOT NULL,
    aggregate_type    text COLLATE "C" NOT NULL,
    aggregate_id      text COLLATE "C" NOT NULL,
    version           bigint NOT NULL,
    buffered_at       timestamptz NOT NULL DEFAULT now(),
    envelope          text NOT NULL,
    PRIMARY KEY (consumer_name, source, aggregate_type, aggregate_id, version)
);
