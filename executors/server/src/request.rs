//! From bytes to a request that the service can answer, or the status that refuses it.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use httparse::Status::{Complete, Partial};

use super::response::Status;

const MOST_HEAD_BYTES: usize = 32 << 10;
const MOST_HEADERS: usize = 128;

pub struct Request<'a> {
    /// How many bytes of the input it took.
    pub length: usize,
    pub head_only: bool,
    pub keep_alive: bool,
    /// The client asked for a fresh read, with `Cache-Control: no-cache`.
    pub reload: bool,
    target: &'a str,
}

/// `None` until the head is complete.
pub fn parse(input: &[u8]) -> Result<Option<Request<'_>>, Status> {
    let input = &input[..input.len().min(MOST_HEAD_BYTES)];
    let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut head = httparse::Request::new(&mut []);
    let length = match head.parse_with_uninit_headers(input, &mut headers) {
        Ok(Complete(length)) => length,
        Ok(Partial) if input.len() < MOST_HEAD_BYTES => return Ok(None),
        Ok(Partial) if head.path.is_none() => return Err(Status::TARGET_TOO_LONG),
        Ok(Partial) | Err(httparse::Error::TooManyHeaders) => return Err(Status::HEAD_TOO_LARGE),
        Err(_) => return Err(Status::BAD_REQUEST),
    };
    let values = |name: &'static str| {
        let named = (head.headers.iter()).filter(|header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value)
    };
    let lists = |name, word: &str| {
        let mut words = values(name).flat_map(|value| value.split(|&byte| byte == b','));
        words.any(|given| given.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
    };
    let is_number = |value: &[u8]| !value.is_empty() && value.iter().all(u8::is_ascii_digit);
    let is_zero = |value: &[u8]| value.iter().all(|&digit| digit == b'0');
    let is_old = head.version == Some(0);
    if !matches!((values("host").count(), is_old), (1, _) | (0, true))
        || !values("content-length").all(is_number)
    {
        return Err(Status::BAD_REQUEST);
    } else if !matches!(head.method, Some("GET" | "HEAD")) {
        return Err(Status::METHOD_NOT_ALLOWED);
    } else if !values("content-length").all(is_zero) || values("transfer-encoding").count() > 0 {
        return Err(Status::CONTENT_TOO_LARGE);
    }
    Ok(Some(Request {
        length,
        head_only: head.method == Some("HEAD"),
        keep_alive: !lists("connection", "close") && (!is_old || lists("connection", "keep-alive")),
        reload: lists("cache-control", "no-cache"),
        target: head.path.unwrap_or_default(),
    }))
}

impl<'a> Request<'a> {
    /// The decoded path, which starts with a slash and has no `..` in it.
    pub fn path(&self) -> Result<Cow<'a, str>, Status> {
        let target = self.target.split('?').next().unwrap_or_default();
        let path = match target.split_at_checked("http://".len()) {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http://") => {
                rest.find('/').map_or("/", |start| &rest[start..])
            }
            _ => target,
        };
        let path = percent_encoding::percent_decode_str(path).decode_utf8();
        match path {
            Ok(path) if path.split(['/', '\\']).any(|name| name == "..") => Err(Status::FORBIDDEN),
            Ok(path) if path.starts_with('/') && !path.contains('\0') => Ok(path),
            _ => Err(Status::BAD_REQUEST),
        }
    }
}
