//! Where a download stands, and whether a response carries on from exactly there. The rules are those of RFC 9110.

use bytes::{Buf, Bytes};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
    header::{
        ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, DATE, ETAG, IF_RANGE,
        LAST_MODIFIED, RANGE, TRANSFER_ENCODING,
    },
};

use super::message::text;

/// Why a download cannot go on.
pub(super) type Refusal = &'static str;

const CHANGED: Refusal = "the resource has changed";
const WRONG_RANGE: Refusal = "the server has sent another range than was asked for";

/// The headers that the caller has been given, and that say how to read the body.
const HEAD: [HeaderName; 5] = [CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, LAST_MODIFIED];

/// How a later response is known to be of the same resource.
#[derive(Clone)]
enum Likeness {
    /// The header that tells this version of the resource from all others, and its value.
    Validator(HeaderName, HeaderValue),
    /// The values of [`HEAD`]. They are enough only while the caller has had no byte.
    Head(Box<[Option<HeaderValue>; 5]>),
}

#[derive(Clone)]
pub(super) struct Download {
    likeness: Likeness,
    /// How many bytes of the response that is being read the caller has had already.
    overlap: u64,
    /// The offset of the next byte.
    position: u64,
    /// The offset after the last byte that the caller is to get.
    end: Option<u64>,
    /// The same for the response that is being read, which may stop short of that.
    end_of_response: Option<u64>,
    /// The size of the whole resource.
    size: Option<u64>,
    /// A client that decompresses removes `Content-Length` with `Content-Encoding`, so only with a length are the
    /// bytes known to be the server's own.
    is_known_unencoded: bool,
}

impl Download {
    /// `None` for a response that cannot be asked for again.
    pub(super) fn of(method: &Method, status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        if method != Method::GET {
            return None;
        }
        let likeness = match strong_validator(headers).filter(|_| !is_encoded(headers)) {
            Some((name, value)) => Likeness::Validator(name, value),
            None if status == StatusCode::OK => Likeness::Head(Box::new(head_of(headers))),
            None => return None,
        };
        let (position, end, size) = match status {
            StatusCode::OK => {
                let size = length(headers);
                (0, size, size)
            }
            StatusCode::PARTIAL_CONTENT => {
                length(headers)?;
                content_range(headers).map(|range| (range.start, Some(range.end), range.size))?
            }
            _ => return None,
        };
        Some(Self {
            likeness,
            overlap: 0,
            position,
            end,
            end_of_response: end,
            size,
            is_known_unencoded: end.is_some(),
        })
    }

    pub(super) fn has_begun(&self) -> bool {
        self.position > 0
    }

    pub(super) fn can_go_on(&self) -> bool {
        !self.has_begun() || matches!(self.likeness, Likeness::Validator(..))
    }

    /// Takes from `data` the bytes that the caller has had already.
    pub(super) fn skip_overlap(&mut self, data: &mut Bytes) {
        let skipped = usize::try_from(self.overlap).unwrap_or(usize::MAX).min(data.len());
        data.advance(skipped);
        self.overlap -= skipped as u64;
    }

    pub(super) fn bytes_left(&self) -> Option<u64> {
        self.end.map(|end| end - self.position)
    }

    /// Whether the response that is being read has given all that it announced.
    pub(super) fn is_response_complete(&self) -> bool {
        self.end_of_response == Some(self.position)
    }

    /// Counts bytes that are about to go to the caller.
    pub(super) fn advance(&mut self, bytes: usize) -> Result<(), Refusal> {
        let position = self.position.checked_add(bytes as u64);
        let position = position.filter(|position| self.end_of_response.is_none_or(|end| *position <= end));
        self.position = position.ok_or("the server has sent more bytes than it announced")?;
        Ok(())
    }

    /// Makes a request ask for the rest.
    pub(super) fn ask_for_rest(&self, request: &mut HeaderMap) {
        let Likeness::Validator(_, validator) = &self.likeness else { return };
        let last = self.end.filter(|_| self.end != self.size).map(|end| (end - 1).to_string()).unwrap_or_default();
        if let Ok(range) = HeaderValue::try_from(format!("bytes={}-{last}", self.position)) {
            request.insert(RANGE, range);
        }
        request.insert(IF_RANGE, validator.clone());
        request.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
    }

