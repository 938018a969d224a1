//! Sweeps check every executor by its promise, and say where the time went.

#[path = "../../../executors/tests/executors/flawed.rs"]
mod flawed;

use inorder::Registry;
use inorder::executors::Executor;

use crate::sandbox::{Record, Sandbox, number, records};
use flawed::{FIVE_FLAWS, Flawed};

crate::tests![
    broken_executors_are_wrong_in_an_ordinary_sweep,
    an_executor_that_loses_deferred_adds_is_wrong,
    conform_takes_parameters_seeds_and_workloads,
    the_protocols_pass_on_the_standard_workloads,
    useful_time_accounts_for_the_speed_up,
    peak_memory_is_each_runs_own,
    rows_that_aria_makes_late_are_not_blamed_on_the_file,
    access_sets_keep_their_dependencies_and_name_a_bad_row,
];

pub fn extend(registry: Registry) -> Registry {
    let others = [Flawed::Sound, Flawed::Wavers, Flawed::LosesAdds];
    (FIVE_FLAWS.into_iter().chain(others)).fold(registry, Registry::executor)
}

const SHARES: [&str; 5] = [
    "useful_share",
    "wasted_share",
    "validation_share",
    "wait_share",
    "other_share",
];

fn bench(sandbox: &Sandbox, arguments: &str, status: i32) -> Vec<Record> {
    let line = format!("bench --repeats 1 --format csv {arguments}");
    let mut rows = records(&sandbox.run(&line, status).out);
    rows.retain(|row| row["executor"] != "sequential");
    rows
}

fn broken_executors_are_wrong_in_an_ordinary_sweep() {
    let flawed = FIVE_FLAWS.map(|flawed| flawed.name()).join(",");
    let workload = "--workload ycsb --set keys=40 --set rows=3 --set read_share=0.6 --events 300";
    let line = format!("{workload} --executor sound,wavers,{flawed}");
    let rows = bench(&Sandbox::outsider(), &line, 1);
    for (name, serialisable, reason) in [
        ("sound", "true", ""),
        ("wavers", "true", "two runs differed"),
        ("detects-nothing", "false", "an update was lost: events "),
        ("loses-updates", "false", "an update was lost: events "),
        ("skews-writes", "false", "events form a cycle: event "),
        ("drops-events", "false", "was lost"),
        ("repeats-events", "false", "was repeated"),
    ] {
        let row = rows.iter().find(|row| row["executor"] == name).unwrap();
        let status = if name == "sound" { "ok" } else { "wrong" };
        assert_eq!(row["status"], status, "{row:?}");
        assert_eq!(row["serialisable"], serialisable, "{row:?}");
        assert!(row["reason"].contains(reason), "{row:?}");
    }
}

/// The audit turns adds into reads and writes, so only a plain run can show this.
fn an_executor_that_loses_deferred_adds_is_wrong() {
    let line = "--workload counter --set commutative=true --events 50 --executor sound,loses-adds";
    for row in bench(&Sandbox::outsider(), line, 1) {
        let loses = row["executor"] == "loses-adds";
        assert_eq!(row["status"] == "wrong", loses, "{row:?}");
    }
}

fn conform_takes_parameters_seeds_and_workloads() {
    let sandbox = Sandbox::outsider();
    let failed = sandbox.run("conform skews-writes", 1).err;
    let (_, seed) = failed.rsplit_once("--seed ").unwrap();
    let again = format!("conform skews-writes --seed {}", seed.replace('.', ""));
    assert_eq!(sandbox.run(&again, 1).err, failed);
    let line = "conform aria --set batch=3 --set aria.fallback=false --seeds 4";
    sandbox.run(line, 0);
    sandbox.run("conform aria --set bacth=3", 2).says("`batch`");
    let checked = sandbox.run("conform --workload tpcc --set keys=10 --events 30", 0);
    checked.says("30 gave hints").says("invariant");
    sandbox.run("conform", 2);
}

