//! Instructions, time and size for one call.

fn main() {
    retry_benches::comparison::compare(&retry_benches::contenders::all());
}
