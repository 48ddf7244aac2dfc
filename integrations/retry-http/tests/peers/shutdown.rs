//! A server on Redis that ends while handlers are running whose clients have timed out.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, routing::post};
use retry_http::IdempotencyLayer;
use retry_runtime::idempotency::Idempotency;
use tokio::{sync::Semaphore, task::JoinSet};

use crate::{client, server::Server};

/// One life of the server, with 50 clients who hang up on a handler that runs. Gives the bodies of those who get an answer.
fn serve(redis: &Server, charges: &Arc<AtomicU32>, flushes: bool) -> Vec<String> {
    let (store, upstream, charges) = (redis.store(), Arc::new(Semaphore::new(0)), Arc::clone(charges));
    let settings = Idempotency::builder("orders").store(store.clone()).lease(Duration::from_secs(2)).build().unwrap();
    let (for_handler, counter, before) = (Arc::clone(&upstream), Arc::clone(&charges), charges.load(SeqCst));
    let charge = move || async move {
        counter.fetch_add(1, SeqCst);
        for_handler.acquire().await.map(|_| "paid").unwrap()
    };
    let app = Router::new()
        .route("/", post(charge))
        .layer(IdempotencyLayer::with_settings(settings, |_| Some("alice".into())));
    // Dropping the runtime is what the end of `main` does.
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, client) = (format!("http://{}", listener.local_addr().unwrap()), client().build().unwrap());
        let orders = (0..50).map(|key| client.post(&url).header("idempotency-key", key).send());
        let orders: JoinSet<_> = orders.map(|sent| async { sent.await.unwrap().text().await.unwrap() }).collect();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let server = tokio::spawn(axum::serve(listener, app).with_graceful_shutdown(async { _ = stopped.await }).into_future());
        let answers = tokio::select! {
            answers = orders.join_all() => answers,
            () = async { while charges.load(SeqCst) < before + 50 { tokio::time::sleep(Duration::from_millis(5)).await } } => Vec::new(),
        };
        drop(stop);
        server.await.unwrap().unwrap();
        if flushes {
            let (ended, ()) = tokio::join!(store.flush_async(), async { upstream.add_permits(50) });
            ended.unwrap();
        }
        answers
    })
}

#[test]
fn the_next_process_runs_none_of_them_again_and_after_a_flush_has_their_responses() {
    for (flushes, expected) in [(true, "paid"), (false, "outcome unknown")] {
        let (redis, charges) = (Server::start(), Arc::default());
        assert!(serve(&redis, &charges, flushes).is_empty());
        let answers = serve(&redis, &charges, true);
        assert!(answers.len() == 50 && answers.iter().all(|answer| answer.contains(expected)), "{answers:?}");
        assert_eq!(charges.load(SeqCst), 50);
    }
}
