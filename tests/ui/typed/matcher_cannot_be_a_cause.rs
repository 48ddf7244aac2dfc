use retry_runtime::retryable;

#[derive(Debug, thiserror::Error)]
#[error("declined")]
pub struct Declined;

pub enum Plain {
    Soft,
}

#[retryable(include = Declined)]
pub fn has_no_causes() -> Result<(), Plain> {
    Err(Plain::Soft)
}

#[retryable(exclude = Plain::Soft)]
pub fn is_no_error() -> Result<(), Declined> {
    Err(Declined)
}

fn main() {}
