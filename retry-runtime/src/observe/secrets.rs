//! Taking out of an error's text what a log must not have.

use alloc::string::String;

pub(super) fn first_word(text: &str) -> &str {
    text.split(|next: char| !next.is_alphanumeric() && next != '_').find(|word| !word.is_empty()).unwrap_or_default()
}

/// The text, in which each URL has only its scheme, host and port. A webhook's secret is often its path. A URL ends at whitespace.
pub(super) fn without_url_secrets(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let Some(start) = word.find("://").map(|scheme_ends| scheme_ends + "://".len()) else {
            safe += word;
            continue;
        };
        // The sentence's own punctuation stays.
        let url = word[start..].trim_end().trim_end_matches([')', '"', '\'', '`', '>', ',', ':', ';', '.']);
        safe.extend([&word[..start], host(url), &word[start + url.len()..]]);
    }
    safe
}

/// `url` has no scheme. A password may have any character in it unescaped, and the text may have been cut inside it.
fn host(url: &str) -> &str {
    let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
    let after_host = authority.rsplit(']').next().and_then(|rest| rest.split_once(':'));
    let has_only_port = after_host.is_none_or(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    let from_host = match (authority.rfind('@'), has_only_port) {
        (Some(at), _) => &url[at + 1..],
        (None, true) => url,
        (None, false) => url.rsplit_once('@').map_or("", |(_, rest)| rest),
    };
    from_host.split(['/', '?', '#']).next().unwrap_or_default()
}
