//! The state that an option can ask a call to keep.
//!
//! Needs are types, so a call has room only for what its options ask for. That keeps the benchmark's future at
//! 56 bytes. Room for everything would add about 350.

use super::slot::{No, Room, Yes};

/// A set of needs, as the slots of a call and of its attempts that have room.
pub trait Needs {
    type WaitHistory: Room;
    type Permit: Room;
    type Deadline: Room;
    type RuntimeError: Room;
    type Context: Room;
    type LastOutcome: Room;
    type Guard: Room;
    type Recovery: Room;
    /// Whether there is work to do even if the first attempt succeeds.
    type FirstAttempt: Room;
}

macro_rules! needs {
    ($($(#[$doc:meta])* $name:ident = $rooms:tt;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        needs!($name, [WaitHistory, Permit, Deadline, RuntimeError, Context, LastOutcome, Guard, Recovery, FirstAttempt], $rooms);
    )*};
    ($name:ident, [$($column:ident),*], [$($room:ty),*]) => {
        impl Needs for $name {
            $(type $column = $room;)*
        }
    };
}

needs! {
    //              Wait-    Permit  Deadline  Runtime-  Context  Last-    Guard  Recovery  First-
    //              History                    Error              Outcome                   Attempt
    /// The option acts only after a failure, and the attempt's number is all that it depends on.
    Nothing      = [No,      No,     No,       No,       No,      No,      No,    No,       No ];
    /// The option keeps no state in the call, but acts on entry or on a success.
    FirstAttempt = [No,      No,     No,       No,       No,      No,      No,    No,       Yes];
    /// The call remembers the last wait that its backoff chose.
    WaitHistory  = [Yes,     No,     No,       No,       No,      No,      No,    No,       No ];
    /// Each attempt holds a breaker's permit.
    Permit       = [No,      Yes,    No,       No,       No,      No,      No,    No,       Yes];
    /// Each attempt has a deadline.
    Deadline     = [No,      No,     Yes,      No,       No,      No,      No,    No,       Yes];
    /// The option can make a `RetryError`, which the call remembers for recovery.
    RuntimeError = [No,      No,     No,       Yes,      No,      No,      No,    No,       Yes];
    /// The call has a `CallState` from entry on, with its clock and its `RetryContext`. Attempts may overlap.
    Context      = [No,      No,     No,       No,       Yes,     No,      No,    No,       Yes];
    /// The call can end after a wait, so it keeps the last outcome through the wait. That must then be `Send`.
    LastOutcome  = [No,      No,     No,       No,       No,      Yes,     No,    No,       Yes];
    /// Each attempt has a frame for the calls inside it.
    Guard        = [No,      No,     No,       No,       No,      No,      Yes,   No,       Yes];
    /// The call remembers that it has given up, until recovery has had its turn.
    Recovery     = [No,      No,     No,       No,       No,      No,      No,    Yes,      No ];
    /// For a template, whose options are not known until the program runs.
    Everything   = [Yes,     Yes,    Yes,      Yes,      Yes,     Yes,     Yes,   Yes,      Yes];
}

/// `Yes` if either room is.
pub(super) type Either<A, B> = <A as Room>::Or<B>;

/// `Yes` for a guard that can have a deadline of its own to hand down.
pub type TimedGuard<N> = <<N as Needs>::Guard as Room>::And<Either<<N as Needs>::Context, <N as Needs>::Deadline>>;

/// A pair needs what either half does.
impl<A: Needs, B: Needs> Needs for (A, B) {
    type WaitHistory = Either<A::WaitHistory, B::WaitHistory>;
    type Permit = Either<A::Permit, B::Permit>;
    type Deadline = Either<A::Deadline, B::Deadline>;
    type RuntimeError = Either<A::RuntimeError, B::RuntimeError>;
    type Context = Either<A::Context, B::Context>;
    type LastOutcome = Either<A::LastOutcome, B::LastOutcome>;
    type Guard = Either<A::Guard, B::Guard>;
    type Recovery = Either<A::Recovery, B::Recovery>;
    type FirstAttempt = Either<A::FirstAttempt, B::FirstAttempt>;
}

/// What the options that are set need. A template has room for everything, and fills only this much.
#[derive(Clone, Copy, Default)]
#[allow(clippy::struct_excessive_bools, reason = "it is a set, with a flag for each member")]
pub(crate) struct ActiveNeeds {
    pub(crate) first_attempt: bool,
    pub(super) context: bool,
    pub(super) last_outcome: bool,
    pub(super) runtime_error: bool,
}

impl ActiveNeeds {
    #[inline]
    pub(super) fn of<N: Needs>() -> Self {
        let mut needs = Self::default();
        needs.add::<N>();
        needs
    }

    #[inline]
    pub(super) fn add<N: Needs>(&mut self) {
        self.first_attempt |= N::FirstAttempt::IS_YES;
        self.context |= N::Context::IS_YES;
        self.last_outcome |= N::LastOutcome::IS_YES;
        self.runtime_error |= N::RuntimeError::IS_YES;
    }
}
