use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStderr, Stdio};

use crate::nats::site::Process;
use crate::sandbox::{Record, Sandbox, column, records};

crate::tests![
    an_interrupted_sweep_keeps_whole_rows_and_resumes,
    adding_points_keeps_the_old_ones,
    other_settings_and_builds_are_refused_until_set_aside,
    a_hang_or_crash_is_a_failed_row_and_the_sweep_goes_on,
    repeats_are_interleaved_in_a_seeded_order,
    shards_merge_and_missing_points_are_named,
    compare_fails_on_a_regression_only,
    compare_keeps_paced_runs_apart_and_says_why,
    a_dry_run_writes_nothing,
    a_flag_must_apply_to_some_experiment,
    an_executor_that_refuses_its_operator_fails_no_sweep,
];

pub const RUNS: &str = "results/latest/e/runs.csv";

pub const SUMMARY: &str = "results/latest/e/summary.csv";

pub fn with(settings: &str) -> Sandbox {
    let sandbox = Sandbox::outsider();
    rewrite(&sandbox, settings);
    sandbox
}

pub fn rewrite(sandbox: &Sandbox, settings: &str) {
    let file = format!("format = 1\ntrial = 'scripted'\n{settings}");
    sandbox.write("e.toml", &file);
}

/// Starts a command, and returns it and its further messages once it has made three recorded runs
/// and hangs in the fourth.
pub fn stalled(sandbox: &Sandbox, line: &str) -> (Process, Lines<BufReader<ChildStderr>>) {
    sandbox.write("stop-after-3", "");
    let mut command = sandbox.command(line);
    let mut running = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut messages = BufReader::new(running.0.stderr.take().unwrap()).lines();
    assert_eq!(messages.next().unwrap().unwrap(), "stopped");
    std::fs::remove_file(sandbox.path("stop-after-3")).unwrap();
    (running, messages)
}

fn an_interrupted_sweep_keeps_whole_rows_and_resumes() {
    let sandbox = with("repeats = 1\nsweep.size = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]");
    let (running, messages) = stalled(&sandbox, "run e.toml");
    sandbox.refuses("run e.toml", "another run is writing here");
    drop(running);
    // The pipe closes only when the hung child has gone too.
    assert_eq!(messages.count(), 0);
    let before = sandbox.csv(RUNS);
    assert_eq!(before.len(), 3);

    let log = "results/latest/e/runs.jsonl";
    sandbox.write(log, &(sandbox.read(log) + "{\"point\":{\"si"));
    sandbox.run("run e.toml", 0).says("7 runs");
    let after = sandbox.csv(RUNS);
    assert_eq!(column(&after, "size").join(" "), "1 2 3 4 5 6 7 8 9 10");
    assert!(before.iter().all(|row| after.contains(row)));
}

fn adding_points_keeps_the_old_ones() {
    let sandbox = with("repeats = 1\nsweep.style = ['plain']");
    sandbox.run("run e.toml", 0);
    sandbox.write("slow", "");
    rewrite(&sandbox, "repeats = 1\nsweep.style = ['plain', 'double']");
    sandbox.run("run e.toml", 0);
    let rows = sandbox.csv(RUNS);
    assert_eq!(column(&rows, "throughput"), ["101", "101"]);
    // The new point's baseline ran again beside it, on the machine as it is now.
    assert_eq!(column(&rows, "speedup"), ["1", "2"]);
}

fn other_settings_and_builds_are_refused_until_set_aside() {
    let sandbox = with("repeats = 1\nfixed.size = 1");
    sandbox.run("run e.toml", 0);
    let first = sandbox.read(RUNS);
    sandbox.refuses("run e.toml --set size=2", "other settings (size=1)");
    sandbox.refuses("run e.toml --seed 2", "another seed");
    sandbox.refuses("run e.toml --quick", "--fresh");
    let manifest = "results/latest/e/manifest.json";
    sandbox.edit(manifest, "\"id\": \"", "\"id\": \"old");
    sandbox.refuses("run e.toml", "another build");
    sandbox.run("run e.toml --set size=2 --fresh", 0);
    sandbox.has_column(RUNS, "size", &["2"]);
    assert_eq!(sandbox.read("results/latest/.replaced/e-1/runs.csv"), first);
    sandbox.edit(manifest, "\"format\": 1", "\"format\": 2");
    sandbox.refuses("plot results/latest", "format 2");
}

fn a_hang_or_crash_is_a_failed_row_and_the_sweep_goes_on() {
    let sandbox = with(
        "repeats = 1\ntimeout = '2s'\nsweep.style = ['hang', 'panic', 'exit', 'chatty', 'double']",
    );
    sandbox.run("run e.toml", 1);
    let rows = sandbox.csv(RUNS);
    let statuses = ["timeout", "crashed", "crashed", "ok", "ok"];
    assert_eq!(column(&rows, "status"), statuses);
    assert_eq!(rows[1]["reason"], "panicked: as scripted");
    sandbox.has_column(SUMMARY, "speedup_mean", &["", "", "", "1", "2"]);
}

