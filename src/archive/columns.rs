//! How the project's own types stand in SQLite's columns.

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::market::{Reason, Span, Stream, Time};

impl ToSql for Time {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(place)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

impl ToSql for Reason {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.to_string().to_sql(place)
    }
}

impl FromSql for Reason {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        by_name(value)
    }
}

/// An enum is stored under its serde name.
pub fn by_name<T: DeserializeOwned>(value: ValueRef) -> FromSqlResult<T> {
    T::deserialize(StrDeserializer::<Error>::new(value.as_str()?)).map_err(FromSqlError::other)
}

/// Records and segments store a span as its first and its last instant.
pub fn first_and_last(span: &Span) -> [Time; 2] {
    [span.start, span.end.just_before()]
}

/// The reverse of `first_and_last`, from the column `at` and the next.
pub fn span_at(row: &rusqlite::Row, at: usize) -> rusqlite::Result<Span> {
    Ok(row.get(at)?..row.get::<_, Time>(at + 1)?.just_after())
}

/// From the column `at` and the next.
pub fn stream_at(row: &rusqlite::Row, at: usize) -> rusqlite::Result<Stream> {
    Ok(Stream::named(&row.get::<_, String>(at)?, &row.get::<_, String>(at + 1)?))
}
