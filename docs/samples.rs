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
    architecture: "architecture.md",
    backoff: "backoff.md",
    blocks: "blocks.md",
    defaults: "defaults.md",
    functions: "functions.md",
    hedging: "hedging.md",
    hooks: "hooks.md",
    http: "http.md",
    idempotency: "idempotency.md",
    matching: "matching.md",
    migrating: "migrating.md",
    nesting: "nesting.md",
    options: "options.md",
    performance: "performance.md",
    production: "production.md",
    recovery: "recovery.md",
    sql: "sql.md",
    stores: "stores.md",
    targets: "targets.md",
    template: "template.md",
    testing: "testing.md",
}
