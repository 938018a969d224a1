//! Faults of the servers and of the way to them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::site::{Site, eventually};
use crate::own_recovery::as_version;
use crate::recovery::{BARS, prepared};
use crate::sandbox::Sandbox;

crate::tests![
    a_reordering_feed_that_was_paused_and_killed_carries_on,
    a_message_that_a_lost_leader_only_proposed_is_sent_again,
    a_stopped_server_is_left_for_another,
    messages_are_cut_to_the_servers_max_payload,
    a_consumer_that_the_servers_never_make_is_asked_for_again,
    a_slow_link_gets_the_time_that_it_needs,
    a_server_without_jetstream_and_a_denied_permission_are_named,
    a_changed_operator_is_refused,
];

fn stored(site: &Site, stream: &str) -> u64 {
    let request = format!("STREAM.INFO.inorder_bars_{stream}");
    let info = site.wire().ask_within(Duration::from_secs(2), &request, "");
    info.and_then(|info| info["state"]["last_seq"].as_u64())
        .unwrap_or(0)
}

fn a_reordering_feed_that_was_paused_and_killed_carries_on() {
    let site = Site::with(prepared(60_000), 1, "");
    let feed = format!("feed in.csv {BARS} --batch 200");
    let first = site.start("feed", &feed);
    eventually("a message", || stored(&site, "in") > 0);
    for _ in 0..5 {
        first.signal("STOP");
        std::thread::sleep(Duration::from_millis(70));
        first.signal("CONT");
    }
    drop(first);
    let before = stored(&site, "in");
    site.run(&feed, 0);
    assert!(stored(&site, "in") > before, "the first feed had ended");
    site.run("run --mode active", 0);
    assert!(site.run("read", 0).out == site.expected);
}

fn a_message_that_a_lost_leader_only_proposed_is_sent_again() {
    let mut site = Site::new(3);
    let (replica, mut live) = (site.replica("only", "active"), site.live(3));
    site.feed_quarter(&mut live.0, 0);
    let info = site.wire().ask("STREAM.INFO.inorder_bars_in", "");
    let leader: usize = info["cluster"]["leader"].as_str().unwrap()[1..]
        .parse()
        .unwrap();
    let followers = [(leader + 1) % 3, (leader + 2) % 3];
    followers
        .iter()
        .for_each(|&follower| site.servers[follower].signal("KILL"));
    let trace = site.sandbox.read("in.csv");
    let rest = &trace.as_bytes()[trace.len() / 4..];
    std::thread::scope(|scope| {
        scope.spawn(|| live.0.pipe(rest));
        // Long enough for a retry to be refused because of its own first attempt.
        std::thread::sleep(Duration::from_secs(4));
        site.servers[leader].signal("KILL");
        followers
            .iter()
            .for_each(|&follower| site.restart_server(follower));
    });
    site.finish(live, [replica]);
}

fn a_stopped_server_is_left_for_another() {
    let mut site = Site::new(3);
    site.at += " --patience 45s";
    let (replica, mut live) = (site.replica("only", "passive"), site.live(3));
    site.feed_quarter(&mut live.0, 0);
    // Each process connects to the first server that it is given.
    site.servers[0].signal("STOP");
    (1..4).for_each(|quarter| site.feed_quarter(&mut live.0, quarter));
    site.finish(live, [replica]);
}

fn configured(rows: u64, config: &str) -> Site {
    let prepared = prepared(rows);
    prepared.0.write("server.conf", config);
    Site::with(prepared, 1, "-c server.conf")
}

fn messages_are_cut_to_the_servers_max_payload() {
    let site = configured(3000, "max_payload: 1024");
    site.run(&format!("feed in.csv {BARS}"), 0);
    site.run("run --mode active --checkpoint-interval 1ns", 0);
    assert!(
        !site
            .run("run --mode active", 0)
            .err
            .contains("after input message 0")
    );
    assert!(site.run("read", 0).out == site.expected);
}

/// Forwards each connection to the server, with `upstream` on the way there, and returns its port.
fn proxy(server: u16, upstream: fn(&TcpStream, &TcpStream) -> io::Result<()>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for near in listener.incoming().map_while(Result::ok) {
            let far = TcpStream::connect(("127.0.0.1", server)).unwrap();
            let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
            std::thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            std::thread::spawn(move || (upstream(&near, &far), far.shutdown(Shutdown::Both)));
        }
    });
    port
}

