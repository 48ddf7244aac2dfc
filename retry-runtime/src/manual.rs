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
    errors: "docs/errors.md",
    functions: "docs/functions.md",
    idempotency: "docs/idempotency.md",
    load: "docs/load.md",
    migrating: "docs/migrating.md",
    monitoring: "docs/monitoring.md",
    options: "docs/options.md",
    performance: "docs/performance.md",
    recipes: "docs/recipes.md",
    stateful: "docs/stateful.md",
    streams: "docs/streams.md",
    targets: "docs/targets.md",
    template: "docs/template.md",
    testing: "docs/testing.md",
    tutorial: "docs/tutorial.md",
}
