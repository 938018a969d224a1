//! Feeds, replicas and servers under random SIGKILLs. `INORDER_KILLS=100` sets how many.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use inorder::rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::proxy::{proxy, watching};
use super::site::{Site, eventually};
use crate::recovery::{BARS, wanted_kills};
use crate::sandbox::Sandbox;

crate::tests![
    feeds_and_replicas_that_are_killed_again_and_again_give_the_sequential_output,
    a_server_that_is_killed_during_trims_loses_no_job
];

fn feeds_and_replicas_that_are_killed_again_and_again_give_the_sequential_output() {
    let site = Site::small(12_000);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let (mut kills, mut jobs, mut resumptions) = ([0; 3], 0, 0);
    while kills.iter().sum::<u32>() < wanted_kills(8) || kills.contains(&0) || resumptions == 0 {
        let mode = ["active", "passive"][jobs % 2];
        let replica = format!("run --mode {mode} --checkpoint-interval 5ms --lease 100ms");
        let feed = format!("feed in.csv {BARS} --batch 10");
        let actions = [&feed, &replica, &replica];
        let names = ["feed", "first", "second"];
        let read = site.start("read", "read");
        let mut processes = [0, 1, 2].map(|index| site.start(names[index], actions[index]));
        let mut longest = Duration::from_millis(60);
        while processes.iter_mut().any(|it| it.ended().is_none()) {
            std::thread::sleep(rng.random_range(Duration::ZERO..longest));
            let victim = rng.random_range(0..3);
            if processes[victim].ended().is_none() {
                processes[victim].signal("KILL");
                eventually("a death", || processes[victim].ended().is_some());
                let said = site.said(names[victim]);
                resumptions +=
                    u32::from(said.contains("starting after") && !said.contains("message 0\n"));
                processes[victim] = site.start(names[victim], actions[victim]);
                kills[victim] += 1;
                longest = longest.mul_f64(1.05);
            }
        }
        for process in processes.into_iter().chain([read]) {
            assert_eq!(process.status(), Some(0));
        }
        assert!(site.printed("read") == site.expected, "job {jobs}");
        site.run("remove", 0);
        jobs += 1;
    }
    println!(
        "{kills:?} kills of the feed and two replicas in {jobs} jobs; {resumptions} had resumed from a checkpoint"
    );
}

fn a_server_that_is_killed_during_trims_loses_no_job() {
    aim_at_trims(1, wanted_kills(6));
}

#[derive(PartialEq)]
enum Trim {
    Asked,
    Answered,
}

/// The length of each file of the streams that are trimmed, by server.
fn stream_files(site: &Site) -> BTreeMap<(usize, PathBuf), u64> {
    let mut lengths = BTreeMap::new();
    for (server, stream) in
        (0..site.launches.len()).flat_map(|server| [(server, "in"), (server, "state")])
    {
        let folder = format!("s{server}/jetstream/$G/streams/inorder_bars_{stream}/msgs");
        let files = fs::read_dir(site.sandbox.path(&folder));
        for file in files.into_iter().flatten().flatten() {
            let length = file.metadata().map_or(0, |file| file.len());
            lengths.insert((server, file.path()), length);
        }
    }
    lengths
}

/// Kills the servers once a trim has changed a file, and before it is answered. The keys are long,
/// so that the input fills several of a server's files.
pub fn aim_at_trims(servers: usize, wanted: u32) {
    const LONG_BARS: &str = "in.csv --operator ohlcv --set window=100s";
    let (sandbox, key) = (Sandbox::new(), "k".repeat(8000));
    let rows = (0..2500).map(|row| format!("{row},{},1,{key}\n", 1 + row * row % 97));
    let rows = String::from_iter(rows);
    sandbox.write("in.csv", &format!("time,price,size,key\n{rows}"));
    let expected = sandbox.run(&format!("replay {LONG_BARS}"), 0).out;
    let mut site = Site::with((sandbox, expected), servers, "");
    let (tell, trims) = mpsc::channel();
    let asked = tell.clone();
    let see = move |bytes: &[u8]| {
        if String::from_utf8_lossy(bytes).contains("STREAM.PURGE") {
            asked.send(Trim::Asked).ok();
        }
    };
    let port = proxy(site.port(0), watching(see), watching(|_| ()));
    let replica = format!(
        "replica run --mode active --checkpoint-interval 1ns --server 127.0.0.1:{port} --job bars"
    );
    // On a connection of their own, answers wait behind no input.
    let listen = |site: &Site| {
        let (mut wire, answered) = (site.wire(), tell.clone());
        wire.subscribe("_INBOX.*.*");
        std::thread::spawn(move || {
            let answer = r#"{"type":"io.nats.jetstream.api.v1.stream_purge"#;
            while wire.line_starting(answer).is_some() {
                answered.send(Trim::Answered).ok();
            }
        })
    };
    let mut listener = listen(&site);
    let (mut landed, mut with_deletion, mut late, mut jobs) = (0, 0, 0, 0);
    // On a busy machine most kills come late.
    while landed + late / 10 < wanted {
        assert!(jobs < 10 + wanted, "too few trims were seen");
        site.run(&format!("feed {LONG_BARS} --batch 2"), 0);
        let mut working = site.start_line("replica", &replica);
        let mut idle_turns = 0;
        while working.ended().is_none() {
            let trim = trims.recv_timeout(Duration::from_millis(20));
            idle_turns = if trim.is_ok() { 0 } else { idle_turns + 1 };
            assert!(
                idle_turns < 10_000,
                "after kill {landed}, the job stands still"
            );
            if trim != Ok(Trim::Asked) || landed == wanted {
                continue;
            }
            let before = stream_files(&site);
            let victim = loop {
                let now = stream_files(&site);
                let changed = (before.iter()).find(|&(file, length)| now.get(file) != Some(length));
                if trims.try_recv().is_ok() || working.ended().is_some() {
                    break None;
                } else if let Some(((server, _), _)) = changed {
                    break Some(*server);
                }
            };
            victim.inspect(|&victim| site.servers[victim].0.kill().unwrap());
            // The next one has only what is stored, and it soon trims again.
            drop(working);
            if victim.is_some() {
                site.servers.clear();
                listener.join().unwrap();
                let after = stream_files(&site);
                let is_deleted = |(file, length): (&(_, PathBuf), _)| {
                    file.1.extension() == Some("blk".as_ref()) && after.get(file) < Some(length)
                };
                if trims.try_iter().count() > 0 {
                    late += 1;
                } else {
                    landed += 1;
                    with_deletion += u32::from(before.iter().any(is_deleted));
                }
                println!("job {jobs}: {landed} kills within a trim, and {late} just after one");
                site.restart_servers();
                listener = listen(&site);
                if servers == 1 {
                    let input = &site.info("in")["state"];
                    let [first, held] =
                        ["first_seq", "messages"].map(|name| input[name].as_u64().unwrap());
                    let is_whole = held > 0 && first + held == 1252;
                    assert!(is_whole, "kill {landed} has lost input: {input}");
                }
            }
            working = site.start_line("replica", &replica);
        }
        assert_eq!(working.status(), Some(0));
        assert!(site.run("read", 0).out == site.expected, "job {jobs}");
        site.run("remove", 0);
        jobs += 1;
    }
    println!(
        "{landed} kills within a trim, {with_deletion} of them as it deleted or cut a file of messages, and {late} just after one, in {jobs} jobs"
    );
}
