use retry_runtime::{enable_retry, retryable};

struct Client {
    attempts: u32,
}

#[enable_retry(max_attempts = 0, maxDelay = 5, stateful(key = 1, per = ()), idempotent(key = 1), repeatable = true, keep = [a], clone = [b])]
impl Client {
    #[retryable]
    fn first(&self) -> Result<(), ()> {
        Ok(())
    }

    #[retryable]
    fn second(&self) -> Result<(), ()> {
        Ok(())
    }
}

#[enable_retry(max_attempts = self.attempts, timeout = "5s")]
impl Client {
    #[retryable]
    fn connect() -> Result<(), ()> {
        Ok(())
    }

    #[retryable(stateful(key = 1, per = ()))]
    fn consume(&self) -> std::io::Result<()> {
        Ok(())
    }
}

#[enable_retry(max_attempts = 5)]
impl Client {
    fn unmarked(&self) -> Result<(), ()> {
        Ok(())
    }
}

#[retryable(max_attempts = 5)]
impl Client {}

#[enable_retry(max_attempts = 5)]
mod outer {
    #[retry_runtime::retryable]
    pub fn direct() -> Result<(), ()> {
        Ok(())
    }

    pub mod inner {
        #[retry_runtime::retryable]
        pub fn nested() -> Result<(), ()> {
            Ok(())
        }
    }
}

fn main() {}
