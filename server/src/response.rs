//! The bytes of an answer.

use std::cell::RefCell;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::socket::Buffers;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status(&'static str);

impl Status {
    pub const OK: Self = Self("200 OK");
    pub const MOVED: Self = Self("301 Moved Permanently");
    pub const NOT_MODIFIED: Self = Self("304 Not Modified");
    pub const BAD_REQUEST: Self = Self("400 Bad Request");
    pub const FORBIDDEN: Self = Self("403 Forbidden");
    pub const NOT_FOUND: Self = Self("404 Not Found");
    pub const METHOD_NOT_ALLOWED: Self = Self("405 Method Not Allowed");
    pub const TIMEOUT: Self = Self("408 Request Timeout");
    pub const PRECONDITION_FAILED: Self = Self("412 Precondition Failed");
    pub const CONTENT_TOO_LARGE: Self = Self("413 Content Too Large");
    pub const TARGET_TOO_LONG: Self = Self("414 URI Too Long");
    pub const HEAD_TOO_LARGE: Self = Self("431 Request Header Fields Too Large");
    pub const UNAVAILABLE: Self = Self("503 Service Unavailable");
}

/// What the request, and the server's state, decide of any answer.
#[derive(Clone, Copy, Default)]
pub struct Framing {
    pub head_only: bool,
    pub last: bool,
}

impl Framing {
    /// `headers` are whole lines, `Content-Length` among them if the status has a body.
    pub fn head(self, status: Status, headers: &str, buffers: &mut Buffers) {
        for part in ["HTTP/1.1 ", status.0, "\r\nDate: "] {
            buffers.send(part.as_bytes());
        }
        send_date(buffers);
        let connection = if self.last { "close" } else { "keep-alive" };
        for part in ["\r\nConnection: ", connection, "\r\n", headers, "\r\n"] {
            buffers.send(part.as_bytes());
        }
    }

    /// An answer whose body only repeats its status.
    pub fn plain(self, status: Status, more_headers: &str, buffers: &mut Buffers) {
        let implied = match status {
            Status::METHOD_NOT_ALLOWED => "Allow: GET, HEAD\r\n",
            Status::UNAVAILABLE => "Retry-After: 1\r\n",
            _ => "",
        };
        let length = status.0.len() + 1;
        let headers = format!(
            "{implied}{more_headers}Content-Type: text/plain\r\nContent-Length: {length}\r\n"
        );
        self.head(status, &headers, buffers);
        if !self.head_only {
            buffers.send(status.0.as_bytes());
            buffers.send(b"\n");
        }
    }
}

/// For a connection that there is no room for. Its method is unknown, so there is no body.
pub const NO_ROOM: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n";

fn send_date(buffers: &mut Buffers) {
    thread_local!(static LATEST: RefCell<(u64, String)> = const { RefCell::new((u64::MAX, String::new())) });
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    LATEST.with_borrow_mut(|(second, text)| {
        if *second != now.as_secs() {
            (*second, *text) = (now.as_secs(), httpdate::fmt_http_date(UNIX_EPOCH + now));
        }
        buffers.send(text.as_bytes());
    });
}

pub fn content_headers(path: &str, length: u64) -> String {
    let kind = media_type(path);
    format!("Content-Type: {kind}\r\nContent-Length: {length}\r\n")
}

fn media_type(path: &str) -> &'static str {
    let extension = Path::new(path).extension().unwrap_or_default();
    match extension.to_ascii_lowercase().to_str().unwrap_or_default() {
        "html" | "htm" => "text/html",
        "txt" | "md" | "toml" | "tex" => "text/plain; charset=utf-8",
        "css" => "text/css",
        "csv" => "text/csv",
        "js" | "mjs" => "text/javascript",
        "json" => "application/json",
        "pdf" => "application/pdf",
        "wasm" => "application/wasm",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => "application/octet-stream",
    }
}
