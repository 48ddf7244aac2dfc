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
    let after_path = word.find('/').and_then(|path| Some(path + word[path..].find(['?', '#'])?));
    before_parameters(&word[..after_path.unwrap_or(word.len())], &['?', '&'])
}

/// `text` up to the first `name=` that follows one of the `marks`.
fn before_parameters<'a>(text: &'a str, marks: &[char]) -> &'a str {
    let is_parameter = |rest: &str| {
        let after_name = rest.trim_start_matches(|next: char| next.is_alphanumeric() || "_-.".contains(next));
        after_name.len() < rest.len() && after_name.starts_with('=') && !after_name.starts_with("==")
    };
    text.match_indices(marks).find(|(at, _)| is_parameter(&text[at + 1..])).map_or(text, |(at, _)| &text[..at])
}

/// `url` has no scheme. A password may have any character in it unescaped, and the text may have been cut inside it. So this
/// is empty where it cannot tell the host from a part of that.
fn host(url: &str) -> &str {
    let url = before_parameters(url, &['?', '#', ';']);
    let authority = authority_in(url);
    let host = match url.rfind('@') {
        Some(at) if at < authority.len() => &authority[at + 1..],
        Some(_) if !authority.contains(':') || authority.starts_with('[') => {
            authority.rsplit('@').next().unwrap_or_default()
        }
        Some(at) if !is_host(authority) && !authority.contains('@') => authority_in(&url[at + 1..]),
        Some(_) => "",
        None => authority,
    };
    let host = host.split([';', '\\']).next().unwrap_or_default();
    if is_host(host) { host } else { "" }
}

fn authority_in(url: &str) -> &str {
    url.split(['/', '?', '#']).next().unwrap_or_default()
}

/// Whether all after the name is a port.
fn is_host(text: &str) -> bool {
    let after_address = text.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(text, |(_, rest)| rest);
    after_address.split_once(':').is_none_or(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
}
