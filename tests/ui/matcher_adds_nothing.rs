fn main() {
    let _ = retry_runtime::matcher!(std::io::Error => [..]);
}
