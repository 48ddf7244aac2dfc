use std::io;

use retry_runtime::{recover, retryable};

#[derive(Debug, thiserror::Error)]
enum AppError {
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[retryable(in_doubt = io::ErrorKind::TimedOut)]
fn charge() -> Result<(), AppError> {
    Ok(())
}

#[retryable(not_recoverable = io::Error, recover = queue)]
fn refund() -> Result<(), AppError> {
    Ok(())
}

#[retryable(in_doubt = [AppError::Io(_), AppError])]
fn names_the_variant() -> Result<(), AppError> {
    Ok(())
}

#[retryable(in_doubt = not(io::ErrorKind::ConnectionRefused))]
fn errs_on_the_safe_side() -> Result<(), AppError> {
    Ok(())
}

#[recover]
fn queue() {}

fn main() {}
