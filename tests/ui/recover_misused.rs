use retry_runtime::recover;

#[recover(include = Error)]
pub fn with_options() {}

#[recover]
pub unsafe fn unsound() {}

#[recover]
pub fn conditional(_: (), #[cfg(unix)] _: u8) {}

fn main() {}
