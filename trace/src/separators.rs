//! Numbers as people write them: with currency signs, separators and either decimal mark.

/// Longer spellings come before those that they start with.
#[rustfmt::skip]
pub(crate) const CURRENCIES: [&[&str]; 10] = [
    &["US$", "$", "USD"], &["€", "EUR"], &["£", "GBP"], &["¥", "￥", "JPY"], &["₹", "INR"],
    &["₩"], &["₽"], &["R$"], &["CHF"], &["zł"],
];

/// A number without its sign and currency.
pub(crate) struct Written<'a> {
    negative: bool,
    digits: &'a str,
    /// Its place in [`CURRENCIES`].
    pub(crate) currency: Option<usize>,
    /// Whoever puts these signs first writes a decimal point.
    implies_point: bool,
}

impl<'a> Written<'a> {
    pub(crate) fn parse(text: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim();
        let unsigned = |text: &'a str| match text.strip_prefix(['-', '−']) {
            Some(rest) => (1, rest.trim_start()),
            None => (0, text.strip_prefix('+').unwrap_or(text)),
        };
        // Accounts put a loss in brackets.
        let (minus, text) = match text.strip_prefix('(').and_then(|t| t.strip_suffix(')')) {
            Some(inside) => (1, inside.trim()),
            None => unsigned(text),
        };
        let signs = || {
            let spelled = |(at, signs): (usize, &&'static [&'static str])| {
                signs.iter().map(move |sign| (at, *sign))
            };
            CURRENCIES.iter().enumerate().flat_map(spelled)
        };
        let before = signs().find_map(|(at, sign)| Some((at, text.strip_prefix(sign)?)));
        let after = || signs().find_map(|(at, sign)| Some((at, text.strip_suffix(sign)?)));
        let (currency, (more_minus, digits)) = match before.or_else(after) {
            Some((at, rest)) => (Some(at), unsigned(rest.trim())),
            None => (None, (0, text)),
        };
        let is_number =
            digits.starts_with(|first: char| first.is_ascii_digit() || ".,".contains(first));
        (is_number && minus + more_minus < 2).then_some(Self {
            negative: minus + more_minus == 1,
            digits,
            currency,
            implies_point: text.starts_with(['$', '£', '¥', '₹']),
        })
    }

    /// Whether its currency suggests that a point before three digits separates thousands.
    pub(crate) fn may_group_by_points(&self) -> bool {
        self.currency.is_some() && !self.implies_point
    }

    /// Its plain spellings if the decimal mark is a point, and if it is a comma. Unless the mark
    /// is stated, the currency may rule one out.
    pub(crate) fn readings(&self, is_stated: bool) -> [Option<String>; 2] {
        let [point, comma] = ['.', ','].map(|mark| self.plain(mark));
        let comma = comma.filter(|comma| {
            is_stated || !self.implies_point || point.as_ref().is_none_or(|point| point == comma)
        });
        [point, comma]
    }

    fn plain(&self, mark: char) -> Option<String> {
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let (digits, exponent) = match self.digits.find(['e', 'E']) {
            Some(at) => self.digits.split_at(at),
            None => (self.digits, ""),
        };
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let separator = whole.chars().find(|letter| !letter.is_ascii_digit());
        let groups = Vec::from_iter(whole.split(separator.unwrap_or(mark)));
        let is_grouped = match (&groups[..], separator) {
            ([first, middle @ .., last], Some(separator)) => {
                // India groups by two above the thousands.
                let are_all = |size| middle.iter().all(|group| group.len() == size);
                (".,'’".contains(separator) || separator.is_whitespace())
                    && (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && (are_all(3) || (are_all(2) && separator == ','))
                    && last.len() == 3
            }
            _ => true,
        };
        let whole = groups.concat();
        let sign = if self.negative { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        (is_grouped && is_digits(&whole) && is_digits(fraction))
            .then(|| format!("{sign}{whole}{point}{fraction}{exponent}"))
    }
}

/// With version 1 of the rules a decimal comma was made a point, and nothing else was read.
pub(crate) fn with_comma_as_point(text: &[u8]) -> Option<Vec<u8>> {
    let pointed = |&byte: &u8| if byte == b',' { b'.' } else { byte };
    (text.iter().all(|byte| b"0123456789+-,eE".contains(byte)))
        .then(|| text.iter().map(pointed).collect())
}
