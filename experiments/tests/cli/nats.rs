//! `inorder replica`, on servers that each test starts on loopback. `scripts/test-nats.sh` runs these.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::recovery::{BARS, prepared};
use crate::sandbox::Sandbox;

/// Names the server's program. Without it these tests are left out.
pub const PROGRAM: &str = "INORDER_NATS_SERVER";

crate::tests![
    active_replicas_are_killed_and_rejoin,
    a_standby_takes_over_from_a_killed_and_from_a_paused_primary,
    one_server_of_three_is_killed,
    a_feed_carries_on_and_another_jobs_is_refused,
    a_diverging_replica_is_reported,
    passwords_and_tls_are_used,
];

const ROWS: usize = 12_000;

/// Killed when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

impl Process {
    fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.0.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    #[track_caller]
    fn status(mut self) -> Option<i32> {
        eventually("a process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(80),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

struct Site {
    servers: Vec<Process>,
    sandbox: Sandbox,
    expected: String,
    /// The flags that name the servers and the job.
    at: String,
}

impl Site {
    fn new(servers: usize) -> Self {
        Self::with(prepared(ROWS as u64), servers, "")
    }

    fn with((sandbox, expected): (Sandbox, String), servers: usize, flags: &str) -> Self {
        let listeners: Vec<_> = (0..2 * servers)
            .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
            .collect();
        let ports: Vec<_> = listeners
            .into_iter()
            .map(|listener| listener.local_addr().unwrap().port())
            .collect();
        let urls = |ports: &[u16]| {
            Vec::from_iter(ports.iter().map(|port| format!("nats://127.0.0.1:{port}"))).join(",")
        };
        let start = |index: usize| {
            let mut line = format!(
                "-js -a 127.0.0.1 -p {} -n s{index} -sd s{index} {flags}",
                ports[index]
            );
            if servers > 1 {
                line += &format!(
                    " --cluster_name test --cluster {} --routes {}",
                    urls(&[ports[servers + index]]),
                    urls(&ports[servers..])
                );
            }
            let mut server = Command::new(std::env::var_os(PROGRAM).unwrap());
            let server = Process(
                server
                    .args(line.split_whitespace())
                    .current_dir(sandbox.path(""))
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            eventually("a server", || {
                TcpStream::connect(("127.0.0.1", ports[index])).is_ok()
            });
            server
        };
        let at = format!("--server {} --job bars", urls(&ports[..servers]));
        Self {
            servers: (0..servers).map(start).collect(),
            sandbox,
            expected,
            at,
        }
    }

    fn line(&self, action: &str) -> String {
        format!("replica {action} {}", self.at)
    }

    /// Its output goes to `name.out`, and its messages to `name.err`.
    fn start(&self, name: &str, action: &str) -> Process {
        let [out, err] = ["out", "err"]
            .map(|end| File::create(self.sandbox.path(&format!("{name}.{end}"))).unwrap());
        Process(
            self.sandbox
                .command(&self.line(action))
                .stdin(Stdio::piped())
                .stdout(out)
                .stderr(err)
                .spawn()
                .unwrap(),
        )
    }

    fn replica(&self, name: &str, mode: &str) -> Process {
        self.start(
            name,
            &format!("run --mode {mode} --checkpoint-interval 5ms --lease 1s"),
        )
    }

    fn said(&self, name: &str) -> String {
        self.sandbox.read(&format!("{name}.err"))
    }

    #[track_caller]
    fn hear(&self, name: &str, words: &str) {
        eventually(&format!("{name} to say {words:?}"), || {
            self.said(name).contains(words)
        });
    }

    /// A feed from a pipe, and a reader.
    fn live(&self, copies: usize) -> (Process, Process) {
        (
            self.start(
                "feed",
                &format!("feed - {BARS} --batch 50 --copies {copies}"),
            ),
            self.start("read", "read"),
        )
    }

    /// Feeds one quarter of the trace, and waits until half of its outputs are there.
    #[track_caller]
    fn feed_quarter(&self, feed: &mut Process, quarter: usize) {
        let trace = self.sandbox.read("in.csv");
        let part = trace.len() * quarter / 4..trace.len() * (quarter + 1) / 4;
        feed.0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&trace.as_bytes()[part])
            .unwrap();
        eventually("outputs", || {
            self.sandbox.read("read.out").len() > self.expected.len() * (2 * quarter + 1) / 8
        });
    }

    #[track_caller]
    fn finish(
        &self,
        (mut feed, read): (Process, Process),
        replicas: impl IntoIterator<Item = Process>,
    ) {
        drop(feed.0.stdin.take());
        for process in [feed, read].into_iter().chain(replicas) {
            assert_eq!(
                process.status(),
                Some(0),
                "{}{}",
                self.said("feed"),
                self.said("read")
            );
        }
        assert!(
            self.sandbox.read("read.out") == self.expected,
            "the output is not the sequential one"
        );
    }
}

fn active_replicas_are_killed_and_rejoin() {
    let site = Site::new(1);
    let (first, second, mut live) = (
        site.replica("first", "active"),
        site.replica("second", "active"),
        site.live(1),
    );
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
    assert!(
        !site.said("fourth").contains("after input message 0"),
        "no state was transferred"
    );
    let finished = ["third", "fourth"].map(|name| site.said(name));
    assert!(
        finished
            .iter()
            .any(|said| !said.contains(" 0 output messages")),
        "no output was compared: {finished:?}"
    );
}

fn a_standby_takes_over_from_a_killed_and_from_a_paused_primary() {
    let site = Site::new(1);
    let (first, mut live) = (site.replica("first", "passive"), site.live(1));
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

/// Each server in turn, so that every stream loses its leader once.
fn one_server_of_three_is_killed() {
    let kill = |victim| {
        let mut site = Site::new(3);
        let mode = ["active", "passive", "active"][victim];
        let (replicas, mut live) = (
            ["first", "second"].map(|name| site.replica(name, mode)),
            site.live(3),
        );
        site.feed_quarter(&mut live.0, 0);
        site.servers.remove(victim);
        (1..4).for_each(|quarter| site.feed_quarter(&mut live.0, quarter));
        site.finish(live, replicas);
    };
    std::thread::scope(|scope| (0..3).for_each(|victim| drop(scope.spawn(move || kill(victim)))));
}

fn a_feed_carries_on_and_another_jobs_is_refused() {
    let site = Site::new(1);
    let (feed, run) = (
        format!("feed in.csv {BARS} --batch 3"),
        |action: &str, status| site.sandbox.run(&site.line(action), status),
    );
    let (first, read, replica) = (
        site.start("feed", &feed),
        site.start("read", "read"),
        site.replica("only", "active"),
    );
    eventually("outputs", || {
        site.sandbox.read("read.out").lines().count() > 1
    });
    drop(first);
    site.finish((site.start("feed", &feed), read), [replica]);
    run(&feed, 0);
    run("run --mode active", 0);
    assert!(run("read", 0).out == site.expected);
    assert!(
        run(&feed.replace("window=5s", "window=6s"), 2)
            .err
            .contains("another job: window was `5s`")
    );
    assert!(
        run(&feed.replace("batch 3", "batch 4"), 2)
            .err
            .contains("begun with --batch 3")
    );
    assert!(
        run(&format!("{feed} --copies 3"), 2)
            .err
            .contains("--copies 3")
    );
    run("remove", 0);
    assert!(run("remove", 2).err.contains("no such job"));
}

/// The test stands in for a replica that has published something else.
fn a_diverging_replica_is_reported() {
    let site = Site::new(1);
    site.sandbox
        .run(&site.line(&format!("feed in.csv {BARS}")), 0);
    let server = site
        .at
        .split(' ')
        .nth(1)
        .unwrap()
        .trim_start_matches("nats://");
    let mut stranger = TcpStream::connect(server).unwrap();
    stranger
        .write_all(b"CONNECT {}\r\nPUB inorder.bars.out 6\r\nwrong\n\r\n")
        .unwrap();
    let _read = site.start("read", "read");
    eventually("the wrong output", || {
        site.sandbox.read("read.out").contains("wrong")
    });
    assert!(
        site.sandbox
            .run(&site.line("run --mode active"), 1)
            .err
            .contains("replicas diverged")
    );
}

fn passwords_and_tls_are_used() {
    let prepared = prepared(500);
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(certify.split_whitespace())
            .current_dir(prepared.0.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    let mut site = Site::with(
        prepared,
        1,
        "--user ada --pass s3/cret --tls --tlscert cert.pem --tlskey key.pem",
    );
    let feed = site.line(&format!("feed in.csv {BARS}"));
    site.sandbox
        .refuses(&format!("{feed} --tlsca cert.pem"), "authorization");
    site.at = site.at.replace("nats://", "nats://ada:s3%2Fcret@");
    let untrusted = site.sandbox.run(&site.line("read"), 2).err;
    assert!(
        untrusted.contains("cannot connect") && !untrusted.contains("cret"),
        "{untrusted}"
    );
    let mut by_flags = site
        .sandbox
        .command(&format!("{feed} --tlsca cert.pem --user ada"));
    assert!(
        by_flags
            .env("NATS_PASSWORD", "s3/cret")
            .output()
            .unwrap()
            .status
            .success()
    );
    site.sandbox
        .run(&site.line("run --mode passive --tlsca cert.pem"), 0);
    assert!(site.sandbox.run(&site.line("read --tlsca cert.pem"), 0).out == site.expected);
}
