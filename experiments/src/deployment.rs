//! A graph's processes and their server, as children that cannot outlive this process.
//!
//! Each child is this program again, and ends when its standard input does. That happens however
//! this process dies, so not even SIGKILL leaves one behind.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use inorder_executors::replication::processes::Settings;
use inorder_nats::{ConnectError, Servers};

use crate::Value;

/// Names the server's program, in place of a search.
const PROGRAM: &str = "INORDER_NATS_SERVER";
pub const HOW_TO_GET_A_SERVER: &str = "there is no nats-server on the PATH; install it (apt install nats-server, brew install nats-server, or from nats.io/download), or name it in INORDER_NATS_SERVER";

pub const PASSWORD: &str = "NATS_PASSWORD";
pub const TOKEN: &str = "NATS_TOKEN";
/// Unless `--patience` says otherwise.
pub const PATIENCE: Duration = Duration::from_secs(60);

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
    let mut command = crate::program::command()?;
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
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes its input first. It fails only if the process is gone.
        let _ = self.0.wait();
    }
}

/// What another process needs to reach a job.
pub struct JobAddress {
    pub flags: Vec<OsString>,
    /// A variable and its value. Unlike an argument, that is hidden from other users.
    pub secret: Option<(&'static str, String)>,
}

impl JobAddress {
    pub const FLAGS: [&str; 9] = [
        "--server",
        "--job",
        "--user",
        "--creds",
        "--nkey",
        "--tlsca",
        "--tlscert",
        "--tlskey",
        "--patience",
    ];

    pub fn new(servers: &Servers, job: &str, patience: Duration) -> Result<Self, ConnectError> {
        let servers = servers.with_login_apart()?;
        let (certificate, key) = servers.tls_certificate.unzip();
        let values: [Option<OsString>; 9] = [
            Some(servers.urls.join(",").into()),
            Some(job.into()),
            servers.user.map(Into::into),
            servers.credentials.map(Into::into),
            servers.nkey.map(Into::into),
            servers.tls_authority.map(Into::into),
            certificate.map(Into::into),
            key.map(Into::into),
            (patience != PATIENCE).then(|| Value::from(patience).to_string().into()),
        ];
        let joined = |(flag, value): (&str, Option<OsString>)| {
            Some(OsString::from_iter([flag.into(), "=".into(), value?]))
        };
        Ok(Self {
            flags: Self::FLAGS
                .into_iter()
                .zip(values)
                .filter_map(joined)
                .collect(),
            secret: (Some(PASSWORD).zip(servers.password)).or(Some(TOKEN).zip(servers.token)),
        })
    }

    fn command(&self, subcommand: &str) -> io::Result<Command> {
        let mut command = this_program(subcommand)?;
        command.arg("--tethered").envs(self.secret.clone());
        Ok(command)
    }

    /// Removes the job in the end.
    pub fn guard(&self) -> io::Result<Guard> {
        let mut command = self.command("remove")?;
        command.args(&self.flags);
        Guard::start(command)
    }

    /// The arguments after `inorder graph node`. Groups count from 1 there.
    pub fn node_arguments(&self, group: usize, settings: &Settings) -> Vec<OsString> {
        let own = [
            format!("--group={}", group + 1),
            format!("--threads={}", settings.threads),
            format!("--speculate={}", settings.speculate),
            format!("--log-latency={}", Value::from(settings.log_latency)),
            format!("--lease={}", Value::from(settings.lease)),
        ];
        (self.flags.iter().cloned().chain(own.map(OsString::from))).collect()
    }

    pub fn start_node(
        &self,
        group: usize,
        settings: &Settings,
        messages: Stdio,
    ) -> io::Result<NodeProcess> {
        let mut command = self.command("node")?;
        command.args(self.node_arguments(group, settings));
        let child = command.stdout(Stdio::null()).stderr(messages).spawn();
        child.map(NodeProcess)
    }
}

/// A process of one group. It is killed when dropped.
pub struct NodeProcess(pub Child);

impl Drop for NodeProcess {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
