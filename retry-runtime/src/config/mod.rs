//! Reading settings from files and the environment, through serde.

mod applying;
mod change;
mod document;
mod file;
mod keys;
mod reader;
mod tables;

pub use self::file::RetryConfig;
