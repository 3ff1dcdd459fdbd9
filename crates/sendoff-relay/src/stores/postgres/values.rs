//! [`Value`] in PostgreSQL's binary format.

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::Value;

type Failure = Box<dyn std::error::Error + Sync + Send>;

/// PostgreSQL counts microseconds from the year 2000.
pub(super) const EPOCH: i64 = 946_684_800_000_000;

pub(super) fn type_of(value: &Value) -> Type {
    match value {
        Value::Null => Type::UNKNOWN,
        Value::Int(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
        Value::Bool(_) => Type::BOOL,
        Value::Time(_) => Type::TIMESTAMPTZ,
        Value::Span(_) => Type::INTERVAL,
        Value::Texts(_) => Type::TEXT_ARRAY,
    }
}

impl ToSql for Value {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Texts(texts) => return texts.to_sql(&Type::TEXT_ARRAY, out),
            Self::Int(number) => out.put_i64(*number),
            Self::Text(_) | Self::Bytes(_) => out.put_slice(self.as_bytes()),
            Self::Bool(truth) => out.put_u8(u8::from(*truth)),
            // The ends of the range stand for infinity.
            Self::Time(micros @ (i64::MIN | i64::MAX)) => out.put_i64(*micros),
            Self::Time(micros) => out.put_i64(micros - EPOCH),
            Self::Span(micros) => {
                out.put_i64(*micros);
                out.put_bytes(0, 8); // No days and no months.
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => Self::Int(bool::from_sql(kind, raw)?.into()),
            Type::TIMESTAMPTZ => Self::Int(match i64::from_sql(kind, raw)? {
                i64::MIN => i64::MIN,
                micros => micros.saturating_add(EPOCH),
            }),
            Type::BYTEA => Self::Bytes(raw.into()),
            _ => str::from_utf8(raw)?.into(),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
