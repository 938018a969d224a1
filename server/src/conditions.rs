//! Conditional requests (RFC 9110, section 13).

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use httparse::Header;

use super::file::Piece;
use super::response::Status;

/// What tells one state of a file from another. An answer that is computed has neither.
#[derive(Default)]
pub struct Validators {
    /// The entity tag, with its quotes.
    tag: Option<String>,
    /// In whole seconds, as a date in a header is.
    modified: Option<SystemTime>,
}

impl Validators {
    pub fn of(file: &Piece) -> Self {
        let age = (file.modified).and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            tag: age.map(|age| format!("\"{:x}-{:x}\"", age.as_nanos(), file.length)),
            modified: age.map(|age| UNIX_EPOCH + Duration::from_secs(age.as_secs())),
        }
    }

    /// Their header lines. A file from the future counts as changed now, which no later `Date`
    /// can precede.
    pub fn headers(&self) -> String {
        let Some((tag, modified)) = self.tag.as_ref().zip(self.modified) else {
            return String::new();
        };
        let modified = httpdate::fmt_http_date(modified.min(SystemTime::now().max(UNIX_EPOCH)));
        format!("Last-Modified: {modified}\r\nETag: {tag}\r\n")
    }
}

/// A request's preconditions. Lists are kept as they were written.
pub struct Conditions {
    if_match: Option<String>,
    if_none_match: Option<String>,
    if_modified_since: Option<SystemTime>,
    if_unmodified_since: Option<SystemTime>,
}

impl Conditions {
    /// `None` for the usual request, which has none.
    pub fn of(headers: &[Header<'_>]) -> Option<Box<Self>> {
        let is_condition = |header: &Header<'_>| {
            (header.name.get(..3)).is_some_and(|start| start.eq_ignore_ascii_case("if-"))
        };
        if !headers.iter().any(is_condition) {
            return None;
        }
        let list = |name: &str| {
            let named = (headers.iter()).filter(|header| header.name.eq_ignore_ascii_case(name));
            let lines = Vec::from_iter(named.map(|header| String::from_utf8_lossy(header.value)));
            (!lines.is_empty()).then(|| lines.join(","))
        };
        // Anything but one valid date is ignored.
        let date = |name| httpdate::parse_http_date(&list(name)?).ok();
        Some(Box::new(Self {
            if_match: list("if-match"),
            if_none_match: list("if-none-match"),
            if_modified_since: date("if-modified-since"),
            if_unmodified_since: date("if-unmodified-since"),
        }))
    }

    /// The status that takes the place of 200, if any. A condition on tags overrides that on dates.
    pub fn unmet(&self, current: &Validators) -> Option<Status> {
        // Our tags hold no comma, so splitting at one inside another's tag can only fail to match.
        let lists = |tags: &str, weakly: bool| {
            let is_current = |tag: &str| {
                let tag = tag.trim();
                Some(tag.strip_prefix("W/").filter(|_| weakly).unwrap_or(tag))
                    == current.tag.as_deref()
            };
            tags.trim() == "*" || tags.split(',').any(is_current)
        };
        let changed_since = |date: Option<SystemTime>| Some(current.modified? > date?);
        let is_another = match &self.if_match {
            Some(tags) => !lists(tags, false),
            None => changed_since(self.if_unmodified_since) == Some(true),
        };
        let is_known = match &self.if_none_match {
            Some(tags) => lists(tags, true),
            None => changed_since(self.if_modified_since) == Some(false),
        };
        (is_another.then_some(Status::PRECONDITION_FAILED))
            .or(is_known.then_some(Status::NOT_MODIFIED))
    }
}
