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
    errors: "../retry-runtime/docs/errors.md",
    functions: "../retry-runtime/docs/functions.md",
    http: "../integrations/retry-http/docs/http.md",
    idempotency: "../retry-runtime/docs/idempotency.md",
    jobs: "../integrations/retry-durable/docs/jobs.md",
    load: "../retry-runtime/docs/load.md",
    migrating: "../retry-runtime/docs/migrating.md",
    monitoring: "../retry-runtime/docs/monitoring.md",
    options: "../retry-runtime/docs/options.md",
    performance: "../retry-runtime/docs/performance.md",
    recipes: "../retry-runtime/docs/recipes.md",
    sql: "../integrations/retry-sqlx/docs/sql.md",
    stateful: "../retry-runtime/docs/stateful.md",
    streams: "../retry-runtime/docs/streams.md",
    targets: "../retry-runtime/docs/targets.md",
    template: "../retry-runtime/docs/template.md",
    testing: "../retry-runtime/docs/testing.md",
    tutorial: "../retry-runtime/docs/tutorial.md",
}
