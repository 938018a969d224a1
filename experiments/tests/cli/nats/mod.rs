//! `inorder replica`, on servers that each test starts on loopback. `scripts/test-nats.sh` runs these.

mod clusters;
mod faults;
mod kills;
mod logins;
mod proxy;
mod refusals;
pub mod site;
mod wire;

use crate::recovery::BARS;
use site::{Site, eventually};

/// Names the server's program. Without it these tests are left out.
pub const PROGRAM: &str = "INORDER_NATS_SERVER";

crate::tests![
    active_replicas_are_killed_and_rejoin,
    a_standby_takes_over_from_a_killed_and_from_a_paused_primary,
    a_feed_carries_on_and_another_jobs_is_refused,
    a_diverging_replica_is_reported,
    no_message_is_asked_of_a_stream_that_may_be_half_made,
    a_stream_is_looked_at_before_each_message_is_asked_for,
    trimming_never_empties_the_input,
    a_removed_jobs_processes_do_not_join_the_next,
];

fn server_is_at_least(version: [u32; 3]) -> bool {
    let mut server = std::process::Command::new(std::env::var_os(PROGRAM).unwrap());
    let said = String::from_utf8(server.arg("--version").output().unwrap().stdout).unwrap();
    let numbers = said.split(|c: char| !c.is_ascii_digit());
    (numbers.filter_map(|number| number.parse::<u32>().ok())).ge(version)
}

pub fn all() -> Vec<(&'static str, fn())> {
    [
        TESTS,
        faults::TESTS,
        kills::TESTS,
        crate::golden::nats::TESTS,
        logins::TESTS,
        refusals::TESTS,
        clusters::for_this_version(),
    ]
    .concat()
}

fn active_replicas_are_killed_and_rejoin() {
    let site = Site::new(1);
    let [first, second] = ["first", "second"].map(|name| site.replica(name, "active"));
    let mut live = site.live();
    site.feed_quarter(&mut live.0, 0);
    drop(first);
    site.feed_quarter(&mut live.0, 1);
    let third = site.replica("third", "active");
    drop(second);
    site.feed_quarter(&mut live.0, 2);
    let fourth = site.replica("fourth", "active");
    site.hear("fourth", "starting after");
    site.feed_quarter(&mut live.0, 3);
    site.finish(live, [third, fourth]);
    // A state was transferred, and some output compared.
    assert!(!site.said("fourth").contains("after input message 0"));
    let has_compared = |name| !site.said(name).contains(" 0 output messages");
    assert!(has_compared("third") || has_compared("fourth"));
}

fn a_standby_takes_over_from_a_killed_and_from_a_paused_primary() {
    let site = Site::new(1);
    let (first, mut live) = (site.replica("first", "passive"), site.live());
    site.feed_quarter(&mut live.0, 0);
    let second = site.replica("second", "passive");
    drop(first);
    site.feed_quarter(&mut live.0, 1);
    let third = site.replica("third", "passive");
    second.signal("STOP");
    site.feed_quarter(&mut live.0, 2);
    second.signal("CONT");
    site.hear("second", "lost the lease");
    site.feed_quarter(&mut live.0, 3);
    site.finish(live, [second, third]);
    assert!(site.said("third").contains("became the primary"));
}

fn a_feed_carries_on_and_another_jobs_is_refused() {
    let site = Site::new(1);
    let feed = format!("feed in.csv {BARS} --batch 3");
    let (first, read) = (site.start("feed", &feed), site.start("read", "read"));
    let replica = site.replica("only", "active");
    eventually("outputs", || site.printed("read").lines().count() > 1);
    drop(first);
    site.finish((site.start("feed", &feed), read), [replica]);
    site.run(&feed, 0);
    site.work_and_read("");
    let refuses = |from, to, cause| site.run(&feed.replace(from, to), 2).says(cause);
    refuses("window=5s", "window=6s", "another job: window was `5s`");
    refuses("batch 3", "batch 4", "begun with --batch 3");
    refuses("batch 3", "batch 3 --copies 3", "--copies 3");
    site.run("remove", 0);
    site.run("remove", 2).says("no such job");
}

