//! `replay`, traces as workloads, and every operator and workload on every executor.

use std::fs::File;

use inorder::executors::built_ins;
use inorder::workloads::workloads;
use serde_json::Value;

use crate::sandbox::{Printed, Sandbox, column, records};

crate::tests![
    prints_outputs_and_stats,
    checks_standard_input,
    a_doubt_is_refused_at_every_entrance,
    bad_input_changes_no_file,
    advice_works_as_a_shell_takes_it,
    bench_and_experiments_count_as_replay_does,
    a_wrong_result_fails_the_check_and_replaces_nothing,
    every_operator_gives_one_result_on_every_executor,
    every_workload_gives_one_result_on_every_executor,
    an_experiment_sweeps_over_a_trace_and_notices_a_change,
];

const LEDGER: &str = "--operator ledger --set initial=10";
const OUTPUTS: &str = "event,accepted,from_balance,to_balance\n1,true,3,17\n3,false,3,17\n";

fn with_traces(sandbox: Sandbox) -> Sandbox {
    sandbox.write("good.csv", "from,to,amount\nada,bob,7\nada,bob,8\n");
    let bad = "from,to,amount\nada,bob,7\nada,bob,seven\nada,bob,7\n";
    sandbox.write("bad.csv", bad);
    sandbox.write("old.csv", "precious");
    sandbox
}

fn stats(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("stats.json")).unwrap()
}

fn prints_outputs_and_stats() {
    let sandbox = with_traces(Sandbox::new());
    let line = format!("replay bad.csv {LEDGER} --skip-bad-rows");
    let skipped = "skipped 1 of 3 rows; the first is bad.csv, line 3";
    assert_eq!(sandbox.run(&line, 0).says(skipped).out, OUTPUTS);

    let line = format!("{line} --threads 2 --output old.csv --stats stats.json");
    let printed = sandbox.run(&line, 0);
    assert_eq!((&*printed.out, &*sandbox.read("old.csv")), ("", OUTPUTS));
    let stats = stats(&sandbox);
    let counts = ["events", "skipped_rows", "threads", "late"].map(|name| &stats[name]);
    assert_eq!(counts, [2, 1, 2, 0]);
    assert_eq!(stats["executor"], "speculative");
    assert!(stats.get("state_matches").is_none(), "only --check knows");
    let listed = sandbox.run("list", 0).out;
    assert!(listed.contains("fields: time, price, key?"));
}

fn checks_standard_input() {
    let sandbox = with_traces(Sandbox::new());
    let line = format!("replay - {LEDGER} --skip-bad-rows --check --stats stats.json");
    let input = File::open(sandbox.path("bad.csv")).unwrap();
    let printed = Printed::by(sandbox.command(&line).stdin(input), 0);
    assert_eq!(printed.out, OUTPUTS);
    assert_eq!(stats(&sandbox)["state_matches"], true);
}

fn bad_input_changes_no_file() {
    let sandbox = with_traces(Sandbox::new());
    let refuses = |rest: &str, cause| sandbox.refuses(&format!("replay {LEDGER} {rest}"), cause);
    let place = "bad.csv, line 3, column 3 (amount)";
    refuses("bad.csv --output old.csv --stats new.json", place);
    let (missing, taken) = ("missing.csv: cannot be opened", "already reads or writes");
    refuses("missing.csv --output old.csv", missing);
    for (flags, cause) in [
        ("--output ./good.csv", taken),
        ("--output new.csv --stats new.csv", taken),
        ("--stats nowhere/new.json", "nowhere/new.json"),
        ("--set scael=2", "`scale`"),
        ("--set initial=5", "set twice"),
        ("--map payer", "FIELD=COLUMN"),
        ("--threads 0", "--threads"),
        ("--reorder 5", "unit"),
        ("--executor speculatve", "`speculative`"),
    ] {
        refuses(&format!("good.csv {flags}"), cause);
    }
    sandbox.refuses("replay good.csv --operator leger", "`ledger`");
    let bench = "bench --workload ledger --executor speculative --set trace=bad.csv";
    sandbox.refuses(bench, "bad.csv, line 3");
}

