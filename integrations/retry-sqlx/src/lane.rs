//! A connection outside the pool, on which the swaps that are waiting go in one commit.

use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use retry_runtime::{StoreError, idempotency::Swapped};
use sqlx::Pool;
use tokio::sync::{self, oneshot};

use crate::{
    dialect::{Batched, Dialect, OwnedSwap},
    errors::{is_serialization_failure, store_error},
    swap::on_one_session,
};

/// A batch takes no further swap once it has this many bytes.
const BATCH_BYTES: usize = 1 << 20;
/// A firewall may have forgotten a connection that has been idle for longer, and would not say so.
const LONGEST_IDLE: Duration = Duration::from_mins(1);
/// A swap whose row is locked joins another batch after this long. In a busy pool it could wait out its lease.
const PAUSE_FOR_LOCK: Duration = Duration::from_millis(20);

type Answer = Result<Batched, StoreError>;

pub(crate) struct Lane<DB: Dialect> {
    waiting: Mutex<VecDeque<(Arc<OwnedSwap>, oneshot::Sender<Answer>)>>,
    /// The connection, and when it was last used. Whoever has this lock sends the next batch.
    connection: sync::Mutex<Option<(DB::Connection, Instant)>>,
    has_connected: AtomicBool,
}

impl<DB: Dialect> Default for Lane<DB> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), connection: sync::Mutex::default(), has_connected: false.into() }
    }
}

impl<DB: Dialect> Lane<DB> {
    /// Fails unless the lane can connect, so that no key is taken which could not be renewed or saved.
    pub(crate) async fn ensure_open(&self, pool: &Pool<DB>) -> sqlx::Result<()> {
        if !self.has_connected.load(Relaxed) {
            let mut slot = self.connection.lock().await;
            *slot = Some((self.take(&mut slot, pool).await?, Instant::now()));
        }
        Ok(())
    }

    /// `writer` is the lock of a database that has one writer at a time. Gives `None` for a swap that must be made by itself.
    pub(crate) async fn swap(
        &self,
        swap: &Arc<OwnedSwap>,
        pool: &Pool<DB>,
        writer: Option<&sync::Mutex<()>>,
    ) -> Result<Option<Swapped>, StoreError> {
        loop {
            match self.join_batch(swap, pool, writer).await? {
                Batched::Answered(swapped) => return Ok(Some(swapped)),
                Batched::Locked => tokio::time::sleep(PAUSE_FOR_LOCK).await,
                Batched::Absent => return Ok(None),
            }
        }
    }

    async fn join_batch(&self, swap: &Arc<OwnedSwap>, pool: &Pool<DB>, writer: Option<&sync::Mutex<()>>) -> Answer {
        // The reply is dropped if the caller that was sending it has been cut off. Any swap can be repeated.
        loop {
            let (reply, mut answer) = oneshot::channel();
            self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push_back((Arc::clone(swap), reply));
            let mut slot = self.connection.lock().await;
            loop {
                match answer.try_recv() {
                    Ok(answer) => return answer,
                    Err(oneshot::error::TryRecvError::Closed) => break,
                    Err(oneshot::error::TryRecvError::Empty) => self.send_batch(&mut slot, pool, writer).await,
                }
            }
        }
    }

    async fn send_batch(
        &self,
        slot: &mut Option<(DB::Connection, Instant)>,
        pool: &Pool<DB>,
        writer: Option<&sync::Mutex<()>>,
    ) {
        let _turn = match writer {
            Some(writer) => Some(writer.lock().await),
            None => None,
        };
        let (swaps, replies) = self.take_batch();
        // The connection is out of its slot meanwhile, so one that fails or hangs is not used again.
        let answers = async {
            let mut connection = self.take(slot, pool).await?;
            loop {
                match on_one_session!(&mut connection, |session| DB::swap_all(session, &swaps)) {
                    Err(error) if is_serialization_failure(&error) => {}
                    answers => break answers.inspect(|_| *slot = Some((connection, Instant::now()))),
                }
            }
        };
        let answers = answers.await.map_err(store_error);
        for (place, reply) in replies.into_iter().enumerate() {
            let _caller_has_gone = reply.send(answers.as_ref().map(|all| all[place].clone()).map_err(Clone::clone));
        }
    }

    /// PostgreSQL's one statement can change a row only once, so there a batch ends before a key that it already has.
    fn take_batch(&self) -> (Vec<Arc<OwnedSwap>>, Vec<oneshot::Sender<Answer>>) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|(_, reply)| !reply.is_closed());
        let (mut keys, mut bytes) = (HashSet::new(), 0);
        let fitting = waiting.iter().take_while(|(swap, _)| {
            let fits = bytes < BATCH_BYTES && (DB::HAS_ONE_WRITER || keys.insert(&swap.key));
            bytes += swap.replacement.as_ref().map_or(0, Vec::len);
            fits
        });
        let count = fitting.count();
        waiting.drain(..count).unzip()
    }

    async fn take(
        &self,
        slot: &mut Option<(DB::Connection, Instant)>,
        pool: &Pool<DB>,
    ) -> sqlx::Result<DB::Connection> {
        match slot.take() {
            _ if pool.is_closed() => Err(sqlx::Error::PoolClosed),
            Some((connection, used)) if used.elapsed() < LONGEST_IDLE => Ok(connection),
            _ => {
                self.has_connected.store(false, Relaxed);
                connect_beside(pool).await.inspect(|_| self.has_connected.store(true, Relaxed))
            }
        }
    }
}

/// A connection like those of `pool`, with its `after_connect`, that does not wait for room there.
pub(crate) async fn connect_beside<DB: Dialect>(pool: &Pool<DB>) -> sqlx::Result<DB::Connection> {
    let options = pool.options().clone().max_connections(1).min_connections(0).idle_timeout(None).max_lifetime(None);
    // A pool keeps trying a server that refuses it, where the caller has its own tries.
    let patience = options.get_acquire_timeout().min(Duration::from_secs(4));
    let single = options.acquire_timeout(patience).connect_lazy_with((*pool.connect_options()).clone());
    Ok(single.acquire().await?.detach())
}
