//! `serve` as a process, and the trial that loads it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::sandbox::{Sandbox, column};

crate::tests![
    bad_usage_is_refused,
    ctrl_c_lets_a_download_finish,
    running_out_of_descriptors_is_survived,
    running_out_of_threads_is_survived,
    the_web_trial_raises_its_descriptor_limit_or_says_why_not,
];

const MODELS: [&str; 4] = ["threads", "pool", "event-loop", "staged"];

/// The binary with these arguments, after a shell has run `limits`.
fn limited(sandbox: &Sandbox, limits: &str, line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("{limits} && exec \"$0\" {line}"),
        env!("CARGO_BIN_EXE_inorder"),
    ]);
    command.current_dir(sandbox.path(""));
    command
}

struct Served {
    process: Child,
    address: String,
    _sandbox: Sandbox,
}

impl Served {
    fn start(limits: &str, flags: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("site/small", "alpha");
        sandbox.write("site/large", &"x".repeat(2 << 20));
        let mut command = limited(&sandbox, limits, &format!("serve site --listen 0 {flags}"));
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let port = url
            .strip_prefix("http://127.0.0.1:")
            .unwrap()
            .trim_end_matches('/');
        Self {
            process,
            address: format!("127.0.0.1:{port}"),
            _sandbox: sandbox,
        }
    }

    fn ask(&self, name: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(90)))
            .unwrap();
        stream
            .write_all(format!("GET /{name} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes())
            .unwrap();
        stream
    }

    fn recovers(&self) {
        let serves = |_| {
            std::thread::sleep(Duration::from_millis(10));
            status(&self.ask("small")) == "200"
        };
        assert!((0..1000).any(serves));
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn status(mut stream: &TcpStream) -> String {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

fn bad_usage_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("serve . --listen {}", taken.local_addr().unwrap());
    for (line, cause) in [
        ("serve missing --listen 0", "missing: cannot serve"),
        ("serve file --listen 0", "file: cannot serve"),
        ("serve . --model stages", "staged"),
        ("serve . --listen 70000", "write an IP address and a port"),
        (&listen, "cannot listen here"),
        (
            "serve . --listen 0 --set workers=3",
            "a parameter of pool, and not of staged",
        ),
        (
            "serve . --listen 0 --set cache_md=3",
            "the nearest is `cache_mb`",
        ),
        ("serve . --listen 0 --set cpu=3", "`cpu` must be a duration"),
        ("run web --set duration=0", "`duration` must be above 0"),
    ] {
        sandbox.refuses(line, cause);
    }
}

fn ctrl_c_lets_a_download_finish() {
    for model in MODELS.iter().filter(|_| cfg!(unix)) {
        let mut served = Served::start("true", &format!("--model {model} --set disk_delay=15ms"));
        let (mut stream, mut rest) = (served.ask("large"), Vec::new());
        assert_eq!(status(&stream), "200");
        let interrupt = format!("kill -INT {}", served.process.id());
        Command::new("sh")
            .args(["-c", &interrupt])
            .status()
            .unwrap();
        stream.read_to_end(&mut rest).unwrap();
        assert!(rest.ends_with(&vec![b'x'; 2 << 20]), "{model}");
        assert!(served.process.wait().unwrap().success(), "{model}");
    }
}

fn running_out_of_descriptors_is_survived() {
    for model in MODELS.iter().filter(|_| cfg!(unix)) {
        let served = Served::start("ulimit -n 24", &format!("--model {model}"));
        // Half as many again as fit. The last is accepted only once others have left.
        let crowd: Vec<_> = (0..36).map(|_| served.ask("small")).collect();
        std::thread::sleep(Duration::from_millis(50));
        for stream in crowd {
            assert!(matches!(&*status(&stream), "200" | "503"), "{model}");
        }
        served.recovers();
    }
}

fn running_out_of_threads_is_survived() {
    if cfg!(target_os = "linux") {
        // Two such stacks fit in this much address space, and three don't.
        let served = Served::start(
            "ulimit -v 3000000",
            "--model threads --set stack_kb=1048576",
        );
        let crowd: Vec<_> = (0..4).map(|_| served.ask("small")).collect();
        assert_eq!([status(&crowd[0]), status(&crowd[3])], ["200", "503"]);
        drop(crowd);
        served.recovers();
    }
}

fn the_web_trial_raises_its_descriptor_limit_or_says_why_not() {
    if cfg!(not(unix)) {
        return;
    }
    let sandbox = Sandbox::new();
    let spec = "format = 1\ntrial = 'web'\nrepeats = 1\n\
        fixed = { files = 5, reconnect = 3, miss_share = 0.5, warm_up = '10ms', duration = '200ms' }\n\
        sweep = { clients = [100, 300], model = ['threads', 'pool', 'event-loop', 'staged'] }";
    sandbox.write("load.toml", spec);
    let ran = limited(
        &sandbox,
        "ulimit -Sn 64 && ulimit -Hn 512",
        "run load.toml --out out",
    )
    .output()
    .unwrap();
    assert!(ran.status.success(), "{ran:?}");
    let runs = sandbox.csv("out/load/runs.csv");
    assert_eq!(column(&runs, "status").len(), 8);
    for run in runs {
        if run["clients"] == "300" {
            assert!(
                run["status"] == "unsupported" && run["reason"].contains("ulimit -Hn"),
                "{run:?}"
            );
        } else {
            assert!(
                run["status"] == "ok" && run["errors"] == "0" && run["requests"] != "0",
                "{run:?}"
            );
        }
    }
}