fn a_wrong_result_fails_the_check_and_replaces_nothing() {
    let sandbox = with_traces(Sandbox::outsider());
    sandbox.run(&format!("replay good.csv {LEDGER} --executor backwards --check --output old.csv --stats stats.json"), 1);
    assert_eq!(sandbox.read("old.csv"), "precious");
    let stats = stats(&sandbox);
    assert_eq!(stats["status"], "wrong");
    assert_eq!(stats["wrong_outputs"], 2);
}

fn keeping_order() -> Vec<&'static str> {
    let mut keeping = built_ins();
    keeping.retain(|executor| executor.preserves_order());
    keeping.iter().map(|executor| executor.name()).collect()
}

fn every_operator_gives_one_result_on_every_executor() {
    let sandbox = Sandbox::new();
    let row = |row: u32| {
        let (time, price) = (row + row % 9 * 2, 90 + row * 37 % 11);
        format!("k{},k{},{time},{price}\n", row * row % 7, row % 5)
    };
    let rows = String::from_iter((0..600).map(row));
    sandbox.write("t.csv", &format!("key,to,time,price\n{rows}"));
    for operator in [
        "ledger --map from=key,amount=price --set initial=300",
        "visits --set gap=4s --reorder 10s",
        "moving-average --map value=price --set window=30s",
        "ohlcv --map size=price",
        "price-drop --set drop=0.05",
    ] {
        let line = |executor| {
            format!("replay t.csv --threads 3 --check --executor {executor} --operator {operator}")
        };
        let expected = sandbox.run(&line("sequential"), 0).out;
        assert!(expected.lines().count() > 20, "{operator}");
        for executor in keeping_order() {
            let line = line(executor);
            assert_eq!(sandbox.run(&line, 0).out, expected, "{line}");
        }
    }
}

fn every_workload_gives_one_result_on_every_executor() {
    let sandbox = Sandbox::new();
    let executors = Vec::from_iter(built_ins().iter().map(|executor| executor.name())).join(",");
    for workload in workloads().iter().map(|workload| workload.name()) {
        let line = format!(
            "bench --workload {workload} --executor {executors} --threads 3 --events 300 --repeats 1 --set keys=16 --format csv"
        );
        let runs = records(&sandbox.run(&line, 0).out);
        assert_eq!(runs.len(), built_ins().len());
        let sequential = (runs.iter().find(|run| run["executor"] == "sequential")).unwrap();
        for run in &runs {
            assert_eq!(run["status"], "ok", "{run:?}");
            if keeping_order().contains(&&*run["executor"]) {
                assert_eq!(run["output_digest"], sequential["output_digest"], "{run:?}");
            }
        }
    }
}

fn an_experiment_sweeps_over_a_trace_and_notices_a_change() {
    let sandbox = with_traces(Sandbox::new());
    let experiment = r#"
        format = 1
        workload = "ledger"
        executors = ["speculative"]
        repeats = 1
        fixed = { trace = "good.csv", threads = 2 }
        sweep = { initial = [0, 100] }
    "#;
    sandbox.write("mine.toml", experiment);
    sandbox.run("run mine.toml --out out", 0);
    let runs = sandbox.csv("out/mine/runs.csv");
    assert_eq!(column(&runs, "events"), ["2", "2"]);
    assert_ne!(runs[0]["output_digest"], runs[1]["output_digest"]);
    sandbox.write("good.csv", "from,to,amount\nada,bob,7\nada,bob,9\n");
    sandbox.refuses("run mine.toml --out out", "trace_digest");
}

fn a_doubt_is_refused_at_every_entrance() {
    let sandbox = with_traces(Sandbox::new());
    let rows = "a,b,1\n".repeat(20_000);
    sandbox.write("t.csv", &format!("from,to,amount\n{rows}a,B,1\n"));
    let doubt = r#"t.csv, line 20002: the keys "b" and "B" differ only in letter case: if they are one, give "#;
    let replay = "replay t.csv --operator ledger --output old.csv";
    let durably = format!("{replay} --executor passive --state-dir state");
    let bench = "bench --workload ledger --executor speculative --set trace=t.csv --events 5";
    sandbox.refuses(replay, &format!("{doubt}--keys fold"));
    sandbox.refuses(&durably, &format!("{doubt}--keys fold"));
    sandbox.refuses(bench, &format!("{doubt}keys=fold"));
    sandbox.write("events.csv", "key,value\n1,1,000\n");
    sandbox.refuses("graph stages events.csv --operator chain", "line 2: ");
}

