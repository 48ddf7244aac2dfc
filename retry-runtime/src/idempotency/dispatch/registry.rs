//! The dispatchers of users' stores, which have no field to keep one in.

use std::{
    any::TypeId,
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::{dispatcher::Dispatcher, gate::Gate, per_process::PerProcess};
use crate::{error::StoreError, sync::lock};

/// How many stores of one type can be busy at once, each in a lane of its own. Any more share one further lane.
///
/// A handle that is cloned for each call looks like a new store each time, and this bounds its threads.
const MAX_LANES_PER_TYPE: usize = 32;

/// What a store can say about which store it is.
#[derive(Clone, Copy)]
pub struct StoreIdentity {
    type_id: TypeId,
    /// The address in the `Arc` that holds it, which all its clones have in common.
    shared_at: Option<usize>,
}

impl StoreIdentity {
    pub(in crate::idempotency) fn of<S: ?Sized + 'static>() -> Self {
        Self { type_id: TypeId::of::<S>(), shared_at: None }
    }

    /// The innermost `Arc` counts, since an outer one may have been made for this call.
    pub(in crate::idempotency) fn inside<S: ?Sized>(self, arc: &Arc<S>) -> Self {
        Self { shared_at: self.shared_at.or(Some(Arc::as_ptr(arc).addr())), ..self }
    }
}

/// Which of the two traits a store is reached through.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::idempotency) enum DriverKind {
    Blocking,
    Async,
}

impl DriverKind {
    /// The width of the store's gate. Each operation of a blocking store takes a thread.
    fn gate_width(self) -> usize {
        match self {
            Self::Blocking => 32,
            Self::Async => 128,
        }
    }
}

/// One store's queue and threads. It does not hold the store, since each operation brings its own.
pub(in crate::idempotency) struct Lane {
    pub(in crate::idempotency) dispatcher: Dispatcher,
    pub(in crate::idempotency) gate: Arc<Gate>,
}

impl Lane {
    pub(in crate::idempotency) fn new(driver: DriverKind) -> Arc<Self> {
        Arc::new(Self { dispatcher: Dispatcher::new(), gate: Gate::new(driver.gate_width()) })
    }
}

/// Whose lane it is.
#[derive(Clone, Copy, PartialEq)]
enum Tenant {
    /// The store in the `Arc` at this address.
    Shared(usize),
    /// A store without an `Arc`, which the user keeps at this address.
    Kept(usize),
    Overflow,
}

type Lanes = HashMap<(TypeId, DriverKind), Vec<(Tenant, Arc<Lane>)>>;

fn all_lanes() -> &'static Mutex<Lanes> {
    static LANES: PerProcess<Mutex<Lanes>> = PerProcess::new();
    LANES.get(Mutex::default)
}

/// The lane of the store that the user keeps at the address `kept_at`.
pub(in crate::idempotency) fn lane_of(store: StoreIdentity, kept_at: usize, driver: DriverKind) -> Arc<Lane> {
    let mut all = lock(all_lanes());
    let lanes = all.entry((store.type_id, driver)).or_default();
    let mut tenant = store.shared_at.map_or(Tenant::Kept(kept_at), Tenant::Shared);
    let position_of = |lanes: &[(Tenant, Arc<Lane>)], wanted| lanes.iter().position(|(tenant, _)| *tenant == wanted);
    let mut position = position_of(lanes, tenant);
    if position.is_none() && lanes.len() >= MAX_LANES_PER_TYPE {
        // Whatever uses a lane holds it, so one that only this list holds can change hands.
        position = lanes[..MAX_LANES_PER_TYPE].iter().position(|(_, lane)| Arc::strong_count(lane) == 1);
        if position.is_none() {
            tenant = Tenant::Overflow;
            position = position_of(lanes, tenant);
        }
    }
    let position = position.unwrap_or_else(|| {
        lanes.push((tenant, Lane::new(driver)));
        lanes.len() - 1
    });
    lanes[position].0 = tenant;
    Arc::clone(&lanes[position].1)
}

/// Waits for the pending writes in each lane that the store, or a clone of it, may have used.
pub(in crate::idempotency) fn flush(store: StoreIdentity) -> impl Future<Output = Result<(), StoreError>> {
    let all = lock(all_lanes());
    let is_another =
        |tenant| matches!((tenant, store.shared_at), (Tenant::Shared(theirs), Some(ours)) if theirs != ours);
    let dispatchers: Vec<_> = [DriverKind::Blocking, DriverKind::Async]
        .into_iter()
        .filter_map(|driver| all.get(&(store.type_id, driver)))
        .flatten()
        .filter(|(tenant, _)| !is_another(*tenant))
        .map(|(_, lane)| &lane.dispatcher)
        .collect();
    Dispatcher::flush(&dispatchers)
}
