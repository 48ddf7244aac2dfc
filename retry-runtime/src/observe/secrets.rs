//! Taking out of an error's text what a log must not have.

use alloc::string::String;

const PUNCTUATION: [char; 9] = [')', '"', '\'', '`', '>', ',', ':', ';', '.'];

pub(super) fn first_word(text: &str) -> &str {
    text.split(|next: char| !next.is_alphanumeric() && next != '_').find(|word| !word.is_empty()).unwrap_or_default()
}

/// The text, in which each URL has only its scheme, host and port. A webhook's secret is often its path.
pub(super) fn without_url_secrets(text: &str) -> String {
    let (mut safe, text) = (String::with_capacity(text.len()), without_named_passwords(text));
    let mut rest = &*text;
    while !rest.is_empty() {
        let word;
        (word, rest) = rest.split_at(end_of_word(rest));
        // The sentence's own punctuation stays.
        let (word, after) = word.split_at(word.trim_end().trim_end_matches(PUNCTUATION).len());
        let (before, url) = word.split_at(after_scheme(word).unwrap_or(word.len()));
        let (user, password, before) = around_password(before);
        // What looks like a password may be a query with an `@` in it.
        let (before, url) = if without_query(password) == password { (before, url) } else { ("", "") };
        // It may also have the slash that shows the rest to be a path.
        let path = if password.contains('/') { before.split(['?', '#']).next().unwrap_or_default() } else { before };
        // Nothing that follows a query is kept.
        for (part, kept) in [(user, without_query(user)), (before, without_query(path)), (url, host(url))] {
            safe.push_str(kept);
            if kept != part {
                break;
            }
        }
        safe.push_str(after);
    }
    safe
}

/// JSON may escape the slashes.
fn after_scheme(word: &str) -> Option<usize> {
    ["://", r":\/\/"].into_iter().filter_map(|mark| Some(word.find(mark)? + mark.len())).min()
}

/// A word ends after whitespace, unless that is inside a URL's password.
fn end_of_word(text: &str) -> usize {
    let length = |text: &str| text.split_inclusive(char::is_whitespace).next().map_or(0, str::len);
    let word = &text[..length(text)];
    let is_in_password = after_scheme(word).is_some_and(|url| {
        let authority = authority_in(&word[url..]).split('"').next().unwrap_or_default();
        !word.contains('@') && !authority.starts_with('[') && !is_host(authority.trim_end_matches(is_no_letter))
    });
    let at = text.lines().next().filter(|_| is_in_password).and_then(|line| line.find('@')).unwrap_or(0);
    at + length(&text[at..])
}

fn is_no_letter(next: char) -> bool {
    !next.is_alphanumeric()
}

/// The three parts of `user:password@host`, which a connection string may have with no scheme. Oracle's has a `/` for the `:`.
fn around_password(word: &str) -> (&str, &str, &str) {
    let Some(at) = word.rfind('@') else { return ("", "", word) };
    // In JSON, the colons before the string that has the `@` are no part of it.
    let start = word[..at].rfind("\":\"").map_or(0, |key_ends| key_ends + 3);
    let login = &word[start..at];
    // A path begins with its slash, or has several.
    let slash = login.find('/').filter(|slash| *slash > 0 && login.rfind('/') == Some(*slash));
    let mark = login.find(':').into_iter().chain(slash).min().map(|mark| start + mark);
    mark.map_or(("", "", word), |mark| (&word[..mark], &word[mark..at], &word[at..]))
}

/// The text, less the value of each `password=` and `pwd=`, as the other form of a connection string has them.
fn without_named_passwords(mut text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    while let Some((name, value)) = text.split_once('=') {
        let lowercase = name.trim_end().to_ascii_lowercase();
        let before = ["password", "passwd", "pwd"].into_iter().find_map(|word| lowercase.strip_suffix(word));
        let is_in_list = |before: &str| before.trim_end().ends_with(';') || value.contains(';');
        safe.extend([name, "="]);
        text = before.map_or(value, |before| after_value(value.trim_start_matches([' ', '\\']), is_in_list(before)));
    }
    safe + text
}

/// In a list with semicolons, a value may have spaces without quotes. An error's cause follows a colon and a space.
fn after_value(text: &str, is_in_list: bool) -> &str {
    let mut letters = text.chars();
    let quote = match letters.next() {
        Some(quote @ ('\'' | '"')) => quote,
        Some('{') => '}',
        _ if is_in_list => return &text[text.find(';').or_else(|| text.find(": ")).unwrap_or(text.len())..],
        _ => return text.trim_start_matches(|next: char| !next.is_whitespace()),
    };
    // A quote inside is doubled, or follows a backslash.
    while let Some(letter) = letters.next() {
        if letter == '\\' || (letter == quote && letters.as_str().starts_with(quote)) {
            letters.next();
        } else if letter == quote {
            break;
        }
    }
    letters.as_str()
}

/// A query also follows a bare path, or goes on after a space.
fn without_query(word: &str) -> &str {
    let after_path = word.find('/').and_then(|path| Some(path + word[path..].find(['?', '#'])?));
    before_parameters(&word[..after_path.unwrap_or(word.len())], &['?', '&'])
}

/// `text` up to the first `name=` that follows one of the `marks`.
fn before_parameters<'a>(text: &'a str, marks: &[char]) -> &'a str {
    let is_parameter = |rest: &str| {
        let after_name = rest.trim_start_matches(|next: char| next.is_alphanumeric() || "_-.[]%$".contains(next));
        after_name.len() < rest.len() && after_name.starts_with('=') && !after_name.starts_with("==")
    };
    text.match_indices(marks).find(|(at, _)| is_parameter(&text[at + 1..])).map_or(text, |(at, _)| &text[..at])
}

/// `url` has no scheme. A password may have any character in it unescaped, and the text may have been cut inside it. So this
/// is empty where it cannot tell the host from a part of that.
fn host(url: &str) -> &str {
    let (url, parameters) = url.split_at(before_parameters(url, &['?', '#', ';']).len());
    if parameters.contains('@') && (url.contains('@') || !url.contains('/')) {
        return "";
    }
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
