//! Decimal numbers as strings of digits, which neither round nor overflow.

/// ±digits × 10^exponent, with no zero at either end of the digits.
#[derive(Clone, Debug)]
pub(super) struct Digits {
    pub(super) negative: bool,
    digits: String,
    exponent: i64,
    /// How many digits were written, from the first that isn't 0 to the point or the last such.
    pub(super) written: usize,
}

impl Digits {
    /// The grammar is that of the standard library's floats, without their words.
    pub(super) fn parse(text: &str) -> Option<Self> {
        text.parse::<f64>().ok()?;
        let text = text.to_lowercase();
        let (mantissa, power) = text.split_once('e').unwrap_or((&text, "0"));
        let unsigned = mantissa.trim_start_matches(['+', '-']);
        if unsigned.contains('n') {
            return None;
        }
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let fraction = fraction.trim_end_matches('0');
        let all = format!("{whole}{fraction}");
        let all = all.trim_start_matches('0');
        let digits = all.trim_end_matches('0');
        let exponent = i64::from(power.parse::<i32>().ok()?) - fraction.len() as i64;
        let zeros = (all.len() - digits.len()) as i64;
        Some(Self {
            negative: mantissa.starts_with('-') && !digits.is_empty(),
            digits: digits.to_owned(),
            exponent: if digits.is_empty() {
                0
            } else {
                exponent + zeros
            },
            written: all.len(),
        })
    }

    pub(super) fn whole_digits(&self) -> i64 {
        (self.digits.len() as i64 + self.exponent).max(0)
    }

    pub(super) fn places(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// By long multiplication.
    pub(super) fn times(&self, factor: u64) -> Self {
        let mut product = Vec::new();
        let mut carried = 0;
        for digit in self.digits.bytes().rev() {
            carried += u64::from(digit - b'0') * factor;
            product.push(char::from(b'0' + (carried % 10) as u8));
            carried /= 10;
        }
        let product = String::from_iter(product.into_iter().rev());
        Self::parse(&format!("{carried}{product}e{}", self.exponent)).unwrap()
    }

    /// Its size in units of 10^-places, if that is whole and fits.
    pub(super) fn units(&self, places: u32) -> Option<u128> {
        let zeros = usize::try_from(self.exponent + i64::from(places)).ok()?;
        let zeros = "0".repeat(zeros.min(50));
        format!("0{}{zeros}", self.digits).parse().ok()
    }

    /// Written out, if that is short.
    pub(super) fn plain(&self) -> Option<String> {
        let places = (self.exponent.abs() < 100).then(|| self.places() as usize)?;
        let padded = self.digits.clone() + &"0".repeat(self.exponent.max(0) as usize);
        let mut text = format!("{padded:0>0$}", places + 1);
        if places > 0 {
            text.insert(text.len() - places, '.');
        }
        let sign = if self.negative { "-" } else { "" };
        Some(format!("{sign}{text}"))
    }
}
