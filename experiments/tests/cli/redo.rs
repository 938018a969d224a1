//! Stored results outlive rebuilds, redos and interruptions.

use std::fs;

use crate::sandbox::{Record, Sandbox, column};
use crate::sweeps::{RUNS, rewrite, stalled, with};

crate::tests![
    a_redo_replaces_its_points_and_sets_their_rows_aside,
    a_killed_redo_loses_nothing_and_resumes,
    a_redo_can_choose_by_status,
    a_redo_reaches_points_and_repeats_that_flags_had_added,
    builds_and_points_mix_only_by_choice,
    folders_of_other_points_merge,
    an_older_builds_points_gain_the_new_settings,
    a_rebuild_does_not_end_a_sweep,
    a_folder_that_is_in_use_or_cannot_be_locked_stays_put,
    the_log_is_replaced_and_never_rewritten_in_place,
];

const LOG: &str = "results/latest/e/runs.jsonl";
const ASIDE: &str = "results/latest/.replaced/e-1/runs.csv";
const SWEEP: &str = "repeats = 2\nsweep = { style = ['plain', 'double'], size = [1, 2] }";

fn edit_record(sandbox: &Sandbox, root: &str, from: &str, to: &str) {
    for file in ["manifest.json", "runs.jsonl"] {
        sandbox.edit(&format!("{root}/e/{file}"), from, to);
    }
}

/// Makes the results under `root` those of a build called `old`.
fn age(sandbox: &Sandbox, root: &str) {
    let build = sandbox.csv(&format!("{root}/e/runs.csv"))[0]["build"].clone();
    edit_record(sandbox, root, &build, "old");
}

fn a_redo_replaces_its_points_and_sets_their_rows_aside() {
    let sandbox = with(SWEEP);
    sandbox.run("run e.toml", 0);
    age(&sandbox, "results/latest");
    sandbox.write("slow", "");
    sandbox.refuses("run e.toml", "--redo");
    sandbox.refuses("run e.toml --redo style=duble", "did you mean `double`");
    sandbox.refuses("run e.toml --redo stile=double", "did you mean `style`");
    let printed = sandbox.run("run e.toml --redo style=double", 0);
    printed.says("4 runs in").says("4 kept");
    let rows = sandbox.csv(RUNS);
    let twice = ["101", "102", "201", "202"].repeat(2);
    assert_eq!(column(&rows, "throughput"), twice);
    // The baseline ran again beside them, on the slower build.
    assert_eq!(column(&rows, "speedup")[4..], ["2"; 4]);
    let is_old = |row: &Record| row["build"] == "old";
    assert!(
        rows.iter()
            .all(|row| is_old(row) == (row["style"] == "plain"))
    );
    sandbox.shows("results/latest/index.html", "mix 2 builds");
    sandbox.has_column(ASIDE, "throughput", &["202", "204", "402", "404"]);
    let compared = sandbox.run("compare results/latest/.replaced/e-1 results/latest", 1);
    compared.prints("-50.0%").says("the build differs");

    let printed = sandbox.run("run e.toml --redo build=old", 0);
    printed.never_says("mix");
    sandbox.lacks("results/latest/e/manifest.json", "\"old\"");
}

fn a_killed_redo_loses_nothing_and_resumes() {
    let sandbox = with("repeats = 1\nsweep.size = [1, 2, 3, 4, 5, 6]");
    sandbox.run("run e.toml", 0);
    age(&sandbox, "results/latest");
    let before = sandbox.read(LOG);
    sandbox.write("slow", "");
    let redo = "run e.toml --redo size=1,2,3,4,5";
    drop(stalled(&sandbox, redo));
    assert_eq!(sandbox.read(LOG), before);
    sandbox.run(redo, 0).says("2 runs in");
    let throughputs = ["50.5", "100.5", "150.5", "200.5", "250.5", "601"];
    sandbox.has_column(RUNS, "throughput", &throughputs);
    assert_eq!(sandbox.csv(ASIDE).len(), 5);
}

fn a_redo_can_choose_by_status() {
    let sandbox = with("repeats = 1\nsweep.style = ['plain', 'fragile']");
    sandbox.write("broken", "");
    sandbox.run("run e.toml", 1);
    fs::remove_file(sandbox.path("broken")).unwrap();
    sandbox.run("run e.toml", 1);
    sandbox.refuses("run e.toml --redo status=crashd", "did you mean `crashed`");
    let printed = sandbox.run("run e.toml --redo status=crashed,timeout", 0);
    printed.says("1 runs in");
    sandbox.has_column(RUNS, "status", &["ok", "ok"]);
}

