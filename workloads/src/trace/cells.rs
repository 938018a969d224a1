//! The quoting rules of delimited text.
//!
//! The serial cutter and the parallel splitter must agree on every quote, so both use these.

use std::borrow::Cow;

use memchr::memchr;

/// The position of the quote that closes a cell whose content starts `text`.
pub(super) fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let quote = from + memchr(b'"', &text[from..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

pub(super) fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

/// The cells of one record, unquoted and trimmed.
pub(super) struct Cells<'a> {
    rest: Option<&'a [u8]>,
    delimiter: u8,
}

impl<'a> Cells<'a> {
    pub(super) fn new(record: &'a [u8], delimiter: u8) -> Self {
        Self {
            rest: Some(record),
            delimiter,
        }
    }

    /// Takes the text up to the first delimiter at or after `from`.
    #[inline]
    fn take(&mut self, text: &'a [u8], from: usize) -> &'a [u8] {
        // Cells are short, and a plain loop beats setting up a vector search.
        let length = text[from..].iter().position(|&byte| byte == self.delimiter);
        self.rest = length.map(|length| &text[from + length + 1..]);
        text[..length.map_or(text.len(), |length| from + length)].trim_ascii()
    }

    fn take_quoted(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(length) = closing_quote(&text[1..]) else {
            return self.take(text, 0).into();
        };
        let cell = self.take(text, length + 2);
        if cell.len() > length + 2 {
            // Text goes on after the quotes, so they were part of it.
            return cell.into();
        }
        let content = text[1..=length].trim_ascii();
        if !content.contains(&b'"') {
            return content.into();
        }
        let mut second_of_pair = true;
        let unescaped = content.iter().copied().filter(|&byte| {
            second_of_pair ^= byte == b'"';
            byte != b'"' || second_of_pair
        });
        unescaped.collect::<Vec<_>>().into()
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let text = skip_spaces(self.rest?);
        Some(match text.first() {
            Some(b'"') => self.take_quoted(text),
            _ => self.take(text, 0).into(),
        })
    }
}
