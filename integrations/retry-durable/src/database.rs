//! A pool of either database.

use riverqueue::{Client, ClientBuilder, InsertRequest, JobArgs};
use sqlx::Transaction;

/// A database that can hold jobs: sqlx's `Sqlite` or `Postgres`, each under its feature. This trait is sealed.
pub trait Database: retry_sqlx::Dialect + Backend {}

#[derive(Clone, Debug)]
pub enum Pool {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
}

/// Runs code that reads the same for both databases, with `$pool` as the pool of whichever it is.
macro_rules! on_pool {
    ($any:expr, |$pool:ident| $code:expr) => {
        match $any {
            #[cfg(feature = "sqlite")]
            $crate::database::Pool::Sqlite($pool) => $code,
            #[cfg(feature = "postgres")]
            $crate::database::Pool::Postgres($pool) => $code,
        }
    };
}
pub(crate) use on_pool;

impl Pool {
    pub(crate) fn client(&self) -> ClientBuilder {
        on_pool!(self, |pool| Client::builder(pool))
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        fn is_it<DB: sqlx::Database>(_: &sqlx::Pool<DB>) -> bool {
            DB::NAME == "SQLite"
        }
        on_pool!(self, |pool| is_it(pool))
    }

    /// The one of two statements that is for this database.
    pub(crate) fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_sqlite() { sqlite } else { postgres }
    }

    /// Runs a statement whose parameters are numbers and then, if there is one, a JSON text. Says whether it has changed a row.
    pub(crate) async fn change(&self, sql: &'static str, numbers: &[i64], json: Option<&str>) -> sqlx::Result<bool> {
        on_pool!(self, |pool| {
            let query = numbers.iter().fold(sqlx::query(sql), sqlx::query::Query::bind);
            let query = json.into_iter().fold(query, sqlx::query::Query::bind);
            Ok(query.execute(pool).await?.rows_affected() > 0)
        })
    }

    pub(crate) async fn number(&self, sql: &'static str, text: Option<&str>) -> sqlx::Result<i64> {
        on_pool!(self, |pool| {
            text.into_iter().fold(sqlx::query_scalar(sql), sqlx::query::QueryScalar::bind).fetch_one(pool).await
        })
    }
}

#[doc(hidden)]
pub trait Backend: sqlx::Database {
    fn erase(pool: sqlx::Pool<Self>) -> Pool;
    fn pool_in(pool: &Pool) -> Option<&sqlx::Pool<Self>>;
    fn insert_in<'a, A: JobArgs>(
        request: InsertRequest<'a, A>,
        transaction: &'a mut Transaction<'_, Self>,
    ) -> InsertRequest<'a, A>;
}

macro_rules! backends {
    ($($feature:literal $name:ident,)*) => {$(
        #[cfg(feature = $feature)]
        impl Database for sqlx::$name {}

        #[cfg(feature = $feature)]
        impl Backend for sqlx::$name {
            fn erase(pool: sqlx::Pool<Self>) -> Pool {
                Pool::$name(pool)
            }

            fn pool_in(pool: &Pool) -> Option<&sqlx::Pool<Self>> {
                on_pool!(pool, |pool| (pool as &dyn std::any::Any).downcast_ref())
            }

            fn insert_in<'a, A: JobArgs>(
                request: InsertRequest<'a, A>,
                transaction: &'a mut Transaction<'_, Self>,
            ) -> InsertRequest<'a, A> {
                request.tx(transaction)
            }
        }
    )*};
}

backends! {
    "sqlite" Sqlite,
    "postgres" Postgres,
}
