//! Text keys that cost no allocation to read or copy.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrayvec::ArrayString;
use inorder_stm::BorrowedKey;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;
use unicode_normalization::UnicodeNormalization;

/// Room for a UUID, an IPv6 address or an Ethereum account.
const INLINE_BYTES: usize = 44;

/// The text of a key cell, in Unicode's composed form (NFC).
#[derive(Clone)]
pub struct Key(Storage);

#[derive(Clone)]
enum Storage {
    Inline(ArrayString<INLINE_BYTES>),
    Shared(Arc<str>),
}

impl Key {
    /// The key's text.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Storage::Inline(text) => text,
            Storage::Shared(text) => text,
        }
    }

    #[inline]
    pub(crate) fn verbatim(text: &str) -> Self {
        Self(ArrayString::from(text).map_or_else(|_| Storage::Shared(text.into()), Storage::Inline))
    }

    /// The key that a cell means. Every kind of blank is a space, and hex digits are in lower case.
    pub(crate) fn of_cell(text: &str, fold: bool) -> Self {
        if is_plain(text) && (fold || is_hex(text)) {
            return folded(text);
        }
        let spaced = text.chars().filter_map(|letter| match letter {
            '\0' | '\u{200b}' | '\u{2060}' | '\u{feff}' => None,
            blank if blank.is_whitespace() => Some(' '),
            other => Some(other),
        });
        match String::from_iter(spaced).trim() {
            text if fold || is_hex(text) => folded(text),
            text => text.into(),
        }
    }
}

/// Whether it is all printable ASCII.
#[inline]
pub(crate) fn is_plain(text: &str) -> bool {
    let mut top_bits = 0;
    words(text.as_bytes(), |word| {
        top_bits |= word | word.wrapping_sub(u64::from_le_bytes([b' '; 8]))
    });
    top_bits & u64::from_le_bytes([0x80; 8]) == 0
}

/// Covers the bytes with words of eight, some of them twice. Keys are too short for anything slower.
#[inline(always)]
pub(crate) fn words(text: &[u8], mut take: impl FnMut(u64)) {
    if let Some(last) = text.last_chunk() {
        for word in text[..text.len() - 1].as_chunks().0 {
            take(u64::from_le_bytes(*word));
        }
        take(u64::from_le_bytes(*last));
    } else if let Some((first, last)) = text.first_chunk().zip(text.last_chunk()) {
        take(u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last)));
    } else if let Some((&first, &last)) = text.first().zip(text.last()) {
        let middle = text[text.len() / 2];
        let bytes = [first, middle, last, last, last, last, last, last];
        take(u64::from_le_bytes(bytes));
    }
}

#[inline]
pub(crate) fn is_hex(text: &str) -> bool {
    let is_digit = |all, byte: &u8| all & byte.is_ascii_hexdigit();
    matches!(text.as_bytes(), [b'0', b'x' | b'X', digits @ ..] if digits.iter().fold(true, is_digit))
}

/// In lower case, and in letters of the usual width.
pub(crate) fn folded(text: &str) -> Key {
    match ArrayString::from(text) {
        Ok(mut inline) if text.is_ascii() => {
            inline.make_ascii_lowercase();
            Key(Storage::Inline(inline))
        }
        _ => String::from_iter(text.nfkc())
            .to_lowercase()
            .as_str()
            .into(),
    }
}

/// A table can keep a key in under half the room, and look it up without a copy.
impl BorrowedKey<SmolStr> for Key {
    #[inline]
    fn is(&self, key: &SmolStr) -> bool {
        self.as_str() == key
    }

    #[inline]
    fn to_key(&self) -> Cow<'_, SmolStr> {
        Cow::Owned(self.as_str().into())
    }
}

impl From<&str> for Key {
    #[inline]
    fn from(text: &str) -> Self {
        if text.is_ascii() {
            Self::verbatim(text)
        } else {
            Self::verbatim(&text.nfc().collect::<String>())
        }
    }
}

impl Default for Key {
    fn default() -> Self {
        Self::verbatim("")
    }
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::verbatim(&text))
    }
}
