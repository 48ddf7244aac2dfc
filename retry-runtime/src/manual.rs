//! The pages of the manual, as modules. Their samples use other crates, so the workspace's tests run them.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        #[doc = retry_macros::manual_page!("docs/README.md")]
        pub mod docs {$(
            #[doc = retry_macros::manual_page!($path)]
            pub mod $name {}
        )*}
    };
}

pages! {
    backoff: "docs/backoff.md",
    blocks: "docs/blocks.md",
    budget: "docs/budget.md",
    circuit_breaker: "docs/circuit_breaker.md",
    config: "docs/config.md",
    defaults: "docs/defaults.md",
    functions: "docs/functions.md",
    hedging: "docs/hedging.md",
    hooks: "docs/hooks.md",
    idempotency: "docs/idempotency.md",
    matching: "docs/matching.md",
    migrating: "docs/migrating.md",
    monitoring: "docs/monitoring.md",
    nesting: "docs/nesting.md",
    options: "docs/options.md",
    performance: "docs/performance.md",
    recipes: "docs/recipes.md",
    recovery: "docs/recovery.md",
    spring: "docs/spring.md",
    stateful: "docs/stateful.md",
    stores: "docs/stores.md",
    targets: "docs/targets.md",
    template: "docs/template.md",
    testing: "docs/testing.md",
    throttle: "docs/throttle.md",
    timeouts: "docs/timeouts.md",
    tutorial: "docs/tutorial.md",
}
