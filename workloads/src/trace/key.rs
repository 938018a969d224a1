//! Text keys that cost no allocation to read or copy.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrayvec::ArrayString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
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
    fn verbatim(text: &str) -> Self {
        Self(ArrayString::from(text).map_or_else(|_| Storage::Shared(text.into()), Storage::Inline))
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
