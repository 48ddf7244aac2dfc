use retry_runtime::retrying;

fn main() {
    let _ = retrying!(trip_on = Fault::Busy, || work());
    let _ = retrying!(circuit_breaker(trip_on = Fault::Busy), || work());
    let _ = retrying!(circuit_breaker(capacity = 5), || work());
    let _ = retrying!(circuit_breaker(per = host, capacity = 0), || work());
    let _ = retrying!(per = host, || work());
}
