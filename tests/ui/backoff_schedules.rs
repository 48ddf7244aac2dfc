use retry_runtime::retrying;

fn main() {
    let _ = retrying!(backoff(delays = []), || work());
    let _ = retrying!(backoff(delays = 100), || work());
    let _ = retrying!(backoff(delays = [100, "soon"]), || work());
    let _ = retrying!(backoff(delays = [100], multiplier = 2), || work());
    let _ = retrying!(backoff(delays = [100], jitter = decorrelated), || work());
    let _ = retrying!(backoff(growth = exponential), || work());
    let _ = retrying!(backoff(growth = linear, multiplier = 2), || work());
    let _ = retrying!(backoff(growth = linear, random = true), || work());
    let _ = retrying!(backoff = 1000, || work());
    let _ = retrying!(backoff = None, || work());
}
