//! Which accesses to a key conflict.

use inorder_stm::Location;
use inorder_stm::audit::Touch;

/// Reads don't conflict with reads, nor adds with adds. Every other pair does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Add,
    Write,
}

impl Mode {
    pub(super) fn of(touch: &Touch) -> Self {
        match (touch.read, touch.added, touch.put) {
            (_, false, false) => Self::Read,
            (false, true, false) => Self::Add,
            _ => Self::Write,
        }
    }

    pub(super) fn rivals(self) -> &'static [Self] {
        match self {
            Self::Read => &[Self::Add, Self::Write],
            Self::Add => &[Self::Read, Self::Write],
            Self::Write => &[Self::Read, Self::Add, Self::Write],
        }
    }
}

pub(super) type ByKey<T> = foldhash::HashMap<Location, T>;
