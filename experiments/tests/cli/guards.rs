//! Each published claim has a guard, which notices when its mechanism is off.

use std::collections::BTreeSet;

use crate::sandbox::Sandbox;

crate::tests![
    every_published_claim_has_guards_and_a_way_to_turn_it_off,
    speculation_that_is_off_decides_nothing,
    replication_that_is_off_decides_nothing,
    controllers_that_are_off_decide_nothing,
];

/// An experiment, flags that turn a mechanism off, and the claims that rest on it.
type Switch = (&'static str, &'static str, &'static [&'static str]);

#[rustfmt::skip]
const SPECULATION: &[Switch] = &[
    ("conflict", "--set threads=1 --set events=100", &["T1", "T2", "T3"]),
    ("counter", "--set horizon=1 --set events=100 --set simulator=fixed", &["T4"]),
    ("disorder", "--set previews=false --set events=100", &["T5"]),
    ("predictors", "--set horizon=1 --set events=50 --set simulator=fixed", &["T6"]),
    ("scaling", "--set block=1 --set horizon=1 --set events=20 --set simulator=fixed", &["B1", "T3"]),
];

#[rustfmt::skip]
const REPLICATION: &[Switch] = &[
    ("failover", "--set crashes=0 --set events=20", &["T7"]),
    ("passive-latency", "--set checkpoint_interval=1h --set events=5", &["T8"]),
    ("divergence", "--set threads=1 --set events=100", &["T9"]),
    ("active-latency", "--set forward=false --set events=5", &["T10"]),
];

#[rustfmt::skip]
const CONTROLLERS: &[Switch] = &[
    ("concurrency", "--set hand_off=false --set duration=20ms --set tasks=8,1024", &["S1"]),
    ("concurrency", "--set duration=100us --set tasks=8,1024", &["S2"]),
    ("web", "--set clients=8 --set duration=20ms --set warm_up=10ms --set files=1", &["S3"]),
    ("pool-controller", "--set period=1m --set duration=2s --set mode=simulated", &["S4"]),
    ("batch-controller", "--set period=1m --set duration=20ms --set batch=100", &["S5"]),
    ("overload", "--set users=3 --set duration=6s --set mode=simulated", &["S6", "S7"]),
    ("stage-fusion", "--set stages=1 --set duration=20ms", &["S8"]),
    ("elastic", "--set period=1m --set duration=6s --set mode=simulated --set node=blocking --set work=60ms", &["E1"]),
];

/// Drawing would take most of the time.
fn without_figures(file: &str) -> String {
    let sections = file.split("\n[[");
    let sections = sections.filter(|section| !section.starts_with("figure]]"));
    let file = Vec::from_iter(sections).join("\n[[");
    Vec::from_iter(file.lines().filter(|line| !line.starts_with("figure = "))).join("\n")
}

fn every_published_claim_has_guards_and_a_way_to_turn_it_off() {
    let numbered = |letter, last| (1..=last).map(move |number| format!("{letter}{number}"));
    let published: BTreeSet<_> = [('T', 10), ('B', 1), ('S', 8), ('E', 1)]
        .into_iter()
        .flat_map(|(letter, last)| numbered(letter, last))
        .collect();

    let mut sourced = BTreeSet::new();
    let built_ins = concat!(env!("CARGO_MANIFEST_DIR"), "/builtin");
    let entries = |folder| std::fs::read_dir(folder).unwrap().flatten();
    for path in entries(built_ins.into()).flat_map(|group| entries(group.path())) {
        let text = std::fs::read_to_string(path.path()).unwrap();
        let file: toml::Table = text.parse().unwrap();
        for claim in file
            .get("claim")
            .iter()
            .flat_map(|all| all.as_array().unwrap())
        {
            let claim = claim.as_table().unwrap();
            let id = claim.get("part_of").unwrap_or(&claim["id"]);
            let id = id.as_str().unwrap();
            assert_eq!(claim.contains_key("source"), published.contains(id), "{id}");
            if published.contains(id) {
                assert!(claim.contains_key("guard"), "{id} in {path:?}");
                sourced.insert(id.to_owned());
            }
        }
    }
    assert_eq!(sourced, published);

    let switches = [SPECULATION, REPLICATION, CONTROLLERS].concat();
    let switched = switches.iter().flat_map(|(_, _, claims)| *claims);
    assert_eq!(published, switched.map(|&id| id.into()).collect());
}

fn turn_off(switches: &[Switch]) {
    for (experiment, flags, ids) in switches {
        let sandbox = Sandbox::new();
        let file = sandbox.run(&format!("show {experiment}"), 0).out;
        sandbox.write("e.toml", &without_figures(&file));
        let line = format!("run e.toml --quick --repeats 3 --out r {flags}");
        sandbox.run(&line, 0);
        let findings = sandbox.csv("r/findings.csv");
        for id in *ids {
            let finding = findings.iter().find(|line| line["claim"] == *id).unwrap();
            let evidence = &finding["evidence"];
            let is_unmet = |line: &str| {
                let signs = [": fails", "no value", "no such point is as given"];
                line.starts_with("guard") && signs.iter().any(|sign| line.contains(sign))
            };
            assert_eq!(finding["verdict"], "inconclusive", "{id}: {evidence}");
            assert!(evidence.split("; ").any(is_unmet), "{id}: {evidence}");
        }
    }
}

fn speculation_that_is_off_decides_nothing() {
    turn_off(SPECULATION);
}

fn replication_that_is_off_decides_nothing() {
    turn_off(REPLICATION);
}

fn controllers_that_are_off_decide_nothing() {
    turn_off(CONTROLLERS);
}
