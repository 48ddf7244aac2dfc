#![doc = include_str!("../doc/README.md")]

macro_rules! pages {
    ($($name:ident)*) => {$(
        #[doc = include_str!(concat!("../doc/", stringify!($name), ".md"))]
        pub mod $name {}
    )*};
}

pages! {
    backoff blocks budget circuit_breaker config defaults functions hedging hooks http idempotency matching migrating monitoring
    nesting options performance recipes recovery spring sql stateful stores targets template testing timeouts tutorial
}
