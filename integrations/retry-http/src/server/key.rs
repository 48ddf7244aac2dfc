//! Reading the `Idempotency-Key` header, and what makes two requests the same.

use axum::extract::OriginalUri;
use http::{HeaderMap, header::CONTENT_TYPE, request::Parts};
use retry_runtime::idempotency::KeyedRequest;
use sha2::{Digest, Sha256};

use super::problem::Problem;
use crate::names::IDEMPOTENCY_KEY;

const LONGEST_KEY: usize = 255;

/// The IETF draft puts a key in quotes and most clients do not, so `"a"` and `a` are one key.
pub(super) fn read(headers: &HeaderMap) -> Result<Option<String>, Problem> {
    let mut values = headers.get_all(IDEMPOTENCY_KEY).iter();
    let Some(value) = values.next() else { return Ok(None) };
    // In quotes, each character may take two bytes.
    let is_readable = values.next().is_none() && value.len() <= 2 * LONGEST_KEY + 2;
    let written = value.to_str().ok().filter(|_| is_readable).ok_or(Problem::InvalidKey)?.trim();
    let key = written.strip_prefix('"').map_or_else(|| Some(written.to_owned()), unquote);
    let key = key.filter(|key| (1..=LONGEST_KEY).contains(&key.len()) && !key.contains('\t'));
    key.map(Some).ok_or(Problem::InvalidKey)
}

/// Reads a string of RFC 8941 from after its opening quote.
fn unquote(rest: &str) -> Option<String> {
    let (mut key, mut characters) = (String::new(), rest.chars());
    loop {
        match characters.next()? {
            '"' => return characters.as_str().is_empty().then_some(key),
            '\\' => key.push(characters.next().filter(|escaped| matches!(escaped, '"' | '\\'))?),
            character => key.push(character),
        }
    }
}

/// Stored responses have these fingerprints, so neither may ever change. Version 1 of those has the shorter.
pub(super) fn with_fingerprint(key: KeyedRequest, head: &Parts, body: &[u8]) -> KeyedRequest {
    let (method, digest) = (head.method.as_str(), hex::encode(Sha256::digest(body)));
    let whole = head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0);
    let content_type = head.headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let media_type = content_type.unwrap_or_default().split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    key.fingerprint(&(method, whole.path(), whole.query(), &digest, media_type)).former_fingerprint(&(
        method,
        head.uri.path(),
        head.uri.query(),
        &digest,
    ))
}
