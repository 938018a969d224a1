use crate::sandbox::{Sandbox, column, number, records};

crate::tests![
    bench_runs_every_combination_and_checks_it,
    an_executor_that_breaks_its_promise_is_caught,
    an_outside_workload_gets_the_command_line,
    a_paced_run_reports_latency,
    a_stall_counts_against_every_event_that_it_holds_up,
    no_event_runs_before_its_time,
    the_same_seed_and_costs_simulate_identical_rows,
    a_timeline_shows_aborts_and_their_keys_are_named,
    every_built_in_experiment_is_valid,
];

fn bench_runs_every_combination_and_checks_it() {
    let line = "bench --workload transfers --executor speculative,partitioned --threads 1,2 --set keys=2,50 --set work=100ns";
    let line = format!("{line} --events 500 --repeats 2 --seed 7 --format json");
    let printed = Sandbox::new().run(&line, 0).out;
    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let rows = Vec::from_iter(printed.lines().map(parse));
    assert_eq!(rows.len(), 16);
    for row in &rows {
        assert_eq!(row["work"], 100);
        assert_eq!(row["mode"], "measured");
        assert_eq!(row["seed"], 7 + row["repeat"].as_u64().unwrap());
        assert!(row["speedup"].as_f64().unwrap() > 0.0, "{row}");
        assert_eq!(row["state_matches"], true, "{row}");
        assert_eq!(row["order_violations"], 0, "{row}");
        for other in rows.iter().filter(|other| other["status"] == "ok") {
            let same_events = other["keys"] == row["keys"] && other["seed"] == row["seed"];
            assert_eq!(other["output_digest"] == row["output_digest"], same_events);
        }
    }
}

fn an_executor_that_breaks_its_promise_is_caught() {
    let line = "bench --workload transfers --executor backwards --set keys=2 --set work=0 --events 100 --repeats 1 --format csv";
    let row = &records(&Sandbox::outsider().run(line, 1).out)[0];
    let found = ["status", "order_violations", "reordered_outputs"].map(|name| &row[name]);
    assert_eq!(found, ["wrong", "50", "50"]);
    assert!(!row.contains_key("speedup"));
    Sandbox::outsider().run("conform backwards", 1);
}

fn an_outside_workload_gets_the_command_line() {
    let sandbox = Sandbox::outsider();
    sandbox.run("list", 0).prints("auction");
    assert_eq!(sandbox.run("conform in-turn", 0).out, "in-turn conforms\n");
    let line = "bench --workload auction --executor speculative,in-turn --set lots=3 --events 500 --repeats 1 --format csv";
    let rows = records(&sandbox.run(line, 0).out);
    assert_eq!(column(&rows, "state_matches"), ["true", "true"]);
}

fn a_paced_run_reports_latency() {
    let line = "bench --workload synthetic --executor sequential --set work=50us --rate 1000 --events 200 --repeats 1 --simulate --set simulator=fixed --format csv";
    let row = &records(&Sandbox::new().run(line, 0).out)[0];
    // In virtual time an event that never queues takes just its work, give or take the jitter.
    let median = number(row, "latency_p50_us");
    assert!((49.0..52.0).contains(&median), "{row:?}");
}

fn a_stall_counts_against_every_event_that_it_holds_up() {
    let line = "bench --workload transfers --executor stalling --rate 1000 --events 2000 --repeats 1 --simulate --set simulator=fixed --format csv";
    let row = &records(&Sandbox::outsider().run(line, 0).out)[0];
    let ms = |name| number(row, name) / 1e3;
    assert!((178.0..183.0).contains(&ms("latency_p99_us")), "{row:?}");
    assert!(ms("latency_p50_us") < 1.0, "{row:?}");
    assert_eq!(row["overloaded"], "false", "it caught up");
}

fn no_event_runs_before_its_time() {
    let line = "bench --workload transfers --executor speculative,block-stm,fine-locks --threads 2 --rate 1000 --events 21 \
                --set audit=false --repeats 1 --format csv";
    for row in records(&Sandbox::new().run(line, 0).out) {
        assert!(number(&row, "seconds") >= 0.02, "{row:?}");
    }
}

fn the_same_seed_and_costs_simulate_identical_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("costs.json", &sandbox.run("calibrate", 0).out);
    let line = "bench --workload transfers --executor speculative,fine-locks,block-stm --threads 8 --set keys=10 --set work=10us \
                --events 400 --repeats 2 --simulate --set simulator=fixed --calibration costs.json --format csv";
    let first = sandbox.run(line, 0).out;
    assert_eq!(first, sandbox.run(line, 0).out);
    let rows = records(&first);
    let reordered = Vec::from_iter(rows.iter().map(|row| row["order_violations"] != "0"));
    assert_eq!(reordered, [false, false, true, true, false, false]);
    assert_ne!(rows[0]["seconds"], rows[1]["seconds"]);
}

fn a_timeline_shows_aborts_and_their_keys_are_named() {
    let sandbox = Sandbox::new();
    let line = "bench --workload transfers --executor speculative-basic --threads 3 --set keys=4 --set work=10us --events 60 --simulate --set simulator=fixed";
    let printed = sandbox.run(&format!("{line} --timeline t.json"), 0);
    printed.says("most aborts: accounts[");
    let trace: serde_json::Value = serde_json::from_str(&sandbox.read("t.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    for name in ["speculate", "abort", "commit"] {
        assert!(named(name).any(|event| event["ph"] == "X"), "{name}");
    }
    assert_eq!(named("thread_name").count(), 3);
    sandbox.run(&format!("{line} --timeline t.svg"), 0);
    sandbox.shows("t.svg", "Simulated.");
}

fn every_built_in_experiment_is_valid() {
    let sandbox = Sandbox::new();
    let planned = |line: &str| sandbox.run(line, 0).out;
    assert!(planned("run all --dry-run").len() > planned("run all --dry-run --quick").len());
    sandbox.write("mine/conflict.toml", &planned("show conflict"));
    let points = |name| {
        let text = planned(&format!("run {name} --dry-run"));
        String::from_iter(text.lines().filter(|line| line.starts_with(' ')))
    };
    assert_eq!(points("mine/conflict.toml"), points("conflict"));
    assert!(planned("completions bash").contains("--dry-run"));
}
