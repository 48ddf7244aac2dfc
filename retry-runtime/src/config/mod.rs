//! Reading settings from files and the environment, through serde.

mod document;
mod file;
mod keys;
mod reader;

pub use self::file::RetryConfig;
