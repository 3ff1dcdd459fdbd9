//! SQL text and parameters, as a [`Transaction`] is handed them. You need this module only to connect
//! a driver of your own.

mod queries;

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::queries::Query;
use crate::error::describe_json;
use crate::{Error, Transaction, limits};

/// A database's kind of SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// PostgreSQL 14 or later. Placeholders are `$1`, `$2`…
    Postgres,
    /// SQLite 3.35 or later, with its JSON functions. Placeholders are `?`.
    Sqlite,
}

impl Dialect {
    const COUNT: usize = Self::Sqlite as usize + 1;
}

/// A value to bind. `None` is a NULL of that type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Param<'a> {
    /// `text`
    Text(Option<&'a str>),
    /// `bigint`
    Int(Option<i64>),
    /// `bytea` or `BLOB`
    Bytes(Option<&'a [u8]>),
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Int(Some(number))
    }
}

/// Leaves out the value.
impl fmt::Debug for Param<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text(_) => "Text(..)",
            Self::Int(_) => "Int(..)",
            Self::Bytes(_) => "Bytes(..)",
        })
    }
}

/// One statement to run. There are few distinct texts, and each always has the same parameter types, so
/// they suit a statement cache.
#[derive(Clone, Copy, Debug)]
pub struct Statement<'a> {
    sql: &'a Sql,
    params: &'a [Param<'a>],
}

impl<'a> Statement<'a> {
    /// The text, with the dialect's placeholders.
    pub fn sql(&self) -> &'a Arc<str> {
        &self.sql.text
    }

    /// The text around the placeholders, for a driver that writes its own: one piece more than there are
    /// parameters.
    pub fn pieces(&self) -> &'a [String] {
        &self.sql.pieces
    }

    /// A value for each placeholder, in order.
    pub fn params(&self) -> &'a [Param<'a>] {
        self.params
    }
}

#[derive(Debug)]
struct Sql {
    text: Arc<str>,
    pieces: Vec<String>,
}

impl Sql {
    fn spell(template: &str, dialect: Dialect, prefix: &str) -> Self {
        let (prefix, numbered) = match dialect {
            Dialect::Postgres => (prefix, true),
            Dialect::Sqlite => ("", false),
        };
        // Split first: the schema's name may hold a question mark.
        let pieces: Vec<_> = template.split('?').map(|sql| sql.replace('@', prefix)).collect();
        let mut text = pieces[0].clone();
        for (number, piece) in pieces.iter().enumerate().skip(1) {
            text += &if numbered { format!("${number}{piece}") } else { format!("?{piece}") };
        }
        Self { text: text.into(), pieces }
    }
}

/// The most events in one statement on SQLite, which takes 32,766 parameters.
pub(crate) const SQLITE_ROWS: usize = 1024;

/// Inserts as many events as `params` has room for, which must be a power of two.
pub(crate) fn sqlite_insert<'a>(room: usize, params: &'a [Param<'a>]) -> Statement<'a> {
    const SIZES: usize = SQLITE_ROWS.ilog2() as usize + 1;
    static SPELLED: [OnceLock<Sql>; SIZES] = [const { OnceLock::new() }; SIZES];
    let spell = || Sql::spell(&queries::sqlite_insert_rows(room), Dialect::Sqlite, "");
    Statement { sql: SPELLED[room.ilog2() as usize].get_or_init(spell), params }
}

/// Where the tables are, with each query spelled for that place on first use.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    /// The quoted schema and its dot, or nothing.
    prefix: Arc<str>,
    spelled: Arc<[[OnceLock<Sql>; Query::COUNT]; Dialect::COUNT]>,
}

impl Tables {
    pub fn in_schema(schema: &str) -> Result<Self, Error> {
        // PostgreSQL would cut a longer name short without complaint.
        limits::label("the schema's name", schema, 63)?;
        Ok(Self { prefix: format!("\"{}\".", schema.replace('"', "\"\"")).into(), ..Self::default() })
    }

    /// Returns the number of rows changed.
    pub async fn execute(
        &self,
        tx: &mut impl Transaction,
        query: Query,
        params: &[Param<'_>],
    ) -> Result<u64, Error> {
        let sql = self.sql(query, tx.dialect()?);
        tx.change_rows(Statement { sql, params }).await
    }

    /// Each row is one column of JSON text, so that a driver has only strings to decode.
    pub async fn query<R: DeserializeOwned>(
        &self,
        tx: &mut impl Transaction,
        query: Query,
        params: &[Param<'_>],
    ) -> Result<Vec<R>, Error> {
        let sql = self.sql(query, tx.dialect()?);
        let rows = tx.read_rows(Statement { sql, params }).await?;
        let unreadable = |error| Error::database(format!("unreadable row: {}", describe_json(&error)));
        rows.iter().map(|row| serde_json::from_str(row).map_err(unreadable)).collect()
    }

    fn sql(&self, query: Query, dialect: Dialect) -> &Sql {
        self.spelled[dialect as usize][query as usize]
            .get_or_init(|| Sql::spell(query.text(dialect), dialect, &self.prefix))
    }
}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}sendoff_*", self.prefix)
    }
}

pub(crate) fn to_json(strings_and_numbers: &impl Serialize) -> String {
    serde_json::to_string(strings_and_numbers).expect("strings and numbers are always JSON")
}
