//! What the expansion of `idempotent(..)` calls.

use std::{
    hash::{BuildHasher, RandomState},
    marker::PhantomData,
    sync::LazyLock,
};

use super::bounds::IsResult;
use crate::{
    idempotency::{Codec, Idempotency, IdempotencyKey, Idempotent, KeyedRequest, Storable},
    settings::rules::MAX_NAME_BYTES,
};

/// The option for a function that returns an `R`.
pub fn idempotent<R: IsResult<Value: Storable>>(request: &KeyedRequest, _: PhantomData<R>) -> Idempotent<'_, R::Value> {
    Idempotent { request, codec: Codec::of() }
}

pub fn request<Shape>(settings: &Idempotency, key: &(impl IdempotencyKey<Shape> + ?Sized)) -> KeyedRequest {
    settings.request_by_ref(key)
}

/// The function's path, shortened with a hash if it is too long for a name.
pub fn default_name(path: &str) -> String {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    if path.len() > MAX_NAME_BYTES {
        return format!("{}…{:016x}", &path[..path.floor_char_boundary(200)], HASHER.hash_one(path));
    }
    path.to_owned()
}
