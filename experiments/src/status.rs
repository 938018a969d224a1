use std::fmt;

/// How a run ended. Results hold it by [name](Self::name), in the field `status`.
///
/// ```
/// use inorder::{Outcome, Status};
///
/// let outcome = Outcome::failed(Status::Wrong.name(), "the sum is off by one");
/// assert!(matches!(outcome.status(), Status::Wrong));
/// assert_eq!(Status::named("starved"), Status::Other("starved"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status<'a> {
    /// It went well. Only such runs enter means and speed-ups.
    Ok,
    /// It cannot be made with these settings, which is no failure.
    Unsupported,
    /// It promised one result and gave another.
    Wrong,
    /// It stopped with an error.
    Error,
    /// It gave no result in time.
    Timeout,
    /// It panicked, or its process died.
    Crashed,
    /// A failure that a trial named itself.
    Other(&'a str),
}

impl<'a> Status<'a> {
    pub(crate) const KNOWN: [Status<'static>; 6] = [
        Status::Ok,
        Status::Unsupported,
        Status::Wrong,
        Status::Error,
        Status::Timeout,
        Status::Crashed,
    ];

    /// The status that results write as `name`.
    pub fn named(name: &'a str) -> Self {
        let known = Self::KNOWN.into_iter().find(|known| known.name() == name);
        known.unwrap_or(Self::Other(name))
    }

    /// As results write it.
    pub const fn name(self) -> &'a str {
        match self {
            Self::Ok => "ok",
            Self::Unsupported => "unsupported",
            Self::Wrong => "wrong",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Crashed => "crashed",
            Self::Other(name) => name,
        }
    }

    /// Whether it makes the command exit with status 1.
    pub const fn is_failure(self) -> bool {
        !matches!(self, Self::Ok | Self::Unsupported)
    }
}

impl fmt::Display for Status<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
