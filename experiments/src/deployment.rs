//! A graph's processes and their server, as children that cannot outlive this process.
//!
//! Each child is this program again, and ends when its standard input does. That happens however
//! this process dies, so not even SIGKILL leaves one behind.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use inorder_executors::replication::processes::Settings;

use crate::Value;

/// Names the server's program, in place of a search.
const PROGRAM: &str = "INORDER_NATS_SERVER";
pub const HOW_TO_GET_A_SERVER: &str = "there is no nats-server on the PATH; install it (apt install nats-server, brew install nats-server, or from nats.io/download), or name it in INORDER_NATS_SERVER";

/// Debian keeps it in `sbin`, which is beside a user's PATH and not on it.
pub fn server_program() -> Option<PathBuf> {
    if let Some(given) = std::env::var_os(PROGRAM) {
        return Some(PathBuf::from(given)).filter(|program| program.is_file());
    }
    let name = format!("nats-server{}", std::env::consts::EXE_SUFFIX);
    std::env::split_paths(&std::env::var_os("PATH")?)
        .filter(|folder| folder.is_absolute())
        .flat_map(|folder| {
            [
                folder.join(&name),
                folder.with_file_name("sbin").join(&name),
            ]
        })
        .find(|program| program.is_file())
}

fn this_program(subcommand: &str) -> io::Result<Command> {
    let mut command = crate::measure::program::command()?;
    command.args(["graph", subcommand]).stdin(Stdio::piped());
    Ok(command)
}

/// A process that tidies up when this is dropped, or this process dies.
pub struct Guard(Child);

impl Guard {
    fn start(mut command: Command) -> io::Result<Self> {
        // A group of its own keeps a terminal's Ctrl-C from it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdout(Stdio::piped()).spawn().map(Self)
    }

    /// Starts a server on loopback, with its files in a temporary folder, and returns its address.
    pub fn of_own_server(program: PathBuf) -> io::Result<(Self, String)> {
        let mut command = this_program("own-server")?;
        command.arg(program);
        let mut guard = Self::start(command)?;
        let output = guard.0.stdout.take().expect("it is piped");
        let address = BufReader::new(output).lines().next();
        Ok((
            guard,
            address.ok_or_else(|| io::Error::other("nats-server did not start"))??,
        ))
    }

    /// Removes the job that these flags name.
    pub fn of_job(flags: &[OsString]) -> io::Result<Self> {
        let mut command = this_program("remove")?;
        command.args(flags).args(["--tethered", "--patience=5s"]);
        Self::start(command)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes its input first. It fails only if the process is gone.
        let _ = self.0.wait();
    }
}

/// The arguments after `inorder graph node`. Groups count from 1 there.
pub fn node_arguments(job: &[OsString], group: usize, settings: &Settings) -> Vec<OsString> {
    let own = [
        format!("--group={}", group + 1),
        format!("--threads={}", settings.threads),
        format!("--speculate={}", settings.speculate),
        format!("--log-latency={}", Value::from(settings.log_latency)),
        format!("--lease={}", Value::from(settings.lease)),
    ];
    job.iter().cloned().chain(own.map(OsString::from)).collect()
}

/// A process of one group. It is killed when dropped.
pub struct NodeProcess(pub Child);

impl NodeProcess {
    pub fn start(arguments: &[OsString], messages: Stdio) -> io::Result<Self> {
        let mut command = this_program("node")?;
        command.args(arguments).arg("--tethered");
        command
            .stdout(Stdio::null())
            .stderr(messages)
            .spawn()
            .map(Self)
    }
}

impl Drop for NodeProcess {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
