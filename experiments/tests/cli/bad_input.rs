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
    let costs = r#"{"format": 1, "calibration": {"steps_per_us": 0}}"#;
    sandbox.write("costs.json", costs);
    let many = Vec::from_iter((2..400).map(|keys| keys.to_string())).join(",");
    let vast = format!("--set keys={many} --events {many}");
    let bench = "bench --workload transfers --executor speculative";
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
        (&vast, "more than 100000 points"),
    ] {
        sandbox.refuses(&format!("{bench} {flags}"), cause);
    }
    for (name, slip) in [("transfers", "transfer"), ("speculative", "speculatve")] {
        let hint = format!("did you mean `{name}`");
        sandbox.refuses(&bench.replace(name, slip), &hint);
    }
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
    let refuses = |line: &str, cause: &str| {
        sandbox.write("e.toml", &format!("{START}{line}"));
        sandbox.refuses("run conflict e.toml", &format!("e.toml:4: {cause}"));
    };
    refuses("repeets = 3", "unknown field `repeets`");
    refuses("trial = 'wob'", "unknown trial");
    let no_parameter = "unknown parameter `kyes`; did you mean `keys`";
    refuses("fixed.kyes = 3", no_parameter);
    refuses("fixed.keys = [3, 4]", "`keys` has several values");
    refuses("fixed.workload = 'counter'", "`workload` is set twice");
    refuses("sweep.keys = []", "the list is empty");
    refuses("sweep.keys = [10, -1]", "`keys` must be");
    let no_field = "unknown field `speedupp`; did you mean `speedup`";
    let no_rate = "`latency_p99_us` is measured only with a `rate`";
    for (rest, cause) in [
        ("y = 'speedupp'", no_field),
        ("y = 'speedup', y_range = [2, 1]", "`y_range`"),
        ("y = 'speedup', width = 1e9", "`width`"),
        ("y = 'speedup', where = { keys = 7 }", "no point has keys=7"),
        ("y = 'latency_p99_us'", no_rate),
    ] {
        refuses(&figure(rest), &format!("figure `f`: {cause}"));
    }
    let outside = figure("y = 'speedup'").replace("'f'", "'../f'");
    refuses(&outside, "figure `../f`");
    refuses(&check("is = 'big'"), "`big` is no condition");
    let misnamed = check("is = '> 1', where = { executor = ['sequential', 'spec'] }");
    refuses(&misnamed, "claim `C`: unknown executor `spec`");
    let unpaired = check("is = '> 1', over = { keys = 5 }");
    refuses(&unpaired, "claim `C`: no point to compare with has keys=5");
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
