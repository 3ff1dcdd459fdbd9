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
