//! Compiles and runs the code of the manual.

#![cfg(doctest)]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    contents: "../retry-runtime/docs/README.md",
    runtime_readme: "../retry-runtime/README.md",
    http_readme: "../integrations/retry-http/README.md",
    sqlx_readme: "../integrations/retry-sqlx/README.md",
    durable_readme: "../integrations/retry-durable/README.md",
    architecture: "architecture.md",
    backoff: "../retry-runtime/docs/backoff.md",
    blocks: "../retry-runtime/docs/blocks.md",
    budget: "../retry-runtime/docs/budget.md",
    circuit_breaker: "../retry-runtime/docs/circuit_breaker.md",
    config: "../retry-runtime/docs/config.md",
    defaults: "../retry-runtime/docs/defaults.md",
    functions: "../retry-runtime/docs/functions.md",
    hedging: "../retry-runtime/docs/hedging.md",
    hooks: "../retry-runtime/docs/hooks.md",
    http: "../integrations/retry-http/docs/http.md",
    idempotency: "../retry-runtime/docs/idempotency.md",
    jobs: "../integrations/retry-durable/docs/jobs.md",
    matching: "../retry-runtime/docs/matching.md",
    migrating: "../retry-runtime/docs/migrating.md",
    monitoring: "../retry-runtime/docs/monitoring.md",
    nesting: "../retry-runtime/docs/nesting.md",
    options: "../retry-runtime/docs/options.md",
    performance: "../retry-runtime/docs/performance.md",
    recipes: "../retry-runtime/docs/recipes.md",
    recovery: "../retry-runtime/docs/recovery.md",
    spring: "../retry-runtime/docs/spring.md",
    sql: "../integrations/retry-sqlx/docs/sql.md",
    stateful: "../retry-runtime/docs/stateful.md",
    stores: "../retry-runtime/docs/stores.md",
    targets: "../retry-runtime/docs/targets.md",
    template: "../retry-runtime/docs/template.md",
    testing: "../retry-runtime/docs/testing.md",
    throttle: "../retry-runtime/docs/throttle.md",
    timeouts: "../retry-runtime/docs/timeouts.md",
    tutorial: "../retry-runtime/docs/tutorial.md",
}