    /// The download as it goes on with this answer to that request.
    pub(super) fn continued_by(&self, status: StatusCode, headers: &HeaderMap) -> Result<Self, Refusal> {
        if !matches!(status.as_u16(), 200 | 206) {
            return Err("the server has refused the request for the rest");
        }
        let (name, value) = match &self.likeness {
            Likeness::Validator(name, value) => (name, value),
            Likeness::Head(head) if status == StatusCode::OK && **head == head_of(headers) => return Ok(self.clone()),
            Likeness::Head(_) => return Err(CHANGED),
        };
        // A 206 must repeat the `ETag`, but need not repeat the date.
        let may_be_missing = status == StatusCode::PARTIAL_CONTENT && name == LAST_MODIFIED;
        if headers.get(name).map_or(!may_be_missing, |now| now != value) {
            return Err(CHANGED);
        }
        let range = if status == StatusCode::PARTIAL_CONTENT {
            content_range(headers).ok_or(WRONG_RANGE)?
        } else {
            let size = length(headers).filter(|_| self.position == 0).ok_or("the server ignores `Range`")?;
            ContentRange { start: 0, end: size, size: Some(size) }
        };
        self.with_range(&range, headers)
    }

    fn with_range(&self, range: &ContentRange, headers: &HeaderMap) -> Result<Self, Refusal> {
        if is_encoded(headers) || (length(headers).is_none() && !self.is_known_unencoded) {
            return Err("the rest may have a content coding");
        }
        if self.size.zip(range.size).is_some_and(|(before, now)| before != now) {
            return Err(CHANGED);
        }
        let size = self.size.or(range.size);
        let end = self.end.or(size).ok_or("the server does not say how long the resource is")?;
        let has_its_length = length(headers).is_none_or(|length| length == range.end - range.start);
        let goes_on = range.start == self.position || (range.start..range.end).contains(&self.position);
        if !goes_on || range.end > end || !has_its_length {
            return Err(WRONG_RANGE);
        }
        Ok(Self {
            overlap: self.position - range.start,
            end: Some(end),
            end_of_response: Some(range.end),
            size,
            ..self.clone()
        })
    }
}

/// Its `end` is the offset after the last byte.
struct ContentRange {
    start: u64,
    end: u64,
    size: Option<u64>,
}

fn content_range(headers: &HeaderMap) -> Option<ContentRange> {
    let (unit, range) = text(headers, CONTENT_RANGE)?.split_once(' ')?;
    let (offsets, size) = range.split_once('/')?;
    let (first, last) = offsets.split_once('-')?;
    let (start, end) = (number(first)?, number(last)?.checked_add(1)?);
    let size = if size == "*" { None } else { Some(number(size)?) };
    let is_valid = unit.eq_ignore_ascii_case("bytes") && start < end && size.is_none_or(|size| end <= size);
    is_valid.then_some(ContentRange { start, end, size })
}

fn head_of(headers: &HeaderMap) -> [Option<HeaderValue>; 5] {
    HEAD.map(|name| headers.get(name).cloned())
}

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

fn length(headers: &HeaderMap) -> Option<u64> {
    number(text(headers, CONTENT_LENGTH).filter(|_| !headers.contains_key(TRANSFER_ENCODING))?)
}

fn is_encoded(headers: &HeaderMap) -> bool {
    headers.get_all(CONTENT_ENCODING).iter().any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// A date is strong only if it is earlier than the response's own, since a file can change twice within one second.
fn strong_validator(headers: &HeaderMap) -> Option<(HeaderName, HeaderValue)> {
    if let Some(tag) = headers.get(ETAG) {
        return matches!(tag.as_bytes(), [b'"', .., b'"']).then(|| (ETAG, tag.clone()));
    }
    let date = |name| httpdate::parse_http_date(text(headers, name)?).ok();
    let modified = headers.get(LAST_MODIFIED)?;
    (date(LAST_MODIFIED)? < date(DATE)?).then(|| (LAST_MODIFIED, modified.clone()))
}
