//! A server that takes only TLS and wants a password, through the `redis` crate's sync TLS features.

use std::{sync::Arc, time::Duration};

use redis::{Client, TlsCertificates};
use retry_runtime::{StoreErrorKind, idempotency::RedisStore};

use crate::{
    child::take_turn,
    network::Network,
    server::{Server, free_port, wait_until},
    shop::{Store, never, pay, pay_async, store_error},
};

/// A certificate authority, and the certificate that it has given one host.
struct Authority {
    certificate: String,
    issuer: Arc<rcgen::CertifiedIssuer<'static, rcgen::KeyPair>>,
    files: tempfile::TempDir,
}

impl Authority {
    fn new() -> Self {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "the test's authority");
        let issuer = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        Self::issuing(issuer.into(), "127.0.0.1")
    }

    fn also_for(&self, host: &str) -> Self {
        Self::issuing(self.issuer.clone(), host)
    }

    fn issuing(issuer: Arc<rcgen::CertifiedIssuer<'static, rcgen::KeyPair>>, host: &str) -> Self {
        let key = rcgen::KeyPair::generate().unwrap();
        let server = rcgen::CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &issuer).unwrap();
        let files = tempfile::tempdir().unwrap();
        for (name, content) in [("ca", issuer.pem()), ("cert", server.pem()), ("key", key.serialize_pem())] {
            std::fs::write(files.path().join(name), content).unwrap();
        }
        Self { certificate: issuer.pem(), issuer, files }
    }

    /// The server, and its port for TLS. The other port is for the test's own commands.
    fn start(&self, settings: &str) -> (Server, u16) {
        let (files, port) = (self.files.path().display(), free_port());
        let tls = format!(
            "tls-port {port}\ntls-cert-file {files}/cert\ntls-key-file {files}/key\ntls-ca-cert-file {files}/ca"
        );
        (Server::with(&format!("{settings}\n{tls}\ntls-auth-clients no")), port)
    }

    fn client(&self, url: &str) -> Client {
        let certificates = TlsCertificates { client_tls: None, root_cert: Some(self.certificate.clone().into_bytes()) };
        Client::build_with_tls(url, certificates).unwrap()
    }

    fn store(&self, password: &str, port: u16) -> RedisStore {
        RedisStore::new(self.client(&format!("rediss://:{password}@127.0.0.1:{port}/1")))
    }
}

fn assert_works(store: RedisStore) {
    // OpenSSL reads every root certificate for each connection, which on a busy machine can take over a second.
    let store = Store::from(store.with_timeout(Duration::from_secs(10)));
    std::thread::scope(|scope| {
        for order in 0..100 {
            let store = &store;
            scope
                .spawn(move || assert_eq!([pay_async(store, order), pay(store, order, never)], [Ok(order), Ok(order)]));
        }
    });
}

#[test]
fn it_works_with_the_right_password_and_authority_and_with_no_other() {
    let _turn = take_turn();
    let authority = Authority::new();
    let (_server, port) = authority.start("requirepass open-sesame");
    assert_works(authority.store("open-sesame", port));

    let refusal = |store| store_error(pay(&Store::from(store), 1, never));
    let denied = refusal(authority.store("wrong-sesame", port));
    assert!(denied.kind() == StoreErrorKind::Denied && !format!("{denied:?}").contains("sesame"), "{denied:?}");
    let untrusted = refusal(Authority::new().store("open-sesame", port));
    assert!(untrusted.to_string().contains("certificate"), "{untrusted:?}");
}

#[test]
fn a_handshake_that_hangs_is_timed_out_and_never_keeps_the_store_from_recovering() {
    let _turn = take_turn();
    let authority = Authority::new();
    let (_server, port) = authority.start("requirepass open-sesame");
    let network = Network::before(port, Duration::ZERO);
    let store = authority.store("open-sesame", network.port);
    let impatient = Store::from(store.clone().with_timeout(Duration::from_millis(100)));

    network.set_frozen(true);
    // These hang on more connections than a store has.
    for order in 0..5 {
        let error = store_error(pay_async(&impatient, order));
        assert_eq!(
            (error.to_string().as_str(), error.kind()),
            ("redis: the server did not answer within 100ms", StoreErrorKind::TimedOut)
        );
    }
    assert!(network.connections() > 8);
    network.forget_connections();
    network.set_frozen(false);
    assert_works(store);
}

#[test]
fn the_primary_that_a_sentinel_names_is_reached_with_tls_and_its_password() {
    let _turn = take_turn();
    let authority = Authority::new();
    let (_primary, port) = authority.start("requirepass open-sesame");
    let watching = format!("sentinel monitor shop 127.0.0.1 {port} 1\nsentinel auth-pass shop open-sesame");
    let (_sentinel, port) = authority.start(&format!("{watching}\ntls-replication yes\nrequirepass other"));
    let sentinel = authority.client(&format!("rediss://:other@127.0.0.1:{port}"));
    assert_works(RedisStore::sentinel(authority.client("rediss://:open-sesame@shop/1"), [sentinel]).unwrap());
}

#[test]
fn so_is_the_node_that_a_cluster_names() {
    let _turn = take_turn();
    let authority = Authority::new();
    let settings =
        "cluster-enabled yes\ntls-cluster yes\ncluster-announce-ip 127.0.0.1\nuser shop on >open-sesame ~* +@all";
    let (node, port) = authority.start(settings);
    node.command::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    wait_until("the cluster is up", || node.command::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    node.command::<()>(&["ACL", "SETUSER", "default", "off"]);
    assert_works(
        RedisStore::cluster([authority.client(&format!("rediss://shop:open-sesame@127.0.0.1:{port}"))]).unwrap(),
    );
}

#[test]
fn a_cluster_that_announces_addresses_is_reached_by_the_name_in_its_certificate() {
    let _turn = take_turn();
    let (by_name, settings) =
        (Authority::new().also_for("localhost"), "cluster-enabled yes\ntls-cluster yes\ncluster-announce-ip 127.0.0.1");
    // The first node is known by the name of the seed, and the second by the one that it announces.
    for (seed, announced) in [("localhost", ""), ("127.0.0.1", "cluster-announce-hostname localhost")] {
        let (node, port) = by_name.start(&format!("{settings}\n{announced}"));
        node.command::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
        wait_until("the cluster is up", || node.command::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
        // For that, the seed is another node, whose certificate is for its address.
        let mut seed_port = port;
        let by_address = (!announced.is_empty()).then(|| by_name.also_for(seed).start(settings));
        if let Some((informant, port)) = &by_address {
            informant.command::<()>(&[
                "CLUSTER",
                "MEET",
                "127.0.0.1",
                &seed_port.to_string(),
                &(seed_port + 10_000).to_string(),
            ]);
            wait_until("they have met", || {
                format!("{:?}", informant.command::<redis::Value>(&["CLUSTER", "SLOTS"])).contains("localhost")
            });
            seed_port = *port;
        }
        assert_works(RedisStore::cluster([by_name.client(&format!("rediss://{seed}:{seed_port}"))]).unwrap());
    }
}
