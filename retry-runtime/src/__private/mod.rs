//! What the macros' output calls. None of it is covered by semver, and nothing in this crate imports it.

mod attempts;
mod bounds;
#[cfg(feature = "std")]
mod covering;
mod entry;
mod expressions;
mod features;
mod fields;
#[cfg(feature = "idempotency")]
mod idempotent;
#[cfg(feature = "idempotency")]
pub mod jobs;
mod sleepers;
#[cfg(feature = "idempotency")]
mod stores;

pub use core::{
    clone::Clone,
    convert::identity,
    default::Default,
    future::poll_fn,
    marker::{PhantomData, Sized},
    option::Option::{self, None, Some},
    pin::{Pin, pin},
    result::Result::{Err, Ok},
};

pub use retry_options::Limits;

#[cfg(feature = "std")]
pub use self::covering::covering;
pub use self::{attempts::*, bounds::*, entry::*, expressions::*, fields::*, sleepers::*};
#[cfg(feature = "idempotency")]
pub use self::{idempotent::*, stores::*};
pub use crate::{
    __if_std as if_std, __require_idempotency as require_idempotency, __require_std as require_std,
    __require_stream as require_stream, __require_timer as require_timer,
    backoff::DelayList,
    call::{
        Assessment, Call, Decision, ListAnswer, Options, Verdict,
        hooks::{DecidedRetry, give_up_with},
        verdict,
    },
    matching::{
        Matches, Subject,
        causes::causes_of,
        hiding::could_hide,
        new_matcher,
        search::{MayBorrow, Owning, match_error_itself, search},
        view_of,
    },
    observe::{Label, Listeners, text_of, text_of_unknown},
    recovery::{
        context::{No, WantsContext, Yes},
        error_param::BorrowedCause,
        failed::{not_recoverable, not_recoverable_of_template, recoverable, with_type},
        fit::{DestructuredOrUsedUp, NoSelf, provide_receiver},
        handler::{
            ByRef, ByValue, Described, Handler, IsAsync, IsSync, NoError, NoReceiver, Paired, TypedFilter, Unfiltered,
            Unmarked, UnmarkedHandler, UntypedFilter, require_marked, require_unpaired,
        },
        wiring::{FitsNone, compare, one_more_fit, require_fit, require_single_fit, retried_fn_of},
    },
};
#[cfg(feature = "std")]
pub use crate::{
    call::Round,
    hedge::Hedger,
    stateful::StatefulTable,
    template::missing_map_error,
    time::{PerFunction, poll_once},
};
#[cfg(feature = "idempotency")]
pub use crate::{
    call::idempotent::{claim, save},
    idempotency::transaction::{Transactional, Watcher},
};
#[cfg(feature = "stream")]
pub use {
    crate::{
        call::read_items,
        stream::{Outlet, opened, resumed},
    },
    alloc::boxed::Box,
};
