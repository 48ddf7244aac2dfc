//! Sets the `cfg` by which the tests of optional features leave themselves out.

fn main() {
    println!("cargo::rustc-cfg=default_build");
}
