//! One description of a graph, run in every way. `INORDER_SHAPES` sets how many random ones.

mod processes;
mod tangle;

pub use processes::on_nats;
pub use tangle::Tangle;

use crate::sandbox::{Sandbox, column, records};

crate::tests! {
    random_graphs_give_the_same_outputs_in_five_ways,
    the_built_in_graphs_are_exact_under_each_executor,
    trading_is_exact_through_failovers_and_revocations,
    bad_graphs_files_and_placements_are_refused_with_the_node_s_name,
    a_killed_replay_of_a_graph_resumes_unless_the_graph_has_changed,
    a_graph_is_benched_over_traces_with_the_wait_in_its_windows,
    the_pipeline_trial_takes_an_outside_executor,
    the_cluster_experiment_says_how_to_get_a_server,
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

const TANGLE: &str = "left.csv right.csv --operator tangle";

fn random_graphs_give_the_same_outputs_in_five_ways() {
    for shape in 0..setting("INORDER_SHAPES", 3) {
        let sandbox = Sandbox::outsider();
        let set = format!("--set shape={shape}");
        sandbox.run(
            &format!("graph sample tangle {set} --events 300 --seed {shape}"),
            0,
        );
        let replay = format!("replay {TANGLE} {set} --threads 2");
        let expected = sandbox
            .run(&format!("{replay} --executor sequential"), 0)
            .out;
        assert!(
            expected.lines().count() > 50,
            "shape {shape} gives next to nothing"
        );
        let how = ["2", "elastic:3", "block-stm:2", "fused"][shape as usize % 4];
        let faults = format!("--set crashes=3 --set crash_after=60 --set fault_seed={shape}");
        for way in [
            format!("graph stages {TANGLE} {set} --place n0={how} --place n2=2 --threads 2"),
            format!("{replay} --executor speculative --check"),
            format!(
                "{replay} --executor passive --check {faults} --set log_latency=1ms --stats passive.json"
            ),
            format!("{replay} --executor active --check {faults}"),
        ] {
            assert!(sandbox.run(&way, 0).out == expected, "{way}");
        }
        let stats: serde_json::Value = serde_json::from_str(&sandbox.read("passive.json")).unwrap();
        assert_eq!(stats["failovers"], 3);
        sandbox.run(
            &format!("{replay} --executor passive --state-dir state --output out.csv"),
            0,
        );
        assert!(
            sandbox.read("out.csv") == expected,
            "shape {shape} with a state folder"
        );

        let bench = format!(
            "bench --workload tangle {set} --events 200 --repeats 1 --threads 2 --format csv"
        );
        let storm = format!(
            "--simulate --set simulator=fixed --rate 2000 --set storm=100ms --set fault_seed={shape}"
        );
        let measured = sandbox.run(&format!("{bench} --executor speculative,block-stm"), 0);
        let stormy = sandbox.run(&format!("{bench} --executor passive,active {storm}"), 0);
        let runs = [records(&measured.out), records(&stormy.out)].concat();
        assert_eq!(column(&runs, "status"), ["ok"; 4]);
        assert_eq!(
            column(&runs, "output_digest"),
            [&*runs[0]["output_digest"]; 4]
        );
    }
}

fn the_built_in_graphs_are_exact_under_each_executor() {
    for workload in [
        "trading",
        "nexmark-q5 --set event_rate=20",
        "nexmark-q8 --set event_rate=20",
        "nexmark-q11 --set event_rate=20",
        "chain",
    ] {
        let executors = "--executor speculative,block-stm,ordered-locks,bohm,partitioned,stages,passive,active --threads 2";
        let line = format!(
            "bench --workload {workload} {executors} --events 600 --repeats 1 --format csv"
        );
        let runs = records(&Sandbox::new().run(&line, 0).out);
        assert_eq!(column(&runs, "status"), ["ok"; 8], "{workload}");
        assert_eq!(column(&runs, "wrong_outputs"), ["0"; 8]);
        assert_eq!(column(&runs, "state_matches"), ["true"; 8]);
        assert!(runs[0]["loop_speedup"].parse::<f64>().is_ok(), "{workload}");
    }
}

fn trading_is_exact_through_failovers_and_revocations() {
    let faults = "--set crashes=4 --set crash_after=200 --set log_latency=3ms";
    let line = format!(
        "bench --workload trading --executor passive --threads 1 --simulate --set simulator=fixed --rate 5000 --events 1000 {faults}"
    );
    let runs = records(
        &Sandbox::new()
            .run(&format!("{line} --repeats 1 --format csv"), 0)
            .out,
    );
    for (field, value) in [
        ("failovers", "4"),
        ("lost_outputs", "0"),
        ("duplicate_outputs", "0"),
        ("wrong_outputs", "0"),
    ] {
        assert_eq!(runs[0][field], value, "{field}");
    }
    assert_ne!(runs[0]["revocations"], "0");
}

fn bad_graphs_files_and_placements_are_refused_with_the_node_s_name() {
    let sandbox = Sandbox::outsider();
    sandbox.run("graph sample tangle --events 20", 0);
    for (line, cause) in [
        (
            format!("replay {TANGLE} --set flaw=cycle"),
            "node `loop` is part of a cycle",
        ),
        (
            format!("graph stages {TANGLE} --set flaw=dead-end"),
            "node `idle` leads to no output",
        ),
        (
            "bench --workload tangle --executor speculative --set flaw=cycle".into(),
            "node `loop`",
        ),
        (
            "replay left.csv --operator tangle".into(),
            "input `right` has no file",
        ),
        (
            "replay right=gone.csv left.csv --operator tangle --output o.csv".into(),
            "input `right`",
        ),
        (format!("replay more.csv {TANGLE}"), "a file too many"),
        (format!("replay {TANGLE} --output right.csv"), "right.csv"),
        (
            format!("replay {TANGLE} --map price=2"),
            "no input has a field `price`",
        ),
        (
            format!("graph stages {TANGLE} --place n0=fine-locks:2"),
            "node `n0`",
        ),
        (
            format!("graph stages {TANGLE} --place n0=many"),
            "node `n0`",
        ),
        (
            format!("graph stages {TANGLE} --place n99=2"),
            "no node `n99`",
        ),
        (
            "replay left.csv right.csv --operator visits".into(),
            "only a graph",
        ),
        ("graph sample tangle".into(), "it exists"),
    ] {
        sandbox.refuses(&line, cause);
    }
    let expected = sandbox.run(&format!("replay {TANGLE}"), 0).out;
    sandbox.write(
        "renamed.csv",
        &sandbox.read("right.csv").replacen("value", "amount", 1),
    );
    let renamed = "replay right=renamed.csv left.csv --operator tangle --map right.value=amount";
    assert_eq!(sandbox.run(renamed, 0).out, expected);
}

fn a_killed_replay_of_a_graph_resumes_unless_the_graph_has_changed() {
    let sandbox = Sandbox::outsider();
    sandbox.run("graph sample tangle --events 5000", 0);
    let expected = sandbox
        .run(&format!("replay {TANGLE} --executor sequential"), 0)
        .out;
    let line = format!(
        "replay {TANGLE} --executor passive --set checkpoint_interval=0 --state-dir state --output out.csv"
    );
    let mut first = sandbox
        .command(&line)
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let written = || {
        sandbox
            .path("out.csv")
            .metadata()
            .map_or(0, |file| file.len() as usize)
    };
    while written() < expected.len() / 2 && first.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    first.kill().unwrap();
    first.wait().unwrap();

    let stored = || {
        ["state/inorder-state.log", "out.csv"]
            .map(|name| std::fs::read(sandbox.path(name)).unwrap())
    };
    let before = stored();
    let edited = sandbox
        .command(&line)
        .env(tangle::EDITED, "1")
        .output()
        .unwrap();
    let said = String::from_utf8(edited.stderr).unwrap();
    assert!(
        edited.status.code() == Some(2) && said.contains("edit: filter"),
        "{said}"
    );
    assert!(stored() == before, "a refused job was changed");

    assert!(sandbox.run(&line, 0).err.contains("resuming after"));
    assert!(sandbox.read("out.csv") == expected);
}

/// The one bid is followed by 100 other events, 10 ms apart, of which the last closes its window.
fn a_graph_is_benched_over_traces_with_the_wait_in_its_windows() {
    let sandbox = Sandbox::new();
    let people =
        String::from_iter((1..=100).map(|step| format!("{},person,1,\n", 1_700_000_000 + step)));
    sandbox.write(
        "bids.csv",
        &format!("at,kind,person,auction\n1700000000,bid,1,7\n{people}"),
    );
    let workload = "--workload nexmark-q5 --set events_trace=bids.csv --set map=time=at --set window=100s --set slide=100s";
    let pace = "--simulate --set simulator=fixed --rate 100 --set arrivals=constant --repeats 1 --format csv";
    let line =
        format!("bench {workload} --executor stages --set place=counts=2+leaders=fused {pace}");
    let run = &records(&sandbox.run(&line, 0).out)[0];
    assert_eq!(
        ["status", "events", "taken_bids", "emitted_bids"].map(|field| &*run[field]),
        ["ok", "101", "101", "1"]
    );
    let [own, since_cause] =
        ["latency_max_us", "event_latency_max_us"].map(|field| run[field].parse::<f64>().unwrap());
    assert!(
        own < 1e4 && (0.99e6..1.02e6).contains(&since_cause),
        "{own} and {since_cause}"
    );
}

fn the_pipeline_trial_takes_an_outside_executor() {
    let sandbox = Sandbox::outsider();
    let fixed = "executor = 'relay'\nduration = '20ms'\nrate = 1000\nwork = '0'";
    sandbox.write(
        "own.toml",
        &format!("format = 1\ntrial = 'pipeline'\nrepeats = 1\n[fixed]\n{fixed}\n"),
    );
    sandbox.run("run own.toml --out out", 0);
    assert_eq!(
        column(&sandbox.csv("out/own/runs.csv"), "outputs_match"),
        ["true"]
    );
}

fn the_cluster_experiment_says_how_to_get_a_server() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run cluster --quick --out out");
    let output = command
        .env("PATH", "")
        .env_remove(crate::nats::PROGRAM)
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && said.contains("apt install nats-server"),
        "{said}"
    );
    assert!(
        column(&sandbox.csv("out/cluster/runs.csv"), "status")
            .iter()
            .all(|status| *status == "unsupported")
    );
}

/// An outside executor that is the plain loop.
pub struct Relay;

impl inorder::stm::Executor for Relay {
    fn name(&self) -> &'static str {
        "relay"
    }

    fn help(&self) -> &'static str {
        "runs the job as it is"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn run(
        &self,
        job: &inorder::stm::Job<'_>,
        state: &mut inorder::stm::State,
        _: &inorder::stm::Setup,
    ) -> Result<inorder::stm::Report, inorder::stm::Error> {
        job.run(state)
    }
}
