//! What cannot work ends every process, with the cause. With an hour's patience, a retry or a wait
//! would hang these tests.

use std::io::Write;
use std::ops::RangeInclusive;

use super::logins::{CHAIN, chain};
use super::site::{Process, Site, eventually};
use crate::own_recovery::as_version;
use crate::recovery::{BARS, prepared};
use crate::sandbox::Sandbox;

crate::tests![
    what_a_server_will_never_do_is_named,
    a_graph_that_may_not_use_its_topics_says_so,
    a_bad_row_ends_the_replicas_and_the_reader_after_the_earlier_outputs,
    a_damaged_journal_ends_every_process_of_the_graph,
    lost_input_ends_the_replicas_and_the_reader,
    a_graph_leaves_out_late_values_only_if_it_is_told_to,
    events_that_an_operator_leaves_out_unasked_fail_the_reader_too,
    a_feed_whose_file_is_cut_short_never_ends_its_input,
    a_job_is_left_to_the_command_of_its_kind,
    a_sealed_stream_ends_every_process,
    a_live_feed_is_waited_for_until_it_is_killed,
    those_who_wait_for_a_feed_of_a_file_say_so,
];

fn user(permissions: &str) -> String {
    format!(
        "authorization {{ users = [{{ user: ada, password: pw, permissions: {permissions} }}] }}"
    )
}

fn account(jetstream: &str) -> String {
    format!("accounts {{ A {{ {jetstream} users = [{{ user: ada, password: pw }}] }} }}")
}

fn log_in(mut site: Site) -> Site {
    site.at = site.at.replace("nats://", "nats://ada:pw@") + " --patience 1h";
    site
}

fn what_a_server_will_never_do_is_named() {
    const DENIED: &str = "denies this user a permission";
    let limit = |limit| account(&format!("jetstream {{ {limit} }},"));
    for (config, cause) in [
        (String::new(), "JetStream is not enabled on the server"),
        (account(""), "JetStream is not enabled"),
        (limit("max_streams: 2"), "maximum number of streams"),
        (limit("max_bytes_required: true"), "max bytes"),
        (user("{ publish: { deny: '$JS.API.>' } }"), DENIED),
        (user("{ publish: { deny: 'inorder.>' } }"), DENIED),
        (user("{ subscribe: { deny: '_INBOX.>' } }"), DENIED),
    ] {
        let mut site = log_in(Site::configured(prepared(10), &config));
        if config.is_empty() {
            site.launches[0].1 = format!("-a 127.0.0.1 -p {}", site.port(0));
            site.restart_servers();
        }
        site.run(&format!("feed in.csv {BARS}"), 2).says(cause);
    }
    // Guesses can be done without.
    let config = user("{ subscribe: { deny: 'inorder.>' } }");
    let site = log_in(Site::configured(prepared(200), &config));
    site.fed("").work_and_read("");
}

fn a_graph_that_may_not_use_its_topics_says_so() {
    for verb in ["subscribe", "publish"] {
        let config = user(&format!("{{ {verb}: {{ deny: 'inorder.*.*.topic.>' }} }}"));
        let site = log_in(Site::configured(chain(), &config)).of_graph();
        let up = site.start("up", &format!("up {CHAIN} --lease 200ms"));
        assert_eq!(up.status(), Some(1));
        assert!(site.said("up").contains("denies this user a permission"));
    }
}

fn a_bad_row_ends_the_replicas_and_the_reader_after_the_earlier_outputs() {
    let site = Site::small(10);
    site.sandbox
        .write("in.csv", "time,price,size\n1,5,1\n70,6,1\n71,oops,1\n");
    let passive = "run --mode passive";
    let waiting = start_all(&site, &[passive, passive, "run --mode active", "read"], "");
    site.run("feed in.csv --operator ohlcv", 2);
    assert_all_fail(&site, waiting, 1..=1, "line 4");
    assert_eq!(site.printed("3").lines().count(), 2);
}

fn a_damaged_journal_ends_every_process_of_the_graph() {
    let site = Site::chain();
    site.run(&format!("feed {CHAIN}"), 0);
    let journal = site.info("log1")["config"]["subjects"][0].clone();
    site.wire().publish(journal.as_str().unwrap(), "?");
    let waiting = start_all(&site, &["node --group 1", "read"], "");
    site.run("node --group 2", 1);
    assert_all_fail(&site, waiting, 1..=1, "found that it cannot go on");
}

