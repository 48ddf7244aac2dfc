//! A transaction that holds a key, and the ways in which it ends.

use std::time::Duration;

use retry_runtime::idempotency::{CommitError, FlushGuard, Swapped};
use sqlx::Transaction;
use tokio::{runtime::Handle, task::JoinHandle, time::timeout};

use crate::{
    background::keep_trying,
    dialect::{
        CommitGuard, Dialect, OwnedSwap, Session,
        Value::{Bytes, Millis},
    },
    errors::is_refusal,
    holders::Hold,
    savepoint::{BEFORE_BODY, TIME_TO_ROLL_BACK, shows_early_end, undo_body},
    table::{Table, Turn},
};

pub(crate) struct Claim<DB: Dialect> {
    /// It is dropped first, so that the connection's next user can commit.
    commit_guard: CommitGuard,
    /// It is `None` once the commit has been sent.
    pub(crate) transaction: Option<Transaction<'static, DB>>,
    /// Whether the server has answered the commit.
    is_over: bool,
    session: Session,
    table: Table<DB>,
    hold: Option<Hold>,
    turn: Turn,
    /// The write that takes the place of the body's, unless those commit.
    kept: Option<OwnedSwap>,
    _flush_guard: FlushGuard,
}

impl<DB: Dialect> Claim<DB> {
    /// Readies for its body a transaction that has just taken a key.
    pub(crate) async fn new(
        mut transaction: Transaction<'static, DB>,
        session: Session,
        table: Table<DB>,
        hold: Option<Hold>,
        turn: Turn,
        flush_guard: FlushGuard,
    ) -> sqlx::Result<Self> {
        let commit_guard = DB::forbid_commit(&mut transaction).await?;
        let transaction = Some(transaction);
        let mut claim = Self {
            commit_guard,
            transaction,
            is_over: false,
            session,
            table,
            hold,
            turn,
            kept: None,
            _flush_guard: flush_guard,
        };
        DB::run_script(claim.connection()?, BEFORE_BODY).await.map(|()| claim)
    }

    fn connection(&mut self) -> sqlx::Result<&mut DB::Connection> {
        self.transaction.as_deref_mut().ok_or(sqlx::Error::BeginFailed)
    }

    pub(crate) fn keep_on_rollback(&mut self, key: &str, record: &[u8], millis: i64) {
        let (key, replacement) = (key.to_owned(), Some(record.to_vec()));
        self.kept = Some(OwnedSwap { key, expected: Vec::new(), accepts_absent: true, replacement, millis });
    }

    pub(crate) async fn commit(
        &mut self,
        key: &str,
        record: &[u8],
        millis: i64,
    ) -> Result<(), CommitError<sqlx::Error>> {
        let transaction = self.transaction.as_mut().ok_or(CommitError::EndedEarly)?;
        self.commit_guard = None;
        if let Some(after_body) = DB::SQL.after_body {
            let failure =
                |error| if shows_early_end(&error) { CommitError::EndedEarly } else { CommitError::Failed(error) };
            DB::run_script(transaction, after_body).await.map_err(failure)?;
        }
        let values = [Bytes(key.as_bytes()), Bytes(record), Millis(millis), Bytes(&self.session.1)];
        if DB::change(transaction, DB::SQL.complete, &values).await.map_err(CommitError::Failed)? == 0 {
            return Err(CommitError::EndedEarly);
        }
        match self.transaction.take().ok_or(CommitError::EndedEarly)?.commit().await {
            Err(error) if !is_refusal(&error) => Err(CommitError::Unanswered(error)),
            answered => {
                self.is_over = true;
                if answered.is_ok() {
                    self.kept = None;
                }
                answered.map_err(CommitError::Failed)
            }
        }
    }

    /// Ends the transaction in a task of its own, unless there is nothing left to do.
    pub(crate) fn start_ending(mut self) -> Option<JoinHandle<()>> {
        if self.is_over && self.kept.is_none() {
            return None;
        }
        self.commit_guard = None;
        self.hold.iter().for_each(Hold::start_ending);
        let runtime = Handle::try_current().ok();
        if runtime.is_none() && self.kept.is_some() {
            log_lost_doubt("its call was dropped outside tokio");
        }
        Some(runtime?.spawn(self.end()))
    }

    async fn end(mut self) {
        let limit = if DB::HAS_ONE_WRITER { Duration::MAX } else { TIME_TO_ROLL_BACK };
        let kept = self.kept.take();
        if let Some(kept) = &kept
            && timeout(limit, self.commit_only(kept)).await == Ok(true)
        {
            return;
        }
        // Either the body's commit or that of `commit_only` may have been cut off.
        let has_sent_commit = self.transaction.is_none();
        if let Some(transaction) = self.transaction.take() {
            self.is_over = matches!(timeout(limit, transaction.rollback()).await, Ok(Ok(())));
        }
        if !self.is_over {
            let ending = (self.table.pool.clone(), self.session.clone());
            keep_trying("end a session that may hold a key", ending, move |(pool, session)| async move {
                if pool.is_closed() { Ok(()) } else { DB::terminate(&pool, &session, has_sent_commit).await }
            })
            .await;
        }
        // This process's own duplicates stay out through the first try, since the hold is dropped only after that.
        if let Some(kept) = kept {
            self.turn = None;
            keep_trying("leave a key in doubt", (self.table.clone(), kept), |(table, kept)| async move {
                match table.swap_alone(&kept).await {
                    Err(sqlx::Error::PoolClosed) => log_lost_doubt("the pool is closed"),
                    // The record may also be this call's own result, after a commit that was not answered.
                    Ok(Swapped::Refused(found)) if found != kept.replacement => log_lost_doubt("it has another record"),
                    written => drop(written?),
                }
                Ok(())
            })
            .await;
        }
    }

    /// Commits `kept` in place of the body's writes, and says whether that has succeeded.
    async fn commit_only(&mut self, kept: &OwnedSwap) -> bool {
        let record = kept.replacement.as_deref().unwrap_or_default();
        let Ok(connection) = self.connection() else { return false };
        undo_body::<DB>(connection).await.is_ok() && self.commit(&kept.key, record, kept.millis).await.is_ok()
    }
}

fn log_lost_doubt(why: &'static str) {
    tracing::error!(target: "retry", why, "cannot leave a key in doubt");
}