fn repeats_are_interleaved_in_a_seeded_order() {
    let sandbox = with("repeats = 3\nsweep = { style = ['plain', 'double'], size = [1, 2, 3] }");
    let order = |out: &str, seed: u32| {
        sandbox.run(&format!("run e.toml --out {out} --seed {seed}"), 0);
        let mut rows = sandbox.csv(&format!("{out}/e/runs.csv"));
        rows.sort_by_key(|row| row["run_order"].parse::<u32>().unwrap());
        assert!(column(&rows, "repeat").is_sorted());
        let point = |row: &Record| format!("{} {}", row["style"], row["size"]);
        Vec::from_iter(rows.iter().map(point))
    };
    let first = order("a", 1);
    assert_ne!(first[..6], first[6..12]);
    assert_eq!(first, order("b", 1));
    assert_ne!(first, order("c", 2));
}

fn shards_merge_and_missing_points_are_named() {
    let sandbox = with("repeats = 2\nsweep = { style = ['plain', 'double'], size = [1, 2, 3] }");
    for shard in 1..=3 {
        sandbox.run(&format!("run e.toml --shard {shard}/3 --out s{shard}"), 0);
    }
    let plot = |shards| sandbox.run(&format!("plot {shards} --out all"), 0);
    plot("s1 s3").says("missing at 2 of 6 points (style=plain size=2; style=double size=2)");
    plot("s1 s2 s3").never_says("missing");
    let speedups = ["1", "1", "1", "2", "2", "2"];
    sandbox.has_column("all/e/summary.csv", "speedup_mean", &speedups);
    sandbox.refuses("plot s1 --out all", "it holds other runs");
    sandbox.edit("s2/e/manifest.json", "\"cpu\": \"", "\"cpu\": \"other ");
    sandbox.refuses("plot s1 s2 --out mixed", "another machine");
}

fn compare_fails_on_a_regression_only() {
    let sandbox = with("repeats = 3\nfixed.size = 10");
    sandbox.run("run e.toml --out before", 0);
    sandbox.write("slow", "");
    sandbox.run("run e.toml --out after", 0);
    sandbox.run("compare before after", 1).prints("-50.0%");
    sandbox.run("compare after before", 0).prints("improvement");
    sandbox.run("compare before before", 0);
    for file in ["before/e/manifest.json", "before/e/runs.jsonl"] {
        sandbox.edit(file, "\"style\"", "\"since_renamed\"");
    }
    sandbox.run("compare before after", 1);
    sandbox.run("compare before after --threshold 60", 0);
}

fn a_dry_run_writes_nothing() {
    let sandbox = with("repeats = 4\nsweep.size = [1, 2]");
    let printed = sandbox.run("run e.toml --dry-run", 0);
    printed.prints("2 points, 8 runs to do, about 8 seconds\n  size=1\n  size=2\n");
    assert!(!sandbox.path("results").exists());
}

fn a_flag_must_apply_to_some_experiment() {
    let sandbox = with("");
    let printed = sandbox.run("run e.toml conflict --pin --dry-run", 0);
    assert_eq!(printed.err, "warning: --pin: `pin` is no setting of e\n");
    sandbox.refuses("run e.toml conflict --set szie=2", "did you mean `size`");
    sandbox.refuses("run e.toml --pin", "`pin`");
}

fn an_executor_that_refuses_its_operator_fails_no_sweep() {
    let sandbox = Sandbox::outsider();
    let line = "bench --workload transfers --executor picky --events 9 --repeats 1 --format csv";
    let row = &records(&sandbox.run(line, 0).out)[0];
    assert_eq!(row["status"], "unsupported");
    assert!(row.get("speedup").is_none_or(String::is_empty));
    sandbox.write("t.csv", "value\n1\n");
    let line = "replay t.csv --operator moving-average --executor picky --output new.csv";
    sandbox.refuses(line, "unsupported");
    assert!(!sandbox.path("new.csv").exists());
    let file = "format = 1\ntrial = 'pipeline'\nexecutors = ['picky', 'speculative']\nrepeats = 1\nfixed.duration = '20ms'";
    sandbox.write("e.toml", file);
    sandbox.run("run e.toml", 0);
    let runs = sandbox.csv(RUNS);
    let mut statuses = column(&runs, "status");
    statuses.sort();
    assert_eq!(statuses, ["ok", "unsupported"]);
}

fn compare_keeps_paced_runs_apart_and_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "format = 1\nworkload = 'transfers'\nexecutors = 'sequential'\nrepeats = 1\nfixed.events = 20");
    sandbox.run("run e.toml --out unpaced", 0);
    sandbox.run("run e.toml --out paced --set rate=1e5", 0);
    sandbox.refuses("compare unpaced paced", "`rate` differs");
}
