//! The tables that applications use, as `sendoff init` creates them.

/// For PostgreSQL. Each `@` stands for the schema and its dot, or for nothing.
pub const POSTGRES: &str = include_str!("../schema/postgres.sql");

/// The least that an application's role needs on PostgreSQL. `{role}` stands for its name.
pub const POSTGRES_GRANTS: &str = "GRANT INSERT ON @sendoff_events TO {role};\n";

/// For SQLite.
pub const SQLITE: &str = include_str!("../schema/sqlite.sql");
