//! What this thread logs.

/// Runs `test`, and gives the lines that it logged on this thread.
pub fn logged(test: impl FnOnce()) -> Vec<String> {
    let log = tempfile::NamedTempFile::new().unwrap();
    // With a single subscriber, `tracing` lets a test on another thread switch an event off for good.
    let _second = tracing::Dispatch::from(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt().without_time().with_writer(log.reopen().unwrap()).finish();
    tracing::subscriber::with_default(subscriber, test);
    std::fs::read_to_string(log).unwrap().lines().map(|line| line.trim().to_owned()).collect()
}
