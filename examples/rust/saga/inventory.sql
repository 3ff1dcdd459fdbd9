CREATE TABLE stock (item text PRIMARY KEY, count bigint NOT NULL);
