CREATE TABLE wallets (customer text PRIMARY KEY, cents bigint NOT NULL);
