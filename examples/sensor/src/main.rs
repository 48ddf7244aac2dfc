//! Reads a sensor that is busy at first, in a program without `std`.

#![no_std]
#![no_main]

mod board;

use core::{future::ready, time::Duration};

use retry_runtime::{recover, retryable, seed_jitter};

#[derive(Debug)]
enum SensorError {
    Busy,
    Unplugged,
}

/// Stands in for a chip on a bus, which needs some reads to warm up.
struct Sensor {
    cold_reads: u8,
    is_plugged_in: bool,
}

impl Sensor {
    #[retryable(
        include = SensorError::Busy,
        max_attempts = 5,
        backoff(delay = "10ms", multiplier = 2, jitter = equal),
        sleeper = delay,
        recover = no_reading,
    )]
    fn celsius(&mut self) -> Result<Option<i16>, SensorError> {
        if !self.is_plugged_in {
            return Err(SensorError::Unplugged);
        }
        if self.cold_reads > 0 {
            self.cold_reads -= 1;
            return Err(SensorError::Busy);
        }
        Ok(Some(21))
    }
}

#[recover(SensorError::Unplugged)]
fn no_reading() -> Option<i16> {
    None
}

/// A sleeper gives a future. Sync code can wait at once, and give one that is ready.
/// An async function would name its executor's timer.
fn delay(duration: Duration) -> impl Future<Output = ()> {
    board::print(format_args!("waiting {} ms", duration.as_millis()));
    board::delay(duration);
    ready(())
}

fn run() {
    // Without this, every device of a fleet would draw the same waits.
    seed_jitter(board::serial_number());

    for mut sensor in [Sensor { cold_reads: 2, is_plugged_in: true }, Sensor { cold_reads: 0, is_plugged_in: false }] {
        board::print(format_args!("{:?}", sensor.celsius()));
    }
}
