//! The sequential run of a trace, kept on disk so that checking a right run takes no memory.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use xxhash_rust::xxh3::Xxh3;

use crate::Comparison;
use crate::check::{Fingerprint, miscounted_outputs, reordered_outputs, wrong_outputs};

pub(super) struct Reference {
    pub(super) prints: Prints,
    pub(super) state_digest: u64,
}

/// A fingerprint of each output, in a temporary file.
pub(super) struct Prints {
    file: BufWriter<File>,
    count: usize,
    digest: Xxh3,
}

fn in_temporary_file(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!("the check's temporary file in {folder}: {error}"))
}

impl Prints {
    pub(super) fn new() -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(in_temporary_file)?;
        Ok(Self {
            file: BufWriter::new(file),
            count: 0,
            digest: Xxh3::new(),
        })
    }

    pub(super) fn push(&mut self, print: Fingerprint) -> io::Result<()> {
        self.count += 1;
        let bytes = print.to_bytes();
        self.digest.update(&bytes);
        self.file.write_all(&bytes).map_err(in_temporary_file)
    }

    fn load(mut self) -> io::Result<Vec<Fingerprint>> {
        self.file.rewind()?;
        let mut file = BufReader::new(self.file.get_ref());
        let mut bytes = [0; 16];
        let next = |_| file.read_exact(&mut bytes).map(|()| bytes);
        let all = (0..self.count).map(next);
        all.map(|read| read.map(Fingerprint::from_bytes)).collect()
    }
}

impl Reference {
    pub(super) fn compare(
        self,
        actual: Prints,
        output_digest: u64,
        state_digest: u64,
    ) -> io::Result<Comparison> {
        let mut comparison = Comparison {
            wrong_outputs: 0,
            lost_outputs: 0,
            duplicate_outputs: 0,
            reordered_outputs: 0,
            state_matches: state_digest == self.state_digest,
            output_digest,
            state_digest,
        };
        if actual.digest.digest128() != self.prints.digest.digest128() {
            let [actual, expected] =
                [actual, self.prints].map(|prints| prints.load().map_err(in_temporary_file));
            let (actual, expected) = (actual?, expected?);
            // Reordered by time, events don't take effect by their numbers.
            let turns: foldhash::HashMap<u64, u64> =
                expected.iter().map(|print| print.event).zip(0..).collect();
            let turn = |print: &Fingerprint| turns.get(&print.event).copied();
            comparison.reordered_outputs = reordered_outputs(actual.iter().filter_map(turn));
            (comparison.lost_outputs, comparison.duplicate_outputs) =
                miscounted_outputs(&actual, &expected);
            comparison.wrong_outputs = wrong_outputs(actual, &expected);
        }
        Ok(comparison)
    }
}
