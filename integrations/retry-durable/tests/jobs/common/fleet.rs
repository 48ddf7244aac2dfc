//! Four workers and 10,000 jobs that fail at random, through kills, freezes, a deployment and a restart of the database.

use std::{collections::HashSet, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_durable::{JobState, recover, retryable};
use tokio::time::sleep;

use super::{
    Connection,
    process::{Notebook, Workshop, run_if_worker},
};
use crate::{Fault, eventually, ms};

const ORDERS: i64 = 5000;

struct Shop(Arc<Notebook>);

/// Three attempts in ten fail.
fn fails(order: i64, attempt: u32) -> bool {
    StdRng::seed_from_u64(order.unsigned_abs() * 100 + u64::from(attempt)).random_bool(0.3)
}

impl Shop {
    #[retryable(durable(name = "book", transaction = tx), max_attempts = 50, attempt_timeout = "2s", backoff(delay = 50), context = ctx)]
    async fn book(order: i64, tx: &mut Connection) -> Result<(), Fault> {
        sqlx::query("insert into ledger values ($1)").bind(order).execute(tx).await?;
        if fails(order, ctx.attempt()) { Err(Fault::Busy) } else { Ok(()) }
    }

    #[retryable(durable(name = "charge"), in_doubt = not(Fault::Busy), attempt_timeout = "2s", backoff(delay = 50), context = ctx, recover = Self::alert)]
    async fn charge(&self, order: i64) -> Result<(), Fault> {
        sleep(ms(5)).await;
        if fails(order, ctx.attempt()) {
            return Err(Fault::Busy);
        }
        self.0.add(&format!("charged {order}"));
        sleep(ms(5)).await;
        if order % 100 == 0 { Err(Fault::NoAnswer) } else { Ok(()) }
    }

    #[recover]
    fn alert(&self, _: &Fault, order: i64) -> Result<(), Fault> {
        if order % 2 == 0 {
            return Err(Fault::Refused);
        }
        self.0.add(&format!("alerted {order}"));
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn none_is_lost_and_none_has_its_effect_twice() {
    run_if_worker(|worker, role, notebook| {
        let worker = worker.add(Shop::book_handler());
        if role == "without charge" { worker } else { worker.add(Shop::charge_handler(Arc::new(Shop(notebook)))) }
    })
    .await;
    let workshop = Workshop::open().await;
    let site = &workshop.site;
    let mut transaction = site.pool.begin().await.unwrap();
    for job in (0..ORDERS).flat_map(|order| [Shop::book(order), Shop::charge(order)]) {
        site.jobs.enqueue_in(&mut transaction, job).await.unwrap();
    }
    transaction.commit().await.unwrap();

    let (mut workers, mut frozen) = ([(); 4].map(|()| workshop.start("whole")), None);
    let ended = async || site.jobs.counts().await.map_or(0, |counts| counts.done + counts.dead + counts.in_doubt);
    for step in 1..=12_usize {
        eventually("the jobs go on", async || ended().await >= step as u64 * 500).await;
        match step {
            4 => site.database.restart().await,
            // It wakes after its jobs have been rescued, or on SQLite may hold up all others until then.
            6 => {
                let worker = std::mem::replace(&mut workers[0], workshop.start("whole"));
                worker.signal("STOP");
                frozen = Some(tokio::spawn(async move {
                    sleep(ms(22_000)).await;
                    worker.signal("CONT");
                    worker
                }));
            }
            _ => workers[step % 4] = workshop.start(if step % 4 == 1 { "without charge" } else { "whole" }),
        }
    }
    let _thawed = frozen.unwrap().await.unwrap();
    eventually("all have ended", async || ended().await == 2 * ORDERS.unsigned_abs()).await;

    assert_eq!(site.ledger().await, (0..ORDERS).collect::<Vec<_>>());
    let noted = |word| workshop.notes(word).iter().map(|(_, note)| note[8..].parse().unwrap()).collect::<Vec<i64>>();
    let [charged, alerted] = ["charged", "alerted"].map(|word| noted(word).into_iter().collect::<HashSet<_>>());
    let orders = async |state| -> HashSet<i64> {
        let listed = site.listed(state).await;
        listed.iter().filter(|job| job.name == "charge").map(|job| job.argument("order").unwrap()).collect()
    };
    let [done, dead, in_doubt] =
        [orders(JobState::Done).await, orders(JobState::Dead).await, orders(JobState::InDoubt).await];
    println!("{} charged, {} alerted, {} dead, {} in doubt", charged.len(), alerted.len(), dead.len(), in_doubt.len());
    assert_eq!((charged.len(), done.len() + dead.len() + in_doubt.len()), (noted("charged").len(), 5000));
    assert!(done.is_subset(&(&charged | &alerted)) && charged.is_disjoint(&(&alerted | &dead)));
    assert!(alerted.len() > 20 && dead.len() > 20 && in_doubt.len() > 40);
}
