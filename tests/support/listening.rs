//! A subscriber for one test, among others that log on their own threads.

use std::sync::LazyLock;

use tracing::{Dispatch, Subscriber, level_filters::LevelFilter, subscriber::DefaultGuard};
use tracing_subscriber::layer::SubscriberExt;

/// Has `subscriber` hear this thread until the guard is dropped.
pub fn listen(subscriber: impl Subscriber + Send + Sync) -> DefaultGuard {
    // While there is only one subscriber, a thread that has none switches off each event that it is the first to reach.
    // So the first one lets no event be reached, and stays.
    static FIRST: LazyLock<Dispatch> = LazyLock::new(|| tracing_subscriber::registry().with(LevelFilter::OFF).into());
    LazyLock::force(&FIRST);
    tracing::subscriber::set_default(subscriber)
}
