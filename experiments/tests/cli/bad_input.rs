use crate::sandbox::Sandbox;

crate::tests![
    bad_flags_are_refused,
    bad_experiment_files_are_refused_with_their_line,
    other_peoples_files_are_left_alone
];

const START: &str =
    "format = 1\nworkload = 'transfers'\nexecutors = ['sequential', 'speculative']\n";

fn bad_flags_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "costs.json",
        r#"{"format": 1, "calibration": {"steps_per_us": 0}}"#,
    );
    let many = (2..400)
        .map(|keys| keys.to_string())
        .collect::<Vec<_>>()
        .join(",");
    for (flags, cause) in [
        ("--set kyes=5", "did you mean `keys`"),
        ("--set keys", "NAME=VALUE"),
        ("--set keys=1", "`keys` must be"),
        ("--set horizon=1,024", "commas separate values"),
        ("--set keys=5 --set keys=6", "set twice"),
        ("--set work=5", "unit"),
        ("--threads 0", "--threads"),
        ("--threads 100000", "--threads"),
        ("--threads 257 --simulate", "256"),
        ("--events 0", "--events"),
        ("--events 1e15", "--events"),
        ("--rate 0", "--rate"),
        ("--rate nan", "--rate"),
        ("--repeats 0", "--repeats"),
        ("--seed 1,2", "one value"),
        ("--timeout 0", "--timeout"),
        ("--calibration costs.json", "steps_per_us"),
        ("--timeline costs.json", "already exists"),
        ("--timeline nowhere/t.json", "nowhere/t.json"),
        ("--timeline t.json --threads 1,2", "one run"),
        (
            &format!("--set keys={many} --events {many}"),
            "more than 100000 points",
        ),
    ] {
        sandbox.refuses(
            &format!("bench --workload transfers --executor speculative {flags}"),
            cause,
        );
    }
    sandbox.refuses(
        "bench --workload transfer --executor sequential",
        "did you mean `transfers`",
    );
    sandbox.refuses(
        "bench --workload transfers --executor speculatve",
        "did you mean `speculative`",
    );
    sandbox.refuses("run thesis thesiss", "did you mean `thesis`");
    sandbox.refuses("run missing.toml", "missing.toml");
    sandbox.refuses("run thesis --shard 3/2", "I/N");
    sandbox.refuses("plot .", "no results here");
    sandbox.refuses("show conflcit", "did you mean `conflict`");
}

fn bad_experiment_files_are_refused_with_their_line() {
    let sandbox = Sandbox::new();
    let figure = |rest: &str| format!("figure = [{{ name = 'f', x = 'keys', {rest} }}]");
    let check = |rest: &str| {
        format!("claim = [{{ id = 'C', text = '', check = [{{ field = 'speedup', {rest} }}] }}]")
    };
    for (line, cause) in [
        ("repeets = 3", "unknown field `repeets`"),
        ("trial = 'wob'", "unknown trial"),
        (
            "fixed.kyes = 3",
            "unknown parameter `kyes`; did you mean `keys`",
        ),
        ("fixed.keys = [3, 4]", "`keys` has several values"),
        ("fixed.workload = 'counter'", "`workload` is set twice"),
        ("sweep.keys = []", "the list is empty"),
        ("sweep.keys = [10, -1]", "`keys` must be"),
        (
            &figure("y = 'speedupp'"),
            "figure `f`: unknown field `speedupp`; did you mean `speedup`",
        ),
        (
            &figure("y = 'speedup', y_range = [2, 1]"),
            "figure `f`: `y_range`",
        ),
        (&figure("y = 'speedup', width = 1e9"), "figure `f`: `width`"),
        (
            &figure("y = 'speedup', where = { keys = 7 }"),
            "figure `f`: no point has keys=7",
        ),
        (
            "figure = [{ name = '../f', x = 'keys', y = 'speedup' }]",
            "figure `../f`",
        ),
        (
            &figure("y = 'latency_p99_us'"),
            "figure `f`: `latency_p99_us` is measured only with a `rate`",
        ),
        (&check("is = 'big'"), "`big` is no condition"),
        (
            &check("is = '> 1', where = { executor = ['sequential', 'spec'] }"),
            "claim `C`: unknown executor `spec`",
        ),
        (
            &check("is = '> 1', over = { keys = 5 }"),
            "claim `C`: no point to compare with has keys=5",
        ),
    ] {
        sandbox.write("e.toml", &format!("{START}{line}"));
        sandbox.refuses("run conflict e.toml", &format!("e.toml:4: {cause}"));
    }
    sandbox.write("e.toml", "format = 2\nnovelty = true");
    sandbox.refuses("run e.toml", "format 2");
    sandbox.write("e.toml", "format =\u{a0}1");
    sandbox.refuses("run e.toml", r#"in "format =\u{a0}1""#);
    sandbox.refuses("run e", "`e.toml`");
    sandbox.write("e.toml", "");
    sandbox.refuses("run e.toml", "format = 1");
}

fn other_peoples_files_are_left_alone() {
    let sandbox = Sandbox::new();
    for file in [
        "site/index.html",
        "sheets/claims.csv",
        "notes/conflict/draft.txt",
        "file",
    ] {
        sandbox.write(file, "mine");
    }
    sandbox.refuses("run conflict --out site", "index.html");
    sandbox.refuses("run conflict --out sheets", "claims.csv");
    sandbox.refuses("run conflict --out notes --fresh", "not results");
    sandbox.refuses("run conflict --out file", "not a folder");
}
