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
