//! Every shape of function retries. Each service here fails twice, so `Ok(3)` counts three attempts.

mod arguments;
mod attributes;
mod bodies;
mod fields;
mod generics;
mod hygiene;
mod methods;
mod receiver_in_macros;
mod signatures;
mod stacked;

use crate::support::Flaky;

fn flaky() -> Flaky {
    Flaky::failing(2)
}
