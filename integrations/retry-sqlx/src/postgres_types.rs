//! Values in PostgreSQL's own types. To cast them from numbers in the statements makes a transaction 1% slower.

use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{
        PgArgumentBuffer, PgTypeInfo, PgValueRef,
        types::{Oid, PgInterval},
    },
};

pub(crate) fn interval(millis: i64) -> PgInterval {
    PgInterval { months: 0, days: 0, microseconds: millis.saturating_mul(1000) }
}

/// The number of a transaction. sqlx lacks this type, which is sent as a `bigint` is.
#[derive(Clone, Copy)]
pub(crate) struct Xid8(i64);

impl Type<Postgres> for Xid8 {
    fn type_info() -> PgTypeInfo {
        // A built-in type has the same `oid` on every server.
        PgTypeInfo::with_oid(Oid(5069))
    }
}

impl Encode<'_, Postgres> for Xid8 {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        <i64 as Encode<Postgres>>::encode(self.0, buffer)
    }
}

impl Decode<'_, Postgres> for Xid8 {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        <i64 as Decode<Postgres>>::decode(value).map(Self)
    }
}

impl From<i64> for Xid8 {
    fn from(number: i64) -> Self {
        Self(number)
    }
}

impl From<Xid8> for i64 {
    fn from(Xid8(number): Xid8) -> Self {
        number
    }
}
