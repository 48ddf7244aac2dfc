//! Why a job was not enqueued, or a worker could not run.

use std::{error::Error, fmt};

use crate::id::JobId;

/// An error of [`Jobs`](crate::Jobs) or of a [`Worker`](crate::Worker). Its text never has an argument.
#[derive(Debug)]
#[non_exhaustive]
pub enum JobError {
    /// This job has the same name and key, and other arguments.
    KeyReused(JobId),
    /// The key or an argument cannot be stored, for this reason.
    InvalidJob(String),
    /// No job that is dead or in doubt has this id, or its doubt has come since it was listed.
    NotParked(JobId),
    /// The tables, the handlers or the transaction do not fit, for this reason.
    Misconfigured(String),
    /// The database has failed.
    Database(sqlx::Error),
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeyReused(id) => write!(f, "job {id} has this key, and other arguments"),
            Self::InvalidJob(cause) | Self::Misconfigured(cause) => f.write_str(cause),
            Self::NotParked(id) => {
                write!(f, "job {id} is neither dead nor in doubt, or its doubt has come since it was listed")
            }
            Self::Database(error) => write!(f, "the database of jobs has failed: {error}"),
        }
    }
}

impl Error for JobError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Self::Database(error) = self { Some(error) } else { None }
    }
}

impl From<sqlx::Error> for JobError {
    fn from(error: sqlx::Error) -> Self {
        let message = error.as_database_error().map_or("", |error| error.message());
        if message.contains("river_job")
            && (message.starts_with("no such table") || message.ends_with("does not exist"))
        {
            return Self::not_migrated();
        }
        Self::Database(error)
    }
}

impl JobError {
    pub(crate) fn not_migrated() -> Self {
        Self::Misconfigured("the tables of jobs are missing or not complete; call `migrate` first".to_owned())
    }

    pub(crate) fn of_queue(error: riverqueue::Error) -> Self {
        match error {
            riverqueue::Error::Database(error) => error.into(),
            other => Self::Misconfigured(other.to_string()),
        }
    }
}
