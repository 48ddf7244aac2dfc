use retry_runtime::retryable;

#[retryable]
fn forwarded() -> impl Future<Output = Result<(), ()>> {
    std::future::ready(Err(()))
}

#[retryable]
fn early(is_cached: bool) -> std::pin::Pin<Box<dyn Future<Output = Result<(), ()>>>> {
    if is_cached {
        return Box::pin(forwarded());
    }
    Box::pin(async { Ok(()) })
}

fn main() {}
