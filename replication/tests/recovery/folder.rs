//! A job in a folder, on a disk that loses power, with a user who follows the messages' advice.

use std::io::Write;
use std::path::Path;

use inorder_replication::recovery::{
    Cause, Folder, Identity, Milestone, Recovery, RecoveryError, SimulatedDisk,
};
use inorder_stm::{Job, stream};
use rand::RngExt;

use crate::storms::{Chains, Counts, Rng, pick, storms};
use crate::support::{case, lines, settings};

const HEADER: &[u8] = b"chain\n";
const INPUT: &[u8] = b"the input";
const PRECIOUS: &[u8] = b"what the output held before";

fn open(disk: &SimulatedDisk, version: u32, output: &str) -> Result<Folder, RecoveryError> {
    let identity = Identity::new("chains", version);
    let [folder, output, input] = ["state", output, "in"].map(Path::new);
    disk.open_folder(folder, &identity, output, &[input])
}

fn is_injected(error: &RecoveryError) -> bool {
    matches!(error.cause, Cause::Write(_)) || error.to_string().contains(&Cause::Killed.to_string())
}

/// Asserts that opening is refused for this cause, unless a fault comes first.
fn refused(opened: Result<Folder, RecoveryError>, is_expected: fn(&Cause) -> bool) -> bool {
    let error = opened.err().expect("it was not refused");
    assert!(is_expected(&error.cause) || is_injected(&error), "{error}");
    is_expected(&error.cause)
}

fn run(
    disk: &SimulatedDisk,
    events: &[u64],
    rng: &mut Rng,
    counts: &mut Counts,
) -> Result<(), RecoveryError> {
    let recovery = Recovery::new(open(disk, 1, "out")?);
    if rng.random_ratio(1, 4) {
        let is_in_use = |cause: &Cause| matches!(cause, Cause::InUse);
        refused(open(disk, 1, "elsewhere"), is_in_use);
    }
    let (chains, schema) = Chains::new();
    recovery.output().write_all(HEADER).unwrap();
    let job = Job::new(&chains, stream::slice(events), lines(recovery.output()));
    let hear = &mut |milestone| {
        if let Milestone::Starting(1..) = milestone {
            *counts.entry("resumption").or_default() += 1;
        }
    };
    (recovery.run(&job, &mut schema.state(), &settings(rng), hear)).map(drop)
}

#[test]
fn a_folder_loses_nothing_in_any_storm() {
    let kinds = "kill, power cut, torn write, lost name, full disk, hard link, second host, \
        changed operator, fresh start, resumption";
    storms(500, kinds, |seed, rng| {
        let (events, expected) = case(rng);
        let expected = [HEADER, &expected].concat();
        let disk = SimulatedDisk::new(seed, pick(rng, &[1, 3, 10]));
        let log = Folder::log(Path::new("state"));
        let mut counts = Counts::new();
        disk.write(Path::new("in"), INPUT);
        if rng.random_ratio(1, 4) {
            disk.link(Path::new("in"), Path::new("out"));
            let is_same = |cause: &Cause| matches!(cause, Cause::SameFile(_));
            refused(open(&disk, 1, "out"), is_same);
        }
        disk.write(Path::new("out"), PRECIOUS);
        let is_kept = || disk.files().values().any(|bytes| bytes == PRECIOUS);
        let mut has_succeeded = false;
        let mut must_outlast_the_job = false;
        while let Err(error) = run(&disk, &events, rng, &mut counts) {
            assert!(is_injected(&error), "{error}");
            let files = disk.files();
            let output = &files[Path::new("out")];
            let is_right = output == PRECIOUS || expected.starts_with(output);
            assert!(is_right, "a wrong output was visible");
            has_succeeded |= *output == expected;
            assert!(has_succeeded || is_kept(), "the earlier output is lost");
            if files.contains_key(&log) && rng.random_ratio(1, 4) {
                let changed = open(&disk, 2, "out");
                if refused(changed, |cause| matches!(cause, Cause::AnotherJob { .. })) {
                    *counts.entry("changed operator").or_default() += 1;
                    *counts.entry("fresh start").or_default() += 1;
                    disk.remove(&log);
                    disk.cut_power();
                    must_outlast_the_job |=
                        !has_succeeded && disk.files()[Path::new("out")] != PRECIOUS;
                }
            }
        }
        disk.cut_power();
        let files = disk.files();
        assert!(files[Path::new("out")] == expected && files[Path::new("in")] == INPUT);
        assert!(!must_outlast_the_job || is_kept(), "an older copy is lost");
        counts.extend(disk.faults());
        counts
    });
}
