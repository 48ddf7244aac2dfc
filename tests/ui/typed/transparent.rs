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

#[retryable(in_doubt = io::ErrorKind::TimedOut)]
fn hides_nothing() -> io::Result<()> {
    Ok(())
}

#[retryable(in_doubt = io::ErrorKind::TimedOut)]
fn nor_does_a_box() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    Ok(())
}

#[retryable(in_doubt = io::Error)]
fn nor_does_anyhow() -> anyhow::Result<()> {
    Ok(())
}

#[retryable(in_doubt = io::Error)]
fn nor_does_eyre() -> eyre::Result<()> {
    Ok(())
}

#[retryable(in_doubt = io::ErrorKind::TimedOut)]
fn boxed() -> Result<(), Box<AppError>> {
    Ok(())
}

#[retryable(in_doubt = io::Error)]
fn shared() -> Result<(), std::sync::Arc<AppError>> {
    Ok(())
}

#[retryable(in_doubt = [AppError::Io(_), AppError])]
fn names_the_boxed_variant() -> Result<(), Box<AppError>> {
    Ok(())
}

#[recover]
fn queue() {}

fn main() {}
