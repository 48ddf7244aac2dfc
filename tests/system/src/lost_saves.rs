//! A save that is given up is reported from the store's own thread, so only a global subscriber and recorder hear it.

use metrics_util::debugging::{DebugValue, DebuggingRecorder};

use crate::{
    child::{in_child, take_turn},
    server::Server,
    shop::{Store, pay},
};

#[test]
fn it_is_logged_and_counted() {
    let _turn = take_turn();
    let server = Server::start();
    let child = in_child(|| {
        let (log, recorder) = (tempfile::NamedTempFile::new().unwrap(), DebuggingRecorder::new());
        let figures = recorder.snapshotter();
        tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).init();
        metrics::set_global_recorder(recorder).unwrap();

        let store = Store::from(server.store());
        assert_eq!(pay(&store, 4711, || (server.signal("KILL"), 1).1), Ok(1));
        assert!(store.flush().is_err());

        let log = std::fs::read_to_string(log).unwrap();
        assert_eq!(
            log.matches(r#"ERROR retry: giving up a save; its key can run again name="pay" error="redis: "#).count(),
            1,
            "{log}"
        );
        let figures = figures.snapshot().into_vec();
        let lost = figures.iter().find(|(key, ..)| key.key().name() == "retry_store_lost_saves_total");
        assert_eq!(lost.unwrap().3, DebugValue::Counter(1));
    });
    child.assert_passes();
}
