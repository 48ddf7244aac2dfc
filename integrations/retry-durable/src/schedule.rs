//! The times that River is given, in place of its defaults.

use std::time::Duration;

use riverqueue::{MaintenanceConfig, Retention};

/// How often a queue is asked for a job that has come due, and how soon it is asked again while it has some.
pub(crate) const POLL: Duration = Duration::from_millis(250);
pub(crate) const FETCH_COOLDOWN: Duration = Duration::from_millis(20);

/// A worker is taken to have died once it has had a job for this much longer than its `attempt_timeout`.
pub(crate) const GRACE: Duration = Duration::from_secs(10);
/// A job that was fetched longer ago than this is asked for again before its body starts. It leaves most of the `GRACE`.
pub(crate) const FRESH: Duration = Duration::from_secs(3);

/// River lets any worker fetch a job that is due within this time. One that is due later needs the leader first.
const HORIZON: Duration = Duration::from_secs(8);

pub(crate) fn maintenance() -> MaintenanceConfig {
    MaintenanceConfig::default()
        .with_elect_interval(Duration::from_secs(1))
        .with_rescue_after(GRACE)
        .with_rescuer_interval(Duration::from_secs(1))
        .with_scheduler_interval(HORIZON)
        .with_completed_job_retention(Retention::DeleteAfter(Duration::from_hours(24)))
        .with_discarded_job_retention(Retention::Keep)
        .with_cancelled_job_retention(Retention::Keep)
}

/// How long to snooze a job that is due after `wait`.
///
/// A leader that has died is replaced only after 11 to 14 s. So a long wait ends early, and its last 16 s pass in steps that need none.
pub(crate) fn next_step(wait: Duration) -> Duration {
    match wait.checked_sub(2 * HORIZON) {
        Some(before_last_steps) if before_last_steps > HORIZON => before_last_steps,
        _ => wait.min(HORIZON),
    }
}