fn throttle(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    const BYTES_A_SECOND: f64 = 6000.0;
    let mut buffer = [0; 512];
    while let read @ 1.. = from.read(&mut buffer)? {
        std::thread::sleep(Duration::from_secs_f64(read as f64 / BYTES_A_SECOND));
        to.write_all(&buffer[..read])?;
    }
    Ok(())
}

const LOST_CONSUMERS: usize = 9;
static CONSUMERS_ASKED: AtomicUsize = AtomicUsize::new(0);

/// As a cluster does when it picks its dead server many times in a row. Later requests are slow:
/// each arrives only when the client has sent the next.
fn lose_consumers(from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let (mut lines, mut held) = (BufReader::new(from).lines(), String::new());
    while let Some(line) = lines.next().transpose()? {
        if !line.contains("CONSUMER.CREATE") {
            write!(to, "{line}\r\n")?;
            continue;
        }
        let body = lines.next().transpose()?.unwrap_or_default();
        let previous = std::mem::replace(&mut held, format!("{line}\r\n{body}\r\n"));
        if CONSUMERS_ASKED.fetch_add(1, SeqCst) > LOST_CONSUMERS {
            to.write_all(previous.as_bytes())?;
        }
    }
    Ok(())
}

fn a_consumer_that_the_servers_never_make_is_asked_for_again() {
    let site = Site::with(prepared(200), 1, "");
    site.run(&format!("feed in.csv {BARS}"), 0);
    site.run("run --mode active", 0);
    let port = proxy(site.port(0), lose_consumers);
    let read = format!("replica read --server 127.0.0.1:{port} --job bars");
    assert!(site.sandbox.run(&read, 0).out == site.expected);
    assert!(CONSUMERS_ASKED.load(SeqCst) > LOST_CONSUMERS);
}

fn a_slow_link_gets_the_time_that_it_needs() {
    let site = Site::with(prepared(900), 1, "");
    let port = proxy(site.port(0), throttle);
    let start = Instant::now();
    site.sandbox.run(
        &format!("replica feed in.csv {BARS} --server 127.0.0.1:{port} --job bars"),
        0,
    );
    assert_eq!(stored(&site, "in"), 2, "one message of events, and the end");
    assert!(
        start.elapsed() > Duration::from_secs(2),
        "the link was not slow"
    );
    site.run("run --mode active", 0);
    assert!(site.run("read", 0).out == site.expected);
}

/// With an hour's patience, a retry would hang the test.
fn a_server_without_jetstream_and_a_denied_permission_are_named() {
    let user = |permissions| {
        format!(
            "authorization {{ users = [{{ user: ada, password: pw, permissions: {permissions} }}] }}"
        )
    };
    let cases = [
        ("", "JetStream is not enabled on the server"),
        (
            "accounts { A { users = [{ user: ada, password: pw }] } }",
            "JetStream is not enabled",
        ),
        (
            &user("{ publish: { deny: '$JS.API.>' } }"),
            "denies this user a permission",
        ),
        (
            &user("{ publish: { deny: 'inorder.>' } }"),
            "denies this user a permission",
        ),
    ];
    for (config, cause) in cases {
        let mut site = configured(10, config);
        if config.is_empty() {
            site.launches[0].1 = format!("-a 127.0.0.1 -p {}", site.port(0));
            site.restart_servers();
        }
        site.at = site.at.replace("nats://", "nats://ada:pw@");
        let feed = site.start("feed", &format!("feed in.csv {BARS} --patience 1h"));
        assert_eq!(feed.status(), Some(2), "{config}");
        assert!(
            site.said("feed").contains(cause),
            "{config}: {}",
            site.said("feed")
        );
    }
}

fn a_changed_operator_is_refused() {
    let site = Site::with((Sandbox::outsider(), String::new()), 1, "");
    site.sandbox.write("in.csv", "key\na\n");
    let run = |version, action| as_version(&site.sandbox, version, &site.line(action));
    assert_eq!(run(1, "feed in.csv --operator seen").0, 0);
    for action in ["feed in.csv --operator seen", "run --mode active"] {
        let (status, said) = run(2, action);
        assert!(
            status == 2 && said.contains("version was `1`, and is now `2`"),
            "{said}"
        );
    }
    let (status, said) = run(1, "run --mode active --speculate false --engine plain");
    assert!(status == 0 && said.contains("plain ran"), "{said}");
}
