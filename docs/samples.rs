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
    contents: "README.md",
    runtime_readme: "../retry-runtime/README.md",
    http_readme: "../integrations/retry-http/README.md",
    sqlx_readme: "../integrations/retry-sqlx/README.md",
    architecture: "architecture.md",
    backoff: "backoff.md",
    blocks: "blocks.md",
    budget: "budget.md",
    circuit_breaker: "circuit_breaker.md",
    config: "config.md",
    defaults: "defaults.md",
    functions: "functions.md",
    hedging: "hedging.md",
    hooks: "hooks.md",
    http: "http.md",
    idempotency: "idempotency.md",
    matching: "matching.md",
    migrating: "migrating.md",
    monitoring: "monitoring.md",
    nesting: "nesting.md",
    options: "options.md",
    performance: "performance.md",
    recipes: "recipes.md",
    recovery: "recovery.md",
    spring: "spring.md",
    sql: "sql.md",
    stateful: "stateful.md",
    stores: "stores.md",
    targets: "targets.md",
    template: "template.md",
    testing: "testing.md",
    timeouts: "timeouts.md",
    tutorial: "tutorial.md",
}
