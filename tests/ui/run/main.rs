//! What a bad configuration looks like.

#[test]
fn worded_by_the_macros() {
    trybuild::TestCases::new().compile_fail("*.rs");
}

#[test]
#[ignore = "rustc words part of these, so they hold only on the toolchain that .ci/run installs"]
fn worded_by_rustc() {
    trybuild::TestCases::new().compile_fail("typed/*.rs");
}
