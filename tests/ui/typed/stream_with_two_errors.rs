use futures_util::{Stream, stream};
use retry_runtime::retryable;
use std::{fmt, io};

#[retryable(resume = |_| ())]
async fn events() -> io::Result<impl Stream<Item = Result<u64, fmt::Error>>> {
    Ok(stream::empty())
}

fn main() {}
