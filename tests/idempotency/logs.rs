//! What this thread logs.

/// Runs `test`, and gives the lines that it logged on this thread.
pub fn logged(test: impl FnOnce()) -> Vec<String> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().without_time().with_writer(log.reopen().unwrap()).finish();
    let _listening = crate::listening::listen(subscriber);
    test();
    std::fs::read_to_string(log).unwrap().lines().map(|line| line.trim().to_owned()).collect()
}
