//! What the expansion of `idempotent(..)` calls.

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    marker::PhantomData,
    sync::LazyLock,
};

use retry_options::MAX_NAME_BYTES;
use serde::{Serialize, de::DeserializeOwned};

use super::bounds::IsResult;
use crate::{
    idempotency::{Codec, Idempotency, IdempotencyBuilder, IdempotencyKey, Idempotent, KeyedRequest},
    observe::start_of,
    specialization::{Case, Impossible},
};

#[diagnostic::on_unimplemented(
    message = "`idempotent` stores the result, so `{Self}` must implement `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to it; it cannot borrow"
)]
pub trait Storable<Case>: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Storable<Case<0>> for T {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Impossible> Storable<Case<1>> for T {}

/// The option for a function that returns an `R`.
pub fn idempotent<R: IsResult<Value: Storable<C>>, C>(
    request: &KeyedRequest,
    _: PhantomData<fn() -> R>,
) -> Idempotent<'_, R::Value> {
    Idempotent { request, codec: Codec::of() }
}

/// As `Idempotency::builder`, but a literal name is not copied.
pub fn idempotency_named(name: impl Into<Cow<'static, str>>) -> IdempotencyBuilder {
    Idempotency::named(name.into())
}

pub fn request<Shape>(settings: &Idempotency, key: &(impl IdempotencyKey<Shape> + ?Sized)) -> KeyedRequest {
    settings.request_by_ref(key)
}

/// The function's path, shortened with a hash if it is too long for a name.
pub fn default_name(path: &'static str) -> Cow<'static, str> {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    if path.len() > MAX_NAME_BYTES {
        return format!("{}…{:016x}", start_of(path, 200), HASHER.hash_one(path)).into();
    }
    path.into()
}
