//! What cannot work ends every process, with the cause. With an hour's patience, a retry or a wait
//! would hang these tests.

use super::logins::{CHAIN, chain};
use super::site::Site;
use crate::recovery::{BARS, prepared};

crate::tests![
    what_a_server_will_never_do_is_named,
    a_graph_that_may_not_use_its_topics_says_so,
    a_bad_row_ends_the_replicas_and_the_reader_after_the_earlier_outputs,
    a_damaged_journal_ends_every_process_of_the_graph,
    lost_input_ends_the_replicas_and_the_reader,
    a_graph_leaves_out_late_values_only_if_it_is_told_to,
    a_feed_whose_file_is_cut_short_never_ends_its_input,
    a_job_is_left_to_the_command_of_its_kind,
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
    for (config, cause) in [
        (String::new(), "JetStream is not enabled on the server"),
        (account(""), "JetStream is not enabled"),
        (
            account("jetstream { max_streams: 2 },"),
            "maximum number of streams",
        ),
        (
            account("jetstream { max_bytes_required: true },"),
            "max bytes",
        ),
        (user("{ publish: { deny: '$JS.API.>' } }"), DENIED),
        (user("{ publish: { deny: 'inorder.>' } }"), DENIED),
        (user("{ subscribe: { deny: '_INBOX.>' } }"), DENIED),
    ] {
        let mut site = log_in(Site::configured(prepared(10), &config));
        if config.is_empty() {
            site.launches[0].1 = format!("-a 127.0.0.1 -p {}", site.port(0));
            site.restart_servers();
        }
        let status = site.start("feed", &format!("feed in.csv {BARS}")).status();
        let said = site.said("feed");
        assert!(
            status == Some(2) && said.contains(cause),
            "{config}: {said}"
        );
    }
    // Guesses can be done without.
    let site = log_in(Site::configured(
        prepared(200),
        &user("{ subscribe: { deny: 'inorder.>' } }"),
    ));
    site.run(&format!("feed in.csv {BARS}"), 0);
    site.work_and_read("");
}

fn a_graph_that_may_not_use_its_topics_says_so() {
    for verb in ["subscribe", "publish"] {
        let config = user(&format!("{{ {verb}: {{ deny: 'inorder.*.*.topic.>' }} }}"));
        let site = log_in(Site::configured(chain(), &config)).of_graph();
        assert_eq!(
            site.start("up", &format!("up {CHAIN} --lease 200ms"))
                .status(),
            Some(1)
        );
        assert!(site.said("up").contains("denies this user a permission"));
    }
}

fn a_bad_row_ends_the_replicas_and_the_reader_after_the_earlier_outputs() {
    let site = Site::with(prepared(10), 1, "");
    site.sandbox
        .write("in.csv", "time,price,size\n1,5,1\n70,6,1\n71,oops,1\n");
    let waiting = [
        site.replica("first", "passive"),
        site.replica("second", "passive"),
        site.start("read", "read"),
    ];
    site.run("feed in.csv --operator ohlcv", 2);
    for (name, process) in ["first", "second", "read"].into_iter().zip(waiting) {
        assert_eq!(process.status(), Some(1), "{name}");
        assert!(site.said(name).contains("line 4"), "{name}");
    }
    assert_eq!(site.sandbox.read("read.out").lines().count(), 2);
}

fn a_damaged_journal_ends_every_process_of_the_graph() {
    let site = Site::with(chain(), 1, "").of_graph();
    site.run(&format!("feed {CHAIN}"), 0);
    let journal = site.info("log1")["config"]["subjects"][0].clone();
    site.wire().publish(journal.as_str().unwrap(), "?");
    let waiting = [
        site.start("other", "node --group 1"),
        site.start("read", "read"),
    ];
    site.run("node --group 2", 1);
    for (name, process) in ["other", "read"].into_iter().zip(waiting) {
        assert_eq!(process.status(), Some(1), "{name}");
        assert!(
            site.said(name).contains("found that it cannot go on"),
            "{name}"
        );
    }
}

fn lost_input_ends_the_replicas_and_the_reader() {
    for (request, body, cause) in [
        ("MSG.DELETE", r#"{"seq": 3}"#, "lost message 3 of its input"),
        ("PURGE", r#"{"seq": 3}"#, "input that no checkpoint covers"),
        ("DELETE", "", "one of its streams"),
    ] {
        let site = Site::with(prepared(200), 1, "");
        site.run(&format!("feed in.csv {BARS} --batch 20"), 0);
        site.wire()
            .ask(&format!("STREAM.{request}.inorder_bars_in"), body);
        assert!(
            site.run("run --mode active --patience 1s", 1)
                .err
                .contains(cause),
            "{request}"
        );
        assert!(site.run("read", 1).err.contains(cause), "{request}");
    }
}

fn a_graph_leaves_out_late_values_only_if_it_is_told_to() {
    let (sandbox, _) = prepared(10);
    let rows = "time,kind,person,auction\n1,bid,1,1\n100,bid,1,1\n200,bid,1,1\n2,bid,1,1\n";
    sandbox.write("events.csv", rows);
    let local = "graph local events.csv --operator nexmark-q5 --order file --standbys 0";
    assert!(sandbox.run(local, 1).err.contains("came too late"));
    assert!(
        sandbox
            .run(&format!("{local} --late drop"), 0)
            .err
            .contains("left out")
    );
}

/// The server is down, so the feed has looked at its file and sent nothing when that changes.
fn a_feed_whose_file_is_cut_short_never_ends_its_input() {
    let replica = (Site::with(prepared(200), 1, ""), format!("in.csv {BARS}"));
    for (mut site, input) in [
        replica,
        (Site::with(chain(), 1, "").of_graph(), CHAIN.to_owned()),
    ] {
        let file = input.split(' ').next().unwrap();
        let whole = site.sandbox.read(file);
        site.servers.clear();
        let feed = site.start("feed", &format!("feed {input}"));
        site.hear("feed", "trying for");
        site.sandbox.write(
            file,
            &String::from_iter(whole.split_inclusive('\n').take(100)),
        );
        site.restart_servers();
        assert!(feed.status() == Some(1) && site.said("feed").contains("was changed"));
        assert_eq!(site.info("in")["state"]["last_seq"], 0);
    }
}

fn a_job_is_left_to_the_command_of_its_kind() {
    let mut site = Site::with(chain(), 1, "").of_graph();
    site.run(&format!("feed {CHAIN}"), 0);
    site.command = "replica";
    assert!(site.run("read", 2).err.contains("use `inorder graph`"));
}
