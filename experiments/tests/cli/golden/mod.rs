//! What released versions stored still opens. `tests/golden` says how each file was made.

mod library;
pub mod nats;

use std::fs;
use std::path::{Path, PathBuf};

use crate::sandbox::{Sandbox, column, records};

crate::tests![
    checkpoints_of_every_kind_of_state_resume,
    packets_of_each_operator_run,
    half_finished_state_folders_resume,
    experiment_files_are_planned,
    result_folders_are_drawn_merged_and_compared,
];

const RELEASES: [&str; 2] = ["v1", "v2"];

fn path(name: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden")).join(name)
}

/// A sandbox with the files of a folder two levels under a release's, and that release's traces.
fn with_traces(case: &Path) -> Sandbox {
    let sandbox = Sandbox::new();
    copy(case, &sandbox.path(""));
    copy(&case.join("../../traces"), &sandbox.path(""));
    sandbox
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    assert!(!paths.is_empty(), "{}", folder.display());
    paths
}

/// Copies a file, or all that is in a folder.
fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in entries(from) {
            copy(&entry, &to.join(entry.file_name().unwrap()));
        }
    } else {
        fs::copy(from, to).unwrap();
    }
}

fn checkpoints_of_every_kind_of_state_resume() {
    library::checkpoints(&path("v1/library"));
}

fn packets_of_each_operator_run() {
    library::packets(&path("v1/library"));
}

/// The release's `trading` wrote wrong quotes, and left late trades out of open windows. So there a
/// warning stands in for equality, with every window that it had, numbered without gap or repeat.
fn assert_goes_on(found: &str, expected: &str, said: &str) {
    if !expected.contains("audits.off_quote") {
        return assert!(found == expected, "{found}");
    }
    assert!(said.contains("may be wrong") && found != expected, "{said}");
    assert!(found.lines().take(8).eq(expected.lines().take(8)));
    let [found, expected] = [found, expected].map(|text| {
        let mut audits = records(text);
        audits.retain(|row| row["output"] == "audits");
        let cells = ["audits.symbol", "audits.time", "audits.windows"];
        Vec::from_iter(audits.iter().map(|row| cells.map(|cell| row[cell].clone())))
    });
    let is_kept = |old: &[String; 3]| found.iter().any(|new| new[..2] == old[..2]);
    assert!(expected.iter().all(is_kept));
    for (place, [symbol, _, number]) in found.iter().enumerate() {
        let so_far = found[..=place].iter().filter(|row| row[0] == *symbol);
        assert_eq!(*number, so_far.count().to_string());
    }
}

fn half_finished_state_folders_resume() {
    let cases = RELEASES.map(|release| entries(&path(release).join("state")));
    for case in cases.concat() {
        let sandbox = with_traces(&case);
        let (arguments, expected) = (sandbox.read("arguments"), sandbox.read("expected.csv"));
        assert!(sandbox.read("out.csv").len() < expected.len());
        let line =
            format!("replay {arguments} --executor passive --state-dir state --output out.csv");
        // The second run resumes from a checkpoint of today's, in the release's log.
        for _ in 0..2 {
            let said = sandbox.run(&line, 0).says("resuming after").err;
            assert_goes_on(&sandbox.read("out.csv"), &expected, &said);
        }
    }
}

fn experiment_files_are_planned() {
    let sandbox = Sandbox::new();
    for release in RELEASES {
        copy(&path(release).join("experiments"), &sandbox.path(""));
    }
    let files = entries(&sandbox.path(""));
    let names = Vec::from_iter(files.iter().filter_map(|file| file.file_name()?.to_str()));
    let planned = sandbox.run(&format!("run {} --quick --dry-run", names.join(" ")), 0);
    let said = planned.out + &planned.err;
    for name in names {
        let name = name.trim_end_matches(".toml");
        assert!(said.contains(name), "{name}");
    }
}

fn result_folders_are_drawn_merged_and_compared() {
    for release in RELEASES {
        let sandbox = Sandbox::new();
        copy(&path(release).join("results"), &sandbox.path(""));
        let stored = sandbox.csv("whole/small/runs.csv");
        sandbox.run("plot whole", 0);
        let drawn = sandbox.csv("whole/small/runs.csv");
        for field in stored[0].keys() {
            assert_eq!(column(&drawn, field), column(&stored, field), "{field}");
        }
        assert!(sandbox.path("whole/small/speed.pdf").exists());
        let is_simulated = column(&stored, "mode").contains(&"simulated");
        assert_eq!(
            sandbox.read("whole/index.html").contains("older method"),
            is_simulated
        );
        sandbox.run("plot first second --out merged", 0);
        assert_eq!(sandbox.csv("merged/small/runs.csv").len(), stored.len());
        sandbox.has_column("merged/claims.csv", "verdict", &["holds"]);
        sandbox.run("compare whole whole", 0).prints("small");
    }
}
