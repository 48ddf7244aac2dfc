//! What a store answers when it is asked for its keys.

use std::fmt;

use super::record::DOUBT_BYTES;
use crate::error::{StoreError, StoreErrorKind};

/// Some of a store's records, and where to carry on. [`IdempotencyStore::scan`](super::IdempotencyStore::scan) gives it.
///
/// ```
/// use retry_runtime::{StoreError, idempotency::Page};
/// use std::{collections::BTreeMap, ops::Bound};
///
/// fn scan(rows: &BTreeMap<String, Vec<u8>>, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
///     let after = rows.range::<str, _>((Bound::Excluded(cursor.unwrap_or(prefix)), Bound::Unbounded));
///     let found = after.take_while(|(key, _)| key.starts_with(prefix)).take(1000);
///     let records: Vec<_> = found.map(|(key, record)| (key.clone(), record.clone())).collect();
///     let next = records.last().map(|(key, _)| key.clone());
///     Ok(Page::new(records, next))
/// }
/// ```
pub struct Page {
    pub(super) records: Vec<(String, Vec<u8>)>,
    pub(super) next: Option<String>,
}

impl Page {
    /// Only this many bytes of each record are needed, so a store may leave the rest unread.
    pub const RECORD_BYTES: usize = DOUBT_BYTES;

    /// `records` has each key with its record, and may be empty. `next` is the next page's cursor, or `None` after the last.
    #[must_use]
    pub fn new(records: Vec<(String, Vec<u8>)>, next: Option<String>) -> Self {
        Self { records, next }
    }
}

/// Shows neither keys nor records, which hold users' data.
impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Page").field("records", &self.records.len()).finish_non_exhaustive()
    }
}

pub(super) fn cannot_scan() -> StoreError {
    StoreError::of(
        StoreErrorKind::Misconfigured,
        "this store cannot list its keys; implement `scan` or `scan_async` for it",
    )
}
