//! Bodies that change their session, and calls with no `transaction`.

use retry_runtime::{RetryError, retryable, retrying};
use retry_sqlx::{SqlStore, is_connection_lost, is_transient};
use sqlx::{Connection, PgPool};

use super::{
    Db,
    common::{Bank, book, connect},
    proxy::{self, Fate},
};
use crate::{BankError, ms};

const TENANT: &str = "create schema tenant; create table tenant.ledger (cents int); create table tenant.audit (who text);
    create role clerk; grant usage on schema tenant to clerk; grant insert on all tables in schema tenant to clerk;
    create function tenant.audit() returns trigger language plpgsql as
        $$ begin insert into audit values (current_user); return null; end $$;
    create constraint trigger audit after insert on tenant.ledger initially deferred for each row execute function tenant.audit()";

#[tokio::test]
async fn a_body_may_set_its_role_and_its_path_and_its_deferred_triggers_keep_them() {
    #[retryable(max_attempts = 1, idempotent(key = settings, store = store, name = "pay", transaction = tx))]
    async fn pay(store: &SqlStore<Db>, settings: &'static str) -> Result<(), BankError> {
        sqlx::raw_sql(settings).execute(&mut *tx).await?;
        sqlx::query("insert into ledger values (100)").execute(tx).await?;
        Ok(())
    }
    let bank = Bank::open(1).await;
    bank.run(TENANT).await;
    let settings = [
        "set local search_path = tenant",
        "set local search_path = tenant; set local role clerk",
        "set search_path = tenant; set role clerk",
    ];
    for settings in [settings, settings].concat() {
        pay(&bank.store, settings).await.unwrap();
    }
    let audit: Vec<String> = sqlx::query_scalar("select who from tenant.audit").fetch_all(&bank.pool).await.unwrap();
    assert_eq!(audit, ["bank", "clerk", "clerk"]);
}

#[tokio::test]
async fn without_transaction_a_commit_whose_reply_is_lost_is_not_made_again() {
    #[retryable(when = is_transient, backoff(delay = 0))]
    async fn pay(pool: &PgPool) -> sqlx::Result<()> {
        let mut transaction = pool.begin().await?;
        book(&mut transaction, 1).await?;
        transaction.commit().await
    }
    let bank = Bank::open(1).await;
    let url = proxy::start(bank.database.socket(), ms(0), || Fate::LoseReply).await;
    let error = pay(&connect(&url, 1).await).await.unwrap_err();
    assert_eq!((is_connection_lost(&error), bank.receipts().await), (true, vec![1]));
}

#[tokio::test]
async fn a_full_backlog_and_a_failed_lookup_are_transient_and_a_wrong_count_of_parameters_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let socket = tokio::net::UnixSocket::new_stream().unwrap();
    socket.bind(folder.path().join(".s.PGSQL.5432")).unwrap();
    let (_listener, mut queued) = (socket.listen(1).unwrap(), Vec::new());
    while let Ok(stream) = tokio::net::UnixStream::connect(folder.path().join(".s.PGSQL.5432")).await {
        queued.push(stream);
    }
    // A label of over 63 characters fails before any name server is asked.
    for host in [folder.path().display().to_string(), "x".repeat(70)] {
        let error = sqlx::PgConnection::connect(&format!("postgres:///postgres?host={host}")).await.unwrap_err();
        assert!(is_transient(&error), "{error:?}");
    }
    let bank = Bank::open(1).await;
    let error = sqlx::query("select $1::int").execute(&bank.pool).await.unwrap_err();
    assert!(error.as_database_error().unwrap().code().unwrap() == "08P01" && !is_connection_lost(&error), "{error:?}");
}

#[tokio::test]
async fn a_body_that_fails_after_a_rollback_of_its_own_is_not_retried() {
    #[retryable(backoff(delay = 0), idempotent(key = script, store = store, name = "pay", transaction = tx))]
    async fn careless(store: &SqlStore<Db>, script: &'static str) -> Result<i64, BankError> {
        sqlx::raw_sql(script).execute(&mut *tx).await?;
        book(tx, 1).await?;
        Err(BankError::Declined)
    }
    let bank = Bank::open(1).await;
    assert!(matches!(careless(&bank.store, "rollback").await, Err(BankError::Declined)));
    assert_eq!(bank.receipts().await, [1]);
}

#[tokio::test]
async fn a_doubt_is_kept_though_the_session_of_its_transaction_has_died() {
    #[retryable(idempotent(key = "a", store = store, name = "pay", transaction = tx))]
    async fn lose(store: &SqlStore<Db>) -> Result<i64, BankError> {
        drop(retrying!(in_doubt = BankError::Declined, || Err::<(), _>(BankError::Declined)));
        Ok(sqlx::query_scalar("select pg_terminate_backend(pg_backend_pid())").fetch_one(tx).await?)
    }
    let bank = Bank::open(1).await;
    assert!(matches!(lose(&bank.store).await, Err(BankError::Database(_))));
    assert_eq!(lose(&bank.store).await.unwrap_err().refusal(), RetryError::InDoubt);
}

#[tokio::test]
async fn a_call_inside_another_transaction_stays_when_that_rolls_back() {
    #[retryable(max_attempts = 1, idempotent(key = "outer", store = store, name = "order", transaction = tx))]
    async fn order(store: &SqlStore<Db>) -> Result<i64, BankError> {
        book(tx, 7).await?;
        super::pay(store, "select 1").await?;
        Err(BankError::Declined)
    }
    let bank = Bank::open(2).await;
    order(&bank.store).await.unwrap_err();
    assert_eq!(bank.receipts().await, [1]);
}

#[tokio::test]
async fn a_call_that_is_dropped_in_a_long_statement_or_cannot_save_its_result_leaves_its_doubt() {
    #[retryable(idempotent(key = script, store = store, name = "pay", transaction = tx))]
    async fn lose(store: &SqlStore<Db>, script: &'static str) -> Result<(), BankError> {
        drop(retrying!(in_doubt = BankError::Declined, || Err::<(), _>(BankError::Declined)));
        Ok(sqlx::raw_sql(script).execute(tx).await.map(drop)?)
    }
    const SPOIL_SAVE: &str = "create function refuse() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
        create trigger refuse before update on retry_records for each row execute function refuse()";
    let bank = Bank::open(2).await;
    let is_sleeping = async {
        while bank.numbers("select count(*) from pg_stat_activity where wait_event = 'PgSleep'").await == [0] {}
    };
    tokio::select! { _ = lose(&bank.store, "select pg_sleep(3600)") => unreachable!(), () = is_sleeping => {} }
    assert_eq!(lose(&bank.store, "select pg_sleep(3600)").await.unwrap_err().refusal(), RetryError::InDoubt);

    // Each row is numbered as it is inserted. The trigger goes with the body's writes, and the doubt is in the first claim's row.
    bank.run("delete from retry_records; alter table retry_records add number bigserial").await;
    assert!(matches!(lose(&bank.store, SPOIL_SAVE).await, Err(BankError::Database(_))));
    assert_eq!(lose(&bank.store, SPOIL_SAVE).await.unwrap_err().refusal(), RetryError::InDoubt);
    assert_eq!(bank.numbers("select number from retry_records").await, [1]);
}
