-- What the application writes. Optional metadata may be NULL or '', as ORMs send it.
CREATE TABLE sendoff_events (
    -- Without AUTOINCREMENT, SQLite would issue the numbers of deleted rows again.
    seq               INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at        TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    event_type        TEXT NOT NULL,
    -- A version 7 UUID.
    event_id          TEXT DEFAULT (printf('%08x-%04x-7%03x-%04x-%012x',
                          CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) >> 16,
                          CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) & 0xffff,
                          random() & 0xfff, random() & 0x3fff | 0x8000, random() & 0xffffffffffff)),
    aggregate_type    TEXT,
    aggregate_id      TEXT,
    aggregate_version INTEGER,
    topic             TEXT,
    event_version     INTEGER,
    content_type      TEXT,
    headers           TEXT,
    occurred_at       TEXT,
    erased_at         INTEGER,
    payload           TEXT,
    payload_bytes     BLOB,
    CONSTRAINT sendoff_needs_payload_or_payload_bytes CHECK (payload IS NOT NULL OR payload_bytes IS NOT NULL)
);
CREATE UNIQUE INDEX sendoff_events_event_id ON sendoff_events (event_id) WHERE event_id <> '';

-- The last number given to each aggregate's numbered events.
CREATE TABLE sendoff_aggregates (
    aggregate_type    TEXT NOT NULL,
    aggregate_id      TEXT NOT NULL,
    version           INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (aggregate_type, aggregate_id)
) WITHOUT ROWID;

-- The events that each consumer has applied.
CREATE TABLE sendoff_inbox (
    consumer_name     TEXT NOT NULL,
    event_id          TEXT NOT NULL,
    processed_at      TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    PRIMARY KEY (consumer_name, event_id),
    -- Every event without an id would otherwise pass for a repeat of the first.
    CONSTRAINT sendoff_inbox_needs_consumer_name_and_event_id CHECK (consumer_name <> '' AND event_id <> '')
) WITHOUT ROWID;
CREATE INDEX sendoff_inbox_processed_at ON sendoff_inbox (consumer_name, processed_at);

-- The version gate: how far each consumer has followed each aggregate.
CREATE TABLE sendoff_inbox_versions (
    consumer_name     TEXT NOT NULL,
    source            TEXT NOT NULL,
    aggregate_type    TEXT NOT NULL,
    aggregate_id      TEXT NOT NULL,
    version           INTEGER NOT NULL,
    PRIMARY KEY (consumer_name, source, aggregate_type, aggregate_id)
) WITHOUT ROWID;

-- Events that reached the version gate early, until the gap before them fills.
CREATE TABLE sendoff_inbox_buffer (
    consumer_name     TEXT NOT NULL,
    source            TEXT NOT NULL,
    aggregate_type    TEXT NOT NULL,
    aggregate_id      TEXT NOT NULL,
    version           INTEGER NOT NULL,
    buffered_at       TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    envelope          TEXT NOT NULL,
    PRIMARY KEY (consumer_name, source, aggregate_type, aggregate_id, version)
);