fn advice_works_as_a_shell_takes_it() {
    let sandbox = Sandbox::new();
    let works = |trace: &str, after: &str, advice: &str| {
        sandbox.write("t.txt", trace);
        let line = "replay t.txt --operator visits";
        sandbox.refuses(line, &format!("{after}{advice}"));
        let words = shell_words::split(advice).unwrap();
        let Printed { out, err } = Printed::by(sandbox.command(line).args(words), 0);
        assert_eq!([out, err], ["event,key,visit,hits\n1,a,1,1\n", ""]);
    };
    works("key^time\na^5\n", "give ", "--delimiter '^'");
    let shifted = "key;time\n\"1\";a;5\n";
    works(shifted, "doesn't name, give ", "--map key=2 --map time=3");
    works("key,time,note\na,5,\"b\n", "give ", "--no-quotes");
    let quoted = r"--map 'time=time'\''s $(x)'";
    works("key,time's $(x)\na,5\n", "mean ", quoted);
    let dated = "key,time\na,01/02/2023 23:59\n";
    works(dated, "give ", "--time-format '%d/%m/%Y %H:%M'");
    works("key,time\na,45352.5\n", "give ", "--time-unit serial");
    works("key,time\n#b,1\na,5\n", "give ", "--comment '#'");
    let nested = r#"{"key":"a","at":{"time":5}}"#;
    works(nested, "mean ", "--map time=at.time");
}

fn bench_and_experiments_count_as_replay_does() {
    const COUNTS: [&str; 4] = ["rows", "skipped_rows", "late", "out_of_order"];
    let sandbox = Sandbox::new();
    let trace = "time price size\n300 1 1\n10 1 1\n299 1 1\n360 1 1\n250 1 1\n400 <b> 1\n";
    sandbox.write("t.txt", trace);
    let told = [
        "skipped 1 of 6 rows",
        "rows came late and were left out; the first is at line 3; line 2 moved time forward",
    ];
    for (flag, setting, late) in [
        ("--order file --late drop", "order=file --set late=drop", 3),
        ("--reorder 1m", "reorder=1m", 2),
    ] {
        let line = format!(
            "replay t.txt --operator ohlcv --delimiter space --skip-bad-rows --stats stats.json {flag}"
        );
        let replayed = sandbox.run(&line, 0);
        let counts = [6, 1, late, 3];
        assert_eq!(COUNTS.map(|name| stats(&sandbox)[name].clone()), counts);

        let settings = format!(
            "--set trace=t.txt --set delimiter=space --set skip_bad_rows=true --set {setting}"
        );
        let line = format!(
            "bench --workload ohlcv --executor speculative --repeats 1 --format csv {settings}"
        );
        let benched = sandbox.run(&line, 0);
        let run = &records(&benched.out)[0];
        assert_eq!(COUNTS.map(|name| run[name].parse::<i32>().unwrap()), counts);
        for said in [&replayed.err, &benched.err] {
            assert!(told.iter().all(|text| said.contains(text)), "{said}");
        }
        assert!(replayed.err.contains("--reorder 5m") && benched.err.contains(" reorder=5m"));
    }
    let experiment = r#"
        format = 1
        workload = "ohlcv"
        executors = ["speculative"]
        repeats = 1
        fixed = { trace = "t.txt", delimiter = "space", skip_bad_rows = true, order = "file", late = "drop", threads = 2 }
    "#;
    sandbox.write("mine.toml", experiment);
    sandbox.run("run mine.toml --out out", 0);
    let runs = sandbox.csv("out/mine/runs.csv");
    assert_eq!(COUNTS.map(|name| &*runs[0][name]), ["6", "1", "3", "3"]);
    let page = sandbox.read("out/index.html");
    assert!(told.iter().all(|text| page.contains(text)) && !page.contains("\"<b>\""));
}
