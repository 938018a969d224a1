//! A test's own servers, and the processes that use them.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::PROGRAM;
use super::wire::Wire;
use crate::recovery::{BARS, prepared};
use crate::sandbox::{Printed, Sandbox};

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

impl Process {
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        Printed::by(Command::new("sh").args(["-c", &script]), 0);
    }

    pub fn pipe(&mut self, bytes: &[u8]) {
        self.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn ended(&mut self) -> Option<std::process::ExitStatus> {
        self.0.try_wait().unwrap()
    }

    #[track_caller]
    pub fn status(mut self) -> Option<i32> {
        eventually("a process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 80, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A TCP port that stays this test's while its server is down. It is below the range from which
/// the system picks, and other tests leave it alone for as long as its UDP twin is held.
pub fn reserve_port() -> UdpSocket {
    let reserve = |port| {
        let twin = UdpSocket::bind(("127.0.0.1", port)).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| twin)
    };
    (20_000..30_000).find_map(reserve).expect("a free port")
}

pub struct Site {
    pub servers: Vec<Process>,
    pub sandbox: Sandbox,
    pub expected: String,
    /// `replica`, unless set.
    pub command: &'static str,
    /// The flags that name the servers and the job.
    pub at: String,
    /// Each server's port and arguments.
    pub launches: Vec<(u16, String)>,
    /// Apart from the sandbox, in which some tests allow no change.
    server_logs: tempfile::TempDir,
    _reserved: Vec<UdpSocket>,
}

/// A failed test shows what every process said, since the folders go with it.
impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let folders = [self.sandbox.path(""), self.server_logs.path().to_owned()];
            let files = (folders.iter()).flat_map(|folder| std::fs::read_dir(folder).unwrap());
            let paths = files.map(|file| file.unwrap().path());
            for path in paths.filter(|path| path.extension() == Some("err".as_ref())) {
                let said = std::fs::read_to_string(&path).unwrap_or_default();
                // A server repeats this every second while another is down.
                let is_news = |line: &&str| !line.contains("trying to connect to route");
                let news = Vec::from_iter(said.lines().filter(is_news)).join("\n");
                eprintln!("--- {}\n{news}", path.display());
            }
        }
    }
}

impl Site {
    pub fn new(servers: usize) -> Self {
        Self::with(prepared(12_000), servers, "")
    }

    /// One server, for a trace of so many rows.
    pub fn small(rows: u64) -> Self {
        Self::with(prepared(rows), 1, "")
    }

    /// Feeds the whole trace.
    #[track_caller]
    pub fn fed(self, flags: &str) -> Self {
        self.run(&format!("feed in.csv {BARS} {flags}"), 0);
        self
    }

    pub fn configured(prepared: (Sandbox, String), config: &str) -> Self {
        prepared.0.write("server.conf", config);
        Self::with(prepared, 1, "-c server.conf")
    }

    /// One server, and a trace for the graph `chain`.
    pub fn chain() -> Self {
        Self::with(super::logins::chain(), 1, "").of_graph()
    }

    /// For the commands of `inorder graph`.
    pub fn of_graph(mut self) -> Self {
        self.command = "graph";
        self
    }

    pub fn with((sandbox, expected): (Sandbox, String), servers: usize, flags: &str) -> Self {
        let reserved = Vec::from_iter((0..2 * servers).map(|_| reserve_port()));
        let ports = Vec::from_iter(reserved.iter().map(|it| it.local_addr().unwrap().port()));
        let server_logs = tempfile::tempdir().unwrap();
        let urls = |ports: &[u16]| {
            Vec::from_iter(ports.iter().map(|port| format!("nats://127.0.0.1:{port}"))).join(",")
        };
        let line = |index: usize| {
            let (port, own) = (ports[index], urls(&[ports[servers + index]]));
            let mut line = format!("-js -a 127.0.0.1 -p {port} -n s{index} -sd s{index} {flags}");
            if servers > 1 {
                let routes = urls(&ports[servers..]);
                line += &format!(" --cluster_name test --cluster {own} --routes {routes}");
            }
            (port, line)
        };
        let mut site = Self {
            servers: Vec::new(),
            sandbox,
            expected,
            command: "replica",
            at: format!("--server {} --job bars", urls(&ports[..servers])),
            launches: (0..servers).map(line).collect(),
            server_logs,
            _reserved: reserved,
        };
        site.restart_servers();
        // In about one new cluster of fifty, a server of NATS 2.10.27 never joins.
        eventually("a whole cluster", || {
            let whole = servers == 1 || site.holds_a_copy_on_each_server();
            if !whole {
                site.servers.clear();
                for index in 0..servers {
                    let folder = site.sandbox.path(&format!("s{index}"));
                    drop(std::fs::remove_dir_all(folder));
                }
                site.restart_servers();
            }
            whole
        });
        site
    }

