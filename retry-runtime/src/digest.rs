//! 128 bits of keyed hash stand for a key in a table, so its size and its type do not matter, and it is not kept.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState},
    sync::LazyLock,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest([u64; 2]);

/// A map that does not hash its keys again. Nobody can choose keys that collide, since the digests are keyed.
pub(crate) type DigestMap<V> = HashMap<Digest, V, BuildHasherDefault<AsItIs>>;

/// The secret that digests are made with. Only those of one secret can be compared.
#[derive(Debug, Default)]
pub(crate) struct Digester(RandomState);

impl Digester {
    /// The one that the whole process shares.
    #[inline]
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Digester> = LazyLock::new(Digester::default);
        &SHARED
    }

    /// The second half is the hash of the key with one more byte, so the key is read only once.
    pub(crate) fn digest(&self, key: &(impl Hash + ?Sized)) -> Digest {
        let mut hasher = self.0.build_hasher();
        key.hash(&mut hasher);
        let first = hasher.finish();
        hasher.write_u8(0);
        Digest([first, hasher.finish()])
    }
}

#[cfg(feature = "idempotency")]
impl Digest {
    pub(crate) fn to_number(self) -> u128 {
        u128::from(self.0[0]) << 64 | u128::from(self.0[1])
    }

    /// One of 256 shards. It comes from the half that a [`DigestMap`] does not use.
    pub(crate) fn shard(self) -> u8 {
        self.0[1].to_le_bytes()[0]
    }
}

impl Hash for Digest {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0[0]);
    }
}

#[derive(Default)]
pub(crate) struct AsItIs(u64);

impl Hasher for AsItIs {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a digest is hashed as one `u64`")
    }

    #[inline]
    fn write_u64(&mut self, half: u64) {
        self.0 = half;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