fn a_redo_reaches_points_and_repeats_that_flags_had_added() {
    let sandbox = with("repeats = 1\nsweep.size = [1]");
    sandbox.run("run e.toml --set size=1,2 --repeats 2", 0);
    sandbox.write("slow", "");
    sandbox.run("run e.toml --redo size=2", 0);
    sandbox.has_column(RUNS, "throughput", &["101", "102", "100.5", "101"]);
}

fn builds_and_points_mix_only_by_choice() {
    let sandbox = with("repeats = 1\nsweep.size = [1]");
    sandbox.run("run e.toml", 0);
    age(&sandbox, "results/latest");
    // With nothing to run, this build leaves no trace, and must be chosen again.
    sandbox.run("run e.toml --mix-builds", 0);
    rewrite(&sandbox, "repeats = 1\nsweep.size = [1, 2]");
    sandbox.refuses("run e.toml", "--mix-builds");
    let printed = sandbox.run("run e.toml --mix-builds", 0);
    printed.says("mix 2 builds");
    sandbox.refuses("run e.toml --set size=3", "--widen");
    sandbox.run("run e.toml --set size=3 --widen", 0);
    sandbox.has_column(RUNS, "size", &["3", "1", "2"]);
}

fn folders_of_other_points_merge() {
    let sandbox = with("repeats = 1");
    for (out, sizes) in [("a", "1,2"), ("b", "3"), ("c", "4")] {
        sandbox.run(&format!("run e.toml --out {out} --set size={sizes}"), 0);
    }
    age(&sandbox, "c");
    sandbox.run("plot a b --out all", 0).never_says("missing");
    sandbox.refuses("plot a b c --out all", "--mix-builds");
    let printed = sandbox.run("plot a b c --out all --mix-builds", 0);
    printed.says("mix 2 builds");
    sandbox.has_column("all/e/runs.csv", "size", &["1", "2", "3", "4"]);
    sandbox.write("slow", "");
    sandbox.run("run e.toml --out d --set size=2", 0);
    let cause = "different runs of one point (size=2)";
    sandbox.refuses("plot a d --out both", cause);
}

fn an_older_builds_points_gain_the_new_settings() {
    let sandbox = with("repeats = 1\nsweep.size = [1]");
    sandbox.run("run e.toml", 0);
    age(&sandbox, "results/latest");
    // As a version wrote it that had no `style`, and no `build` in its rows.
    let newer = [
        r#""style":"plain","#,
        r#""style": "plain","#,
        r#","build":"old""#,
    ];
    for text in newer {
        edit_record(&sandbox, "results/latest", text, "");
    }
    assert!(!sandbox.read(LOG).contains("style") && !sandbox.read(LOG).contains("build"));
    sandbox.run("run e.toml --set size=1,2 --mix-builds", 0);
    let rows = sandbox.csv(RUNS);
    assert_eq!(column(&rows, "style"), ["plain", "plain"]);
    assert!(rows[0]["build"] == "old" && rows[1]["build"] != "old");
}

fn a_rebuild_does_not_end_a_sweep() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("program");
    fs::hard_link(std::env::current_exe().unwrap(), &program).unwrap();
    let sandbox = Sandbox::running(program.clone());
    // This run removes the program's file and dies, so the next needs a new process.
    let settings = "repeats = 2\nsweep.style = ['uninstall', 'double']";
    rewrite(&sandbox, settings);
    sandbox.run("run e.toml", 1);
    assert!(!program.exists());
    sandbox.has_column(RUNS, "speedup", &["", "", "2", "2"]);
}

fn a_folder_that_is_in_use_or_cannot_be_locked_stays_put() {
    let sandbox = with("repeats = 5");
    let (running, _) = stalled(&sandbox, "run e.toml");
    for line in ["run e.toml --fresh", "plot results/latest"] {
        sandbox.refuses(line, "another run is writing here");
    }
    drop(running);

    // A lock file that cannot be opened for writing stands for a file system without locks.
    let lock_file = sandbox.path("results/latest/.locks/e/.inorder-lock");
    fs::remove_file(&lock_file).unwrap();
    fs::create_dir(&lock_file).unwrap();
    sandbox.refuses("run e.toml --fresh", "cannot be locked");
}

fn the_log_is_replaced_and_never_rewritten_in_place() {
    let sandbox = with("repeats = 1");
    sandbox.run("run e.toml", 0);
    sandbox.run("run e.toml --set size=2 --out other", 0);
    let before = sandbox.read(LOG);
    fs::hard_link(sandbox.path(LOG), sandbox.path("old-file")).unwrap();
    sandbox.run("plot results/latest other", 0);
    assert_eq!(sandbox.read("old-file"), before);
    assert_eq!(sandbox.read(LOG).lines().count(), 2);
}
