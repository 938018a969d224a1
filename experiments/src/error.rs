use std::fmt::Display;
use std::io;
use std::path::Path;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// A flag, file or folder that the user must change.
    #[error("{place}: {cause}")]
    Input { place: String, cause: String },
    /// The input was good, and the work went wrong.
    #[error("{0}")]
    Failed(String),
    /// Whoever read standard output has left, as `head` does.
    #[error("standard output was closed")]
    OutputClosed,
}

impl Error {
    pub fn input(place: impl Display, cause: impl Display) -> Self {
        Self::Input {
            place: place.to_string(),
            cause: cause.to_string(),
        }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Input { .. } => 2,
            Self::Failed(_) => 1,
            Self::OutputClosed => 0,
        }
    }
}

/// Names the file behind an error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::input(path.display(), cause))
    }
}

/// Writes to standard output, where `print!` would panic on a closed pipe.
pub(crate) fn print(text: impl AsRef<[u8]>) -> Result<()> {
    io::Write::write_all(&mut io::stdout(), text.as_ref()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::Failed(format!("standard output: {error}")),
    })
}

/// Says that `name` is no known `kind`, and suggests the nearest one or lists them all.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let known: indexmap::IndexSet<&str> = known.into_iter().collect();
    let likeness = |other: &str| {
        let stem = other.strip_suffix(".toml").unwrap_or(other);
        strsim::jaro_winkler(&name.to_lowercase(), &stem.to_lowercase())
    };
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(nearest) if likeness(nearest) > 0.75 => {
            format!("unknown {kind} `{name}`; did you mean `{nearest}`?")
        }
        Some(_) => format!(
            "unknown {kind} `{name}`; choose from {}",
            Vec::from_iter(known).join(", ")
        ),
        None => format!("unknown {kind} `{name}`"),
    }
}