fn the_protocols_pass_on_the_standard_workloads() {
    for mode in ["", "--simulate --set simulator=fixed"] {
        for workload in ["ycsb", "smallbank", "tpcc"] {
            let line = format!(
                "--workload {workload} --set keys=60 --set work=2us --events 200 --threads 3 {mode} \
                     --executor speculative,block-stm,bohm,aria,ordered-locks,doradd"
            );
            let rows = bench(&Sandbox::new(), &line, 0);
            assert_eq!(rows.len(), 6);
            for row in &rows {
                assert_eq!((&*row["status"], &*row["serialisable"]), ("ok", "true"));
                let sum: f64 = SHARES.iter().map(|share| number(row, share)).sum();
                assert!((sum - 1.0).abs() < 1e-6, "{row:?}");
                assert!(number(row, "useful_share") > 0.0, "{row:?}");
                if row["executor"] == "aria" {
                    assert!(number(row, "aborts_write_conflict") > 0.0, "{row:?}");
                }
            }
        }
    }
}

fn useful_time_accounts_for_the_speed_up() {
    let rows = bench(
        &Sandbox::new(),
        "--workload transfers --set keys=200 --set work=10us --events 1000 --threads 8 --simulate --set simulator=fixed \
         --set audit=false --executor speculative,block-stm,bohm,aria,ordered-locks,global-lock,unordered-stm",
        0,
    );
    for row in &rows {
        let accounted = number(row, "useful_share") * 8.0 / number(row, "speedup");
        assert!((accounted - 1.0).abs() < 0.15, "{row:?}");
        let wastes = number(row, "wasted_share") > 0.0;
        assert_eq!(wastes, number(row, "aborts") > 0.0, "{row:?}");
        if row["executor"] == "global-lock" {
            assert!(number(row, "wait_share") > 0.8, "{row:?}");
        }
    }
}

fn peak_memory_is_each_runs_own() {
    if !cfg!(target_os = "linux") {
        return;
    }
    let sandbox = Sandbox::new();
    let line = "bench --workload transfers --executor sequential --events 50 --repeats 2 \
                --set audit=false --set audit_events=1 --set keys=300000,10 --format csv";
    let rows = records(&sandbox.run(line, 0).out);
    let peaks = |keys: &'static str| {
        let of_size = rows.iter().filter(move |row| row["keys"] == keys);
        of_size.map(|row| number(row, "peak_memory_bytes"))
    };
    let gap = peaks("300000").fold(f64::MAX, f64::min) - peaks("10").fold(0.0, f64::max);
    assert!(gap > 1.2e6, "2.4 MB of accounts made a gap of {gap} bytes");
}

fn rows_that_aria_makes_late_are_not_blamed_on_the_file() {
    let sandbox = Sandbox::new();
    let rows = (0..600).map(|row| format!("{},S{},1,1\n", 1_700_000_000 + row, row % 50));
    let rows = String::from_iter(rows);
    sandbox.write("t.csv", &format!("time,symbol,price,size\n{rows}"));
    let refused = sandbox.run("replay t.csv --operator ohlcv --executor aria", 2);
    refused
        .says("aria doesn't keep input order")
        .never_says("t.csv");
}

fn access_sets_keep_their_dependencies_and_name_a_bad_row() {
    let sandbox = Sandbox::new();
    // The chain costs 1 + 3 of 8. The adds form none.
    let block = "reads,writes,adds,cost\n,a,fees,1\na b,b,fees,3\nc,c,fees,2\n,,fees,2\n";
    sandbox.write("block.csv", block);
    let arguments =
        "--workload access-sets --set trace=block.csv --threads 4 --simulate --set simulator=fixed";
    let line = format!("{arguments} --executor speculative,bohm");
    for row in bench(&sandbox, &line, 0) {
        let bound = number(&row, "speedup_bound");
        assert!((bound - 2.0).abs() < 0.001, "{row:?}");
    }
    sandbox.write(
        "block.jsonl",
        r#"{"reads":[],"writes":["a"],"adds":["fees"]}
           {"reads":["a","b"],"writes":["b"],"adds":["fees"]}"#,
    );
    let replay = |file| sandbox.run(&format!("replay {file} --operator access-sets --check"), 0);
    let [csv, json] = ["block.csv", "block.jsonl"].map(replay);
    assert!(csv.out.starts_with(&json.out));

    for (row, cause) in [
        ("a,b,,-1", "negative cost"),
        ("a,[b,,1", "not a JSON array"),
    ] {
        sandbox.write("block.csv", &format!("{block}{row}\n"));
        for line in [
            format!("bench {arguments} --executor bohm"),
            "replay block.csv --operator access-sets".to_owned(),
        ] {
            sandbox.run(&line, 2).says("block.csv, line 6").says(cause);
        }
    }
}
