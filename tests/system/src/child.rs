//! Children of `fork`.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Each test takes its turn, so that no other holds a lock of the standard library's at a fork.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[must_use]
pub struct Child(libc::pid_t);

/// Gives the child to the parent, and `None` to the child, which must end with [`exit`] within a minute.
pub fn fork() -> Option<Child> {
    // SAFETY: the C library keeps its allocator usable across a fork, and the rest is what is being tested.
    match unsafe { libc::fork() } {
        -1 => panic!("cannot fork"),
        0 => {
            // SAFETY: this only sets a timer, whose signal ends a child that hangs.
            unsafe { libc::alarm(60) };
            None
        }
        child => Some(Child(child)),
    }
}

pub fn exit(has_passed: bool) -> ! {
    // SAFETY: this ends the process, without the destructors that would stop the parent's servers.
    unsafe { libc::_exit((!has_passed).into()) }
}

pub fn in_child(test: impl FnOnce()) -> Child {
    fork().unwrap_or_else(|| exit(catch_unwind(AssertUnwindSafe(test)).is_ok()))
}

impl Child {
    #[track_caller]
    pub fn assert_passes(self) {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        assert_eq!(unsafe { libc::waitpid(self.0, &raw mut status, 0) }, self.0);
        assert_eq!(status, 0, "the child has failed; run the test with --nocapture to see why");
    }
}
