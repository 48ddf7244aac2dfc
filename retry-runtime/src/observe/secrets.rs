//! Taking out of an error's text what a log must not have.

use alloc::string::String;

const PUNCTUATION: [char; 9] = [')', '"', '\'', '`', '>', ',', ':', ';', '.'];

pub(super) fn first_word(text: &str) -> &str {
    text.split(|next: char| !next.is_alphanumeric() && next != '_').find(|word| !word.is_empty()).unwrap_or_default()
}

/// The text, in which each URL has only its scheme, host and port. A webhook's secret is often its path. A URL ends at whitespace.
pub(super) fn without_url_secrets(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        // The sentence's own punctuation stays.
        let (word, after) = word.split_at(word.trim_end().trim_end_matches(PUNCTUATION).len());
        // JSON may escape the slashes.
        let url = ["://", r":\/\/"].into_iter().filter_map(|mark| Some(word.find(mark)? + mark.len())).min();
        let (before, url) = word.split_at(url.unwrap_or(word.len()));
        let kept = without_query(before);
        safe.extend([kept, if kept == before { host(url) } else { "" }, after]);
    }
    safe
}

/// A query also follows a bare path, or goes on after a space.
fn without_query(word: &str) -> &str {
    &word[..word.find(['?', '&']).filter(|start| word[*start..].contains('=')).unwrap_or(word.len())]
}

/// `url` has no scheme. A password may have any character in it unescaped, and the text may have been cut inside it. So this
/// is empty where it cannot tell the host from a part of that.
fn host(url: &str) -> &str {
    let authority = authority_in(url);
    let after_colon = authority.rsplit(']').next().and_then(|rest| rest.split_once(':')).map(|(_, rest)| rest);
    let is_port = after_colon.is_some_and(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
    match url.rfind('@') {
        Some(at) if at < authority.len() => &authority[at + 1..],
        None if is_port || after_colon.is_none() => authority,
        Some(_) if after_colon.is_none() || authority.starts_with('[') => {
            authority.rsplit('@').next().unwrap_or_default()
        }
        Some(at) if !is_port && !authority.contains('@') => authority_in(&url[at + 1..]),
        _ => "",
    }
}

fn authority_in(url: &str) -> &str {
    url.split(['/', '\\', '?', '#', ';']).next().unwrap_or_default()
}