fn lost_input_ends_the_replicas_and_the_reader() {
    for (request, body, cause) in [
        ("MSG.DELETE", r#"{"seq": 3}"#, "lost message 3 of its input"),
        ("PURGE", r#"{"seq": 3}"#, "input that no checkpoint covers"),
        ("DELETE", "", "one of its streams"),
    ] {
        let site = Site::small(200).fed("--batch 20");
        (site.wire()).ask(&format!("STREAM.{request}.inorder_bars_in"), body);
        site.run("run --mode active --patience 1s", 1).says(cause);
        site.run("read", 1).says(cause);
        site.run("read", 1).says(cause);
    }
}

fn a_graph_leaves_out_late_values_only_if_it_is_told_to() {
    let (sandbox, _) = prepared(10);
    let rows = "time,kind,person,auction\n1,bid,1,1\n100,bid,1,1\n200,bid,1,1\n2,bid,1,1\n";
    sandbox.write("events.csv", rows);
    let local = "graph local events.csv --operator nexmark-q5 --order file --standbys 0";
    sandbox.run(local, 2).says("row 4 comes too late");
    sandbox
        .run(&format!("{local} --late drop"), 0)
        .says("left out");
}

fn events_that_an_operator_leaves_out_unasked_fail_the_reader_too() {
    for (flags, status) in [("", 1), ("--late drop", 0)] {
        let site = Site::with((Sandbox::outsider(), String::new()), 1, "");
        site.sandbox.write("in.csv", "key\na\nlate\n");
        let run = |action, status| as_version(&site.sandbox, "1", &site.line(action), status);
        let feed = format!("feed in.csv --operator seen {flags}");
        run(&feed, 0);
        run("run --mode active", status).says("1 events came");
        let said = run("read", status).err;
        assert_eq!(said.contains("--late drop"), status == 1, "{said}");
    }
}

/// The server is down, so the feed has looked at its file and sent nothing when that changes.
fn a_feed_whose_file_is_cut_short_never_ends_its_input() {
    for (mut site, feed, _) in both_kinds() {
        let file = feed.split(' ').nth(1).unwrap();
        let whole = site.sandbox.read(file);
        site.servers.clear();
        let feed = site.start("feed", &feed);
        site.hear("feed", "trying for");
        let start = String::from_iter(whole.split_inclusive('\n').take(100));
        site.sandbox.write(file, &start);
        site.restart_servers();
        assert!(feed.status() == Some(1) && site.said("feed").contains("was changed"));
        assert_eq!(site.info("in")["state"]["last_seq"], 0);
    }
}

fn a_job_is_left_to_the_command_of_its_kind() {
    let mut site = Site::chain();
    site.run(&format!("feed {CHAIN}"), 0);
    site.command = "replica";
    site.run("read", 2).says("use `inorder graph`");
}

/// A job of replicas and one of a graph, each with a feed of its file and the processes that then wait.
fn both_kinds() -> [(Site, String, [&'static str; 4]); 2] {
    let replica = "run --mode passive --checkpoint-interval 1ns";
    let first = "node --group 1";
    let replicas = [replica, replica, "run --mode active", "read"];
    let nodes = [first, first, "node --group 2", "read"];
    [
        (Site::small(2000), format!("feed in.csv {BARS}"), replicas),
        (Site::chain(), format!("feed {CHAIN}"), nodes),
    ]
}

/// Each is named by its place.
fn start_all(site: &Site, actions: &[&str], flags: &str) -> Vec<Process> {
    let start = |(place, action)| site.start(&format!("{place}"), &format!("{action} {flags}"));
    actions.iter().enumerate().map(start).collect()
}

#[track_caller]
fn assert_all_fail(site: &Site, all: Vec<Process>, statuses: RangeInclusive<i32>, cause: &str) {
    for (place, process) in all.into_iter().enumerate() {
        assert!(statuses.contains(&process.status().unwrap()), "{place}");
        assert!(site.said(&place.to_string()).contains(cause), "{place}");
    }
}

/// Feeds the first half of the file from a pipe, which stays open.
fn feed_half(site: &Site, feed: &str) -> (Process, String) {
    let file = feed.split(' ').nth(1).unwrap();
    let mut feed = site.start("feed", &feed.replace(file, "-"));
    let trace = site.sandbox.read(file);
    let (half, rest) = trace.split_at(trace.len() / 2);
    feed.pipe(half.as_bytes());
    eventually("input", || site.stored("in") > 0);
    (feed, rest.to_owned())
}

fn a_sealed_stream_ends_every_process() {
    for stream in ["in", "out", "state"] {
        for (site, feed, actions) in both_kinds() {
            let (mut feed, rest) = feed_half(&site, &feed);
            let waiting = start_all(&site, &actions, "--patience 1h");
            let mut config = site.info(stream)["config"].clone();
            config["sealed"] = true.into();
            let request = format!("STREAM.UPDATE.inorder_bars_{stream}");
            let updated = site.wire().ask(&request, &config.to_string());
            assert_eq!(updated["config"]["sealed"], true);
            // With its state sealed a job might just finish, so that one gets no more input.
            if stream != "state" {
                // It may have met the seal already.
                drop(feed.0.stdin.take().unwrap().write_all(rest.as_bytes()));
            }
            assert_all_fail(&site, waiting, 1..=2, "sealed");
        }
    }
}

fn a_live_feed_is_waited_for_until_it_is_killed() {
    for (site, feed, actions) in both_kinds() {
        let (feed, _) = feed_half(&site, &feed);
        let mut waiting = start_all(&site, &actions, "--patience 4s");
        // That takes longer than their patience.
        site.hear("3", "waiting for output");
        assert!(waiting.iter_mut().all(|process| process.ended().is_none()));
        drop(feed);
        let cause = "its live feed has been silent for 4s";
        assert_all_fail(&site, waiting, 1..=1, cause);
    }
}

/// A feed that was killed before its first message leaves what this one does.
fn those_who_wait_for_a_feed_of_a_file_say_so() {
    for (site, feed, actions) in both_kinds() {
        site.run(&feed, 0);
        let config = site.info("in")["config"].to_string();
        site.wire().ask("STREAM.DELETE.inorder_bars_in", "");
        site.wire().ask("STREAM.CREATE.inorder_bars_in", &config);
        let waiting = start_all(&site, &actions, "--patience 4s");
        eventually("a word from each", || {
            let said = ["0", "1", "2", "3"].map(|name| site.said(name));
            let has_spoken =
                |said: &String| said.contains("waiting for") || said.contains("standing by");
            said.iter().all(has_spoken) && said.concat().contains("run that again")
        });
        site.run(&feed, 0);
        assert!(waiting.into_iter().all(|it| it.status() == Some(0)));
        assert!(site.printed("3") == site.expected);
    }
}
