use retry_runtime::retryable;
use std::io;

#[retryable(exclude = [.., io::ErrorKind::NotFound], in_doubt = [])]
fn nothing_to_inherit() -> io::Result<()> {
    Ok(())
}

#[retryable(template = _template, exclude = [io::ErrorKind::NotFound, ..], timeout = None, timeout = "5ms")]
fn misplaced(_template: &retry_runtime::RetryTemplate) -> io::Result<()> {
    Ok(())
}

fn main() {}
