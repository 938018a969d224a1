//! All that decides a job's output, so that stored progress is never taken for another job's.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use inorder_workloads::replay::{Options, ReplayOperator};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::error::{At, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    pub operator: String,
    /// The operator's parameters.
    pub params: Vec<(String, String)>,
    /// How the input is read, and a hash of it.
    reading: Vec<(String, String)>,
}

impl Identity {
    pub fn new(operator: &ReplayOperator, options: &Options, input: &Path) -> Result<Self> {
        let contents = match is_rereadable(input) {
            true => {
                let (len, hash) = File::open(input).and_then(digest).at(input)?;
                format!("{len} bytes with hash {:#018x}", hash.digest())
            }
            false => format!(
                "a stream opened at {:?}",
                std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
            ),
        };
        let mut map: Vec<_> = options
            .map
            .iter()
            .map(|(field, column)| format!("{field}={column}"))
            .collect();
        map.sort();
        let reading = [
            ("--map", map.join(",")),
            ("--no-header", (!options.has_header).to_string()),
            (
                "--delimiter",
                String::from_iter(options.delimiter.map(char::from)),
            ),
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
            ("the input", contents),
        ];
        let own = options
            .params
            .iter()
            .filter(|(name, _)| operator.params().iter().any(|param| param.name == *name));
        Ok(Self {
            operator: operator.name().to_owned(),
            params: own
                .map(|(name, value)| (name.to_owned(), value.to_string()))
                .collect(),
            reading: reading.map(|(name, value)| (name.to_owned(), value)).into(),
        })
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let rest = self
            .params
            .iter()
            .chain(&self.reading)
            .map(|(name, value)| (&**name, &**value));
        [("--operator", &*self.operator)].into_iter().chain(rest)
    }

    /// The first way in which a stored job is not this one.
    pub fn difference(&self, stored: &Self) -> Option<String> {
        // By name, so that a job stored before a parameter was added still opens.
        let (name, then, now) = stored.entries().find_map(|(name, then)| {
            let (_, now) = self.entries().find(|&(own, _)| own == name)?;
            (now != then).then_some((name, then, now))
        })?;
        Some(format!(
            "it belongs to another job: {name} was `{then}`, and is now `{now}`"
        ))
    }
}

/// Whether reading it again gives the same bytes, unlike a pipe.
pub(super) fn is_rereadable(input: &Path) -> bool {
    input != Path::new("-") && input.is_file()
}

/// How many bytes there are, and their hash so far.
pub(super) fn digest(mut bytes: impl Read) -> io::Result<(u64, Xxh3)> {
    let (mut len, mut hash, mut buffer) = (0, Xxh3::new(), vec![0; 1 << 16]);
    while let read @ 1.. = bytes.read(&mut buffer)? {
        hash.update(&buffer[..read]);
        len += read as u64;
    }
    Ok((len, hash))
}
