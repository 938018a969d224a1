//! What makes two replays the same job, and the words for recovery's errors.

use std::fs::File;
use std::path::Path;

use inorder_executors::recovery::{self, Cause, Identity, RecoveryError};
use inorder_stm::params::Params;
use inorder_workloads::replay::{Options, ReplayError, ReplayOperator};

use crate::error::{At, Error, Result};

/// The operator, and the parameters that it runs with.
pub fn of_operator(operator: &ReplayOperator, params: &Params) -> Identity {
    let identity = Identity::new(operator.name(), operator.version());
    let defaults = Params::new(operator.params());
    defaults.iter().fold(identity, |identity, (name, default)| {
        identity.with_param(name, params.get(name).unwrap_or(default), default)
    })
}

/// With how the input is read, and a hash of it.
pub fn of_replay(operator: &ReplayOperator, options: &Options, input: &Path) -> Result<Identity> {
    let contents = if is_rereadable(input) {
        let (len, hash) = File::open(input).and_then(recovery::digest).at(input)?;
        format!("{len} bytes with hash {hash:#018x}")
    } else {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        format!("a stream opened at {now:?}")
    };
    let pairs = reading(options)
        .into_iter()
        .zip(reading(&Options::new(operator)));
    let identity = pairs.fold(
        of_operator(operator, &options.params),
        |identity, ((flag, value), (_, default))| identity.with_reading(flag, value, default),
    );
    Ok(identity.with_reading("the input", contents, ""))
}

/// Stored jobs hold these names and spellings, so they never change.
fn reading(options: &Options) -> [(&'static str, String); 9] {
    let mut map = Vec::from_iter(
        options
            .map
            .iter()
            .map(|(field, column)| format!("{field}={column}")),
    );
    map.sort();
    [
        ("--map", map.join(",")),
        ("--no-header", (!options.has_header).to_string()),
        (
            "--delimiter",
            String::from_iter(options.delimiter.map(char::from)),
        ),
        ("--no-quotes", (!options.quotes).to_string()),
        ("--decimal-comma", options.decimal_comma.to_string()),
        ("--time-unit", format!("{:?}", options.time_unit)),
        (
            "--time-format",
            options.time_format.clone().unwrap_or_default(),
        ),
        ("--skip-bad-rows", options.skip_bad_rows.to_string()),
        (
            "--reorder",
            String::from_iter(options.reorder.map(|span| format!("{span:?}"))),
        ),
    ]
}

/// Whether reading it again gives the same bytes, unlike a pipe.
pub fn is_rereadable(input: &Path) -> bool {
    input != Path::new("-") && input.is_file()
}

impl From<RecoveryError> for Error {
    fn from(error: RecoveryError) -> Self {
        let cause = match error.cause {
            Cause::Run(cause) => return ReplayError::from(cause).into(),
            Cause::AnotherBatch(batch) => {
                format!("it was begun with --batch {batch}; give that, or choose another --job")
            }
            Cause::Copies { copies, answer } => {
                format!("its streams cannot be made with --copies {copies}: {answer}")
            }
            cause @ Cause::TooLarge { .. } => format!("{cause}; raise max_payload"),
            ref cause if cause.is_refusal() => cause.to_string(),
            _ => return Self::Failed(error.to_string()),
        };
        Self::input(error.place, cause)
    }
}
