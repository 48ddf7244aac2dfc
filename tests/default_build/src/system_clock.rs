//! The C library's clock and sleep, which `Instant::now` and `thread::sleep` call.
//!
//! The linker prefers these definitions to the C library's. Outside a timeline they pass each call to the kernel.

use std::{
    cell::RefCell,
    ffi::c_int,
    sync::{Arc, Mutex},
    time::Duration,
};

use libc::{CLOCK_MONOTONIC, clockid_t, timespec};

/// Time that passes only when a thread sleeps, or a test moves it.
#[derive(Debug)]
pub struct Timeline {
    pub started: Duration,
    pub elapsed: Duration,
    pub sleeps: Vec<Duration>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Mutex<Timeline>>>> = const { RefCell::new(None) };
}

impl Timeline {
    pub fn starting_now() -> Self {
        let mut now = timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is a valid `timespec` to write to.
        assert_eq!(unsafe { clock_gettime(CLOCK_MONOTONIC, &raw mut now) }, 0);
        Self { started: duration(now), elapsed: Duration::ZERO, sleeps: Vec::new() }
    }
}

/// Runs `test` with this thread on `timeline`.
pub fn on_timeline<R>(timeline: &Arc<Mutex<Timeline>>, test: impl FnOnce() -> R) -> R {
    struct Restore(Option<Arc<Mutex<Timeline>>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    let _restore = Restore(CURRENT.replace(Some(Arc::clone(timeline))));
    test()
}

fn with_timeline<R>(action: impl FnOnce(&mut Timeline) -> R) -> Option<R> {
    let timeline = CURRENT.try_with(|current| current.borrow().clone()).ok()??;
    Some(action(&mut timeline.lock().unwrap()))
}

fn duration(time: timespec) -> Duration {
    Duration::new(time.tv_sec.try_into().unwrap(), time.tv_nsec.try_into().unwrap())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    let now = with_timeline(|timeline| timeline.started.saturating_add(timeline.elapsed));
    let Some(now) = now.filter(|_| clock == CLOCK_MONOTONIC) else {
        // SAFETY: the caller's arguments are passed on as they are.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) }.try_into().unwrap();
    };
    let now = timespec { tv_sec: now.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: now.subsec_nanos().into() };
    // SAFETY: the caller gives a valid `timespec` to write to.
    unsafe { time.write(now) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    // SAFETY: the caller gives a valid `timespec`.
    let sleep = duration(unsafe { time.read() });
    let slept = with_timeline(|timeline| {
        timeline.elapsed = timeline.elapsed.saturating_add(sleep);
        timeline.sleeps.push(sleep);
    });
    // SAFETY: the caller's arguments are passed on as they are.
    if slept.is_some() || unsafe { libc::syscall(libc::SYS_clock_nanosleep, clock, flags, time, left) } == 0 {
        return 0;
    }
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

/// Older releases of Rust sleep with this.
#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
    // SAFETY: the caller's arguments are passed on as they are. An error is in `errno` too.
    if unsafe { clock_nanosleep(CLOCK_MONOTONIC, 0, time, left) } == 0 { 0 } else { -1 }
}
