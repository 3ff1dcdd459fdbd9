-- The tables of the five bank examples, beside those that `sendoff init` creates.

-- The writer's.
CREATE TABLE accounts (
    id      text PRIMARY KEY,
    balance bigint NOT NULL DEFAULT 0
);

-- The consumer's read model. It has no key that would hide a repeat: that is the inbox's job.
CREATE TABLE statements (
    line    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account text NOT NULL,
    cents   bigint NOT NULL,
    balance bigint NOT NULL
);
