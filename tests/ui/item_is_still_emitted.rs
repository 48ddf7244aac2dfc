use retry_runtime::retryable;

#[retryable(maxAttempts = 0, context = ctx, backoff(delay = "soon", multiplier = 0.5))]
fn fetch() -> Result<u32, ()> {
    Ok(ctx.attempt())
}

fn main() {
    let _: Result<u32, ()> = fetch();
}
