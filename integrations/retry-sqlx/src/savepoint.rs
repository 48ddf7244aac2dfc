//! The savepoint after which a body runs. Its writes can then be undone while the transaction stays open.

use std::time::Duration;

use tokio::time::timeout;

use crate::{dialect::Driver, errors::has_code};

/// The statement that sets it.
pub const BEFORE_BODY: &str = "savepoint retry_body";
/// A rollback waits behind a statement that is still running, and is given up after this long.
pub(crate) const TIME_TO_ROLL_BACK: Duration = Duration::from_millis(500);

/// sqlx first gives the error of a statement that the body has left unread, so only a second error is this script's.
pub(crate) async fn undo_body<DB: Driver>(connection: &mut DB::Connection) -> sqlx::Result<()> {
    match DB::run_script(connection, DB::SQL.undo_body).await {
        Err(sqlx::Error::Database(_)) => DB::run_script(connection, DB::SQL.undo_body).await,
        answer => answer,
    }
}

/// Whether a body that has failed has left its transaction, so that its later writes may have committed by themselves.
///
/// SQLite needs no asking, since its commit hook has refused those.
pub async fn has_ended_early<DB: Driver>(connection: &mut DB::Connection) -> bool {
    let has_lost_savepoint = |error: &sqlx::Error| has_code(error, "25P01") || has_code(error, "3B001");
    !DB::HAS_ONE_WRITER
        && matches!(timeout(TIME_TO_ROLL_BACK, undo_body::<DB>(connection)).await, Ok(Err(error)) if has_lost_savepoint(&error))
}

/// The same for a body that has succeeded, by the error of `after_body`. The cursor that it closes has gone with the transaction.
#[must_use]
pub fn shows_early_end(error: &sqlx::Error) -> bool {
    has_code(error, "34000")
}