/// The test stands in for a replica that has published something else.
fn a_diverging_replica_is_reported() {
    let site = Site::new(1).fed("");
    let subject = site.info("out")["config"]["subjects"][0].take();
    site.wire().publish(subject.as_str().unwrap(), "wrong\n");
    let _read = site.start("read", "read");
    eventually("a wrong line", || site.printed("read").contains("wrong"));
    site.run("run --mode active", 1).says("replicas diverged");
}

/// A stream that is still being created looks like an empty one.
fn no_message_is_asked_of_a_stream_that_may_be_half_made() {
    for exists in [false, true] {
        let site = Site::small(10);
        if exists {
            let config =
                r#"{"name": "inorder_bars_state", "subjects": ["inorder.bars.t.state.>"]}"#;
            let made = site.wire().ask("STREAM.CREATE.inorder_bars_state", config);
            assert_eq!(made["state"]["last_seq"], 0, "{made}");
        }
        let mut wire = site.wire();
        wire.subscribe("$JS.API.>");
        let _waiting = [site.start("read", "read"), site.replica("only", "active")];
        site.hear("read", "waiting for");
        site.hear("only", "waiting for");
        for _ in 0..6 {
            let subject = wire.next_subject();
            assert_eq!(subject, "$JS.API.STREAM.INFO.inorder_bars_state");
        }
    }
}

/// The job may have been removed meanwhile, and the next one's stream be half made.
fn a_stream_is_looked_at_before_each_message_is_asked_for() {
    let site = Site::small(200).fed("");
    site.run("run --mode active --checkpoint-interval 1ns", 0);
    let mut wire = site.wire();
    wire.subscribe("$JS.API.>");
    site.run("run --mode active", 0);
    site.wire().ask("INFO", "");
    let subjects = std::iter::repeat_with(|| wire.next_subject());
    let subjects = Vec::from_iter(subjects.take_while(|subject| subject != "$JS.API.INFO"));
    for stream in ["inorder_bars_state", "inorder_bars_out"] {
        let requests = Vec::from_iter(subjects.iter().filter(|subject| subject.ends_with(stream)));
        let mut gets = (0..requests.len()).filter(|&at| requests[at].contains("MSG.GET"));
        assert!(gets.clone().count() > 0);
        let follows_a_look = |at: usize| at > 0 && requests[at - 1].contains("INFO");
        assert!(gets.all(follows_a_look), "{requests:?}");
    }
}

/// With one message of events, and with many.
fn trimming_never_empties_the_input() {
    for batch in [1000, 20] {
        let site = Site::small(200).fed(&format!("--batch {batch}"));
        site.run("run --mode active --checkpoint-interval 1ns", 0);
        let input = site.info("in");
        let first = input["state"]["first_seq"].as_u64().unwrap();
        let resumed = format!("starting after input message {first}\n");
        site.run("run --mode active", 0).says(&resumed);
        assert!(site.run("read", 0).out == site.expected);
    }
}

fn a_removed_jobs_processes_do_not_join_the_next() {
    let site = Site::new(1);
    let (primary, (mut feed, read)) = (site.replica("primary", "passive"), site.live());
    site.feed_quarter(&mut feed, 0);
    let standby = site.replica("standby", "passive");
    site.hear("standby", "standing by");
    drop(feed);
    site.run("remove", 0);
    site.run(&format!("feed in.csv {BARS} --batch 20"), 0);
    site.run("run --mode active", 0);
    for (name, process) in [("primary", primary), ("standby", standby), ("read", read)] {
        assert_eq!(process.status(), Some(1), "{name}");
        assert!(site.said(name).contains("removed"), "{name}");
    }
    assert!(site.expected.starts_with(&site.printed("read")));
    assert!(site.run("read", 0).out == site.expected);
}
