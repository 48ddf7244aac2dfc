//! The name by which to reach a server that has been announced by its address, since a certificate is mostly for a name.

use std::{
    net::{IpAddr, ToSocketAddrs},
    sync::{Arc, Mutex},
};

use redis::{ConnectionAddr, ConnectionInfo};

use crate::sync::lock;

#[derive(Default)]
pub(super) struct TlsNames(Mutex<Names>);

#[derive(Clone, Default)]
struct Names {
    /// The name that the server has announced beside its address.
    own: Option<String>,
    /// The names that the user has given, which may be of the same host.
    seeds: Arc<[String]>,
}

impl TlsNames {
    #[cfg(feature = "redis-cluster")]
    pub(super) fn learn(&self, own: Option<String>, seeds: &Arc<[String]>) {
        let mut names = lock(&self.0);
        *names = Names { own: own.or(names.own.take()), seeds: Arc::clone(seeds) };
    }

    /// `server` under a name, if it has TLS and only an address. This blocks, since it may ask DNS.
    pub(super) fn of(&self, server: &ConnectionInfo) -> Option<ConnectionInfo> {
        let mut target = server.addr().clone();
        let ConnectionAddr::TcpTls { host, port, .. } = &mut target else { return None };
        let (address, Names { own, seeds }) = (host.parse::<IpAddr>().ok()?, lock(&self.0).clone());
        // A name with several addresses could lead to another node.
        let is_only_of_it = |name: &&String| {
            let found = (name.as_str(), *port).to_socket_addrs().into_iter().flatten().map(|found| found.ip());
            let same_family: Vec<_> = found.filter(|found| found.is_ipv4() == address.is_ipv4()).collect();
            !same_family.is_empty() && same_family.iter().all(|found| *found == address)
        };
        *host = own.or_else(|| seeds.iter().find(is_only_of_it).cloned())?;
        Some(server.clone().set_addr(target))
    }
}
