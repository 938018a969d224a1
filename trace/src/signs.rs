//! Traits of single rows that mean something only beside those of other rows.

use std::ops::BitOr;

use crate::separators::CURRENCIES;
use crate::{Message, Reading, Remedy, TimeUnit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signs(u32);

impl Signs {
    pub(crate) const NONE: Self = Self(0);
    /// A JSON member was found only by a name in another case.
    pub(crate) const OTHER_CASE: Self = Self(1);
    /// An object has a mapped name both exactly and in another case.
    pub(crate) const BOTH_CASES: Self = Self(1 << 1);
    /// A time names no offset, and no zone was given.
    pub(crate) const NO_OFFSET: Self = Self(1 << 2);
    /// A time has an offset other than UTC's.
    pub(crate) const OFFSET: Self = Self(1 << 3);
    /// A number reads only with this decimal mark.
    pub(crate) const POINT: Self = Self(1 << 4);
    pub(crate) const COMMA: Self = Self(1 << 5);
    /// A number reads with either, as two different ones.
    pub(crate) const EITHER_MARK: Self = Self(1 << 6);
    /// The operator itself read a time.
    pub(crate) const TIME: Self = Self(1 << 7);
    /// A time has no date, or counts too few seconds to be of 1980 or later; or neither is so.
    pub(crate) const NEAR_EPOCH: Self = Self(1 << 8);
    pub(crate) const DATED: Self = Self(1 << 9);
    const FIRST_CURRENCY: u32 = 10;

    pub(crate) fn currency(at: usize) -> Self {
        Self(1 << (Self::FIRST_CURRENCY + at as u32))
    }

    pub(crate) fn offsets(self) -> Self {
        Self(self.0 & (Self::NO_OFFSET | Self::OFFSET).0)
    }

    #[inline]
    pub(crate) fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    /// Why one trace cannot have all of these.
    pub(crate) fn contradiction(self, reading: &Reading) -> Option<Message> {
        let has_currency = |at: &usize| self.has(Self::currency(*at)) && !reading.as_written;
        let mut currencies = (0..CURRENCIES.len()).filter(has_currency);
        let name = |at: usize| CURRENCIES[at][CURRENCIES[at].len() - 1];
        let otherwise = || "; to take them as they are, give " + Remedy::flag("as_written");
        Some(
            if self.has(Self::OTHER_CASE | Self::BOTH_CASES) && !reading.as_written {
                Message::from(
                    "some rows have a mapped name in two cases, and others only in the other one, which may mean something else: leave those rows out",
                ) + otherwise()
            } else if self.has(Self::NEAR_EPOCH | Self::DATED) && reading.time_unit.is_none() {
                "some times are dates, and others would lie near 1970: mend those that are in another unit or lack their date; if numbers do count seconds, give "
                    + Remedy::TimeUnit(Some(TimeUnit::Seconds))
            } else if self.has(Self::NO_OFFSET | Self::OFFSET) && !reading.literal {
                "some times have an offset from UTC and others have none: give "
                    + Remedy::setting("time_zone", "ZONE")
                    + " for those without, or "
                    + Remedy::setting("time_zone", "UTC")
            } else {
                let [one, other] = [currencies.next()?, currencies.next()?].map(name);
                Message::from(format!("amounts are in both {one} and {other}")) + otherwise()
            },
        )
    }
}

impl BitOr for Signs {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