    fn holds_a_copy_on_each_server(&self) -> bool {
        let copies = self.servers.len();
        let config = format!(r#"{{"name": "probe", "num_replicas": {copies}}}"#);
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(20) {
            let answer = self.wire().ask_within(2, "STREAM.CREATE.probe", &config);
            if answer.is_some_and(|answer| answer["error"].is_null()) {
                return true;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        false
    }

    /// Kills any that run.
    pub fn restart_servers(&mut self) {
        self.servers.clear();
        self.servers = Vec::from_iter((0..self.launches.len()).map(|index| self.launch(index)));
    }

    pub fn restart_server(&mut self, index: usize) {
        self.servers[index] = self.launch(index);
    }

    fn launch(&self, index: usize) -> Process {
        let (port, line) = &self.launches[index];
        let log = self.server_logs.path().join(format!("{port}.err"));
        let server = Command::new(std::env::var_os(PROGRAM).unwrap())
            .args(line.split_whitespace())
            .current_dir(self.sandbox.path(""))
            .stderr(File::options().append(true).create(true).open(log).unwrap())
            .spawn();
        let server = Process(server.unwrap());
        let is_up = || TcpStream::connect(("127.0.0.1", *port)).is_ok();
        eventually("a server", is_up);
        server
    }

    pub fn port(&self, index: usize) -> u16 {
        self.launches[index].0
    }

    pub fn wire(&self) -> Wire {
        Wire::new(self.port(0))
    }

    /// What a server says of one of the job's streams.
    pub fn info(&self, stream: &str) -> serde_json::Value {
        // A cluster drops or turns down a request while the stream elects its leader.
        let request = format!("STREAM.INFO.inorder_bars_{stream}");
        let mut answer = None;
        eventually("a stream's state", || {
            answer = self.wire().ask_within(3, &request, "");
            (answer.as_ref()).is_some_and(|answer| answer["error"]["code"] != 503)
        });
        answer.unwrap()
    }

    /// The number of a stream's last message, or 0 if there is none or no stream.
    pub fn stored(&self, stream: &str) -> u64 {
        self.info(stream)["state"]["last_seq"].as_u64().unwrap_or(0)
    }

    /// Runs to the end, which must give the sequential output.
    #[track_caller]
    pub fn work_and_read(&self, flags: &str) {
        self.run(&format!("run --mode active {flags}"), 0);
        assert!(self.run(&format!("read {flags}"), 0).out == self.expected);
    }

    pub fn line(&self, action: &str) -> String {
        format!("{} {action} {}", self.command, self.at)
    }

    #[track_caller]
    pub fn run(&self, action: &str, status: i32) -> Printed {
        self.sandbox.run(&self.line(action), status)
    }

    /// Its output goes to `name.out`, and its messages to `name.err`.
    pub fn start(&self, name: &str, action: &str) -> Process {
        self.start_line(name, &self.line(action))
    }

    pub fn start_line(&self, name: &str, line: &str) -> Process {
        let [out, err] = ["out", "err"]
            .map(|end| File::create(self.sandbox.path(&format!("{name}.{end}"))).unwrap());
        let mut command = self.sandbox.command(line);
        command.stdin(Stdio::piped()).stdout(out).stderr(err);
        Process(command.spawn().unwrap())
    }

    pub fn replica(&self, name: &str, mode: &str) -> Process {
        let action = format!("run --mode {mode} --checkpoint-interval 5ms --lease 1s");
        self.start(name, &action)
    }

    pub fn said(&self, name: &str) -> String {
        self.sandbox.read(&format!("{name}.err"))
    }

    #[track_caller]
    pub fn hear(&self, name: &str, words: &str) {
        let what = format!("{name} to say {words:?}");
        eventually(&what, || self.said(name).contains(words));
    }

    /// What the process of this name has printed.
    pub fn printed(&self, name: &str) -> String {
        self.sandbox.read(&format!("{name}.out"))
    }

    /// A feed from a pipe, and a reader.
    pub fn live(&self) -> (Process, Process) {
        let feed = self.start("feed", &format!("feed - {BARS} --batch 50"));
        (feed, self.start("read", "read"))
    }

    /// Feeds one quarter of the trace, and waits until half of its outputs are there.
    #[track_caller]
    pub fn feed_quarter(&self, feed: &mut Process, quarter: usize) {
        let trace = self.sandbox.read("in.csv");
        let part = trace.len() * quarter / 4..trace.len() * (quarter + 1) / 4;
        feed.pipe(&trace.as_bytes()[part]);
        let half = self.expected.len() * (2 * quarter + 1) / 8;
        eventually("outputs", || self.printed("read").len() > half);
    }

    #[track_caller]
    pub fn finish(&self, live: (Process, Process), replicas: impl IntoIterator<Item = Process>) {
        let (mut feed, read) = live;
        drop(feed.0.stdin.take());
        for process in [feed, read].into_iter().chain(replicas) {
            assert_eq!(process.status(), Some(0));
        }
        assert!(self.printed("read") == self.expected);
    }
}
