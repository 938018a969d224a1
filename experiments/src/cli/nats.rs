//! What `replica` and `graph` share: the flags that name a job on NATS servers, and reading it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use inorder_executors::recovery::{Definition, Identity, RemoteJob};
use inorder_executors::replication::processes;
use inorder_nats::{ConnectError, Servers};

use super::options::duration;
use crate::deployment::{PASSWORD, TOKEN};
use crate::error::{Error, Result, print};

const REDIAL: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(next_help_heading = "NATS")]
pub struct Connection {
    /// Each server that may be used, as in nats://host:4222 or tls://host:4222
    #[arg(long, value_name = "URL[,…]", required = true, value_delimiter = ',')]
    server: Vec<String>,
    /// The job's name, of letters, digits, - and _
    #[arg(long, value_name = "NAME")]
    pub job: String,
    /// Logs in as this user, with the password in NATS_PASSWORD. For a token, set NATS_TOKEN
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A credentials file, with a JWT and its key
    #[arg(long, value_name = "FILE")]
    creds: Option<PathBuf>,
    /// A file with an NKey seed
    #[arg(long, value_name = "FILE")]
    nkey: Option<PathBuf>,
    /// Requires TLS, and trusts this certificate authority
    #[arg(long, value_name = "FILE")]
    tlsca: Option<PathBuf>,
    /// Requires TLS, and presents this certificate
    #[arg(long, value_name = "FILE", requires = "tlskey")]
    tlscert: Option<PathBuf>,
    /// The key of --tlscert
    #[arg(long, value_name = "FILE", requires = "tlscert")]
    tlskey: Option<PathBuf>,
    /// Gives up when connecting or a request has failed, or a live feed has been silent, for this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    pub patience: Duration,
}

#[derive(Args)]
pub struct Keeping {
    /// On how many servers the job is kept [default: 3 where there are 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=5))]
    copies: Option<u8>,
    /// The most events in one message
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    pub batch: u32,
}

impl Keeping {
    /// 0 leaves it to the servers.
    pub fn copies(&self) -> usize {
        self.copies.unwrap_or(0).into()
    }
}

pub fn lease(text: &str) -> Result<Duration, &'static str> {
    let is_usable = |lease: &Duration| *lease >= Duration::from_millis(10);
    (Some(duration(text)?).filter(is_usable)).ok_or("it must be at least 10ms")
}

/// In one piece, since several processes may share the stream.
fn tell(note: &str) {
    let line = format!("{note}\n");
    eprint!("{line}");
}

/// Prints a job's output, and follows it to its end. While a graph gives none, `check` may end it.
pub fn print_output(
    remote: &RemoteJob,
    definition: &Definition,
    mut check: impl FnMut() -> Result<()>,
) -> Result<()> {
    print(format!("{}\n", definition.header))?;
    if !definition.is_graph() {
        return remote.output().try_for_each(|lines| print(lines?));
    }
    let graph = remote.join_graph(&definition.identity)?;
    processes::read(&graph, &mut |lines| match lines.bytes {
        [] => check(),
        bytes => print(bytes),
    })
}

impl Connection {
    pub fn servers(&self) -> Servers {
        let mut servers = Servers::new(&self.server);
        servers.user = self.user.clone();
        servers.password = std::env::var(PASSWORD).ok();
        servers.token = std::env::var(TOKEN).ok();
        servers.credentials = self.creds.clone();
        servers.nkey = self.nkey.clone();
        servers.tls_authority = self.tlsca.clone();
        servers.tls_certificate = self.tlscert.clone().zip(self.tlskey.clone());
        servers
    }

    /// Waits for a server that is not up yet.
    pub fn open(&self) -> Result<RemoteJob> {
        let (servers, start, mut has_told) = (self.servers(), Instant::now(), false);
        loop {
            match servers.connect(&self.job) {
                Err(error @ ConnectError::Unreachable { .. })
                    if start.elapsed() < self.patience =>
                {
                    if !std::mem::replace(&mut has_told, true) {
                        eprintln!("{error}; trying for {:?}", self.patience);
                    }
                    std::thread::sleep(REDIAL);
                }
                connected => return Ok(RemoteJob::new(connected?, self.patience).on_waiting(tell)),
            }
        }
    }

    /// Waits until the feed of `inorder COMMAND` has defined the job.
    pub fn definition(&self, command: &str) -> Result<(RemoteJob, Definition)> {
        let (remote, job) = (self.open()?, &self.job);
        let waiting = || eprintln!("waiting for `inorder {command} feed` to create job `{job}`");
        let definition = remote.definition(waiting)?;
        let owner = match definition.is_graph() {
            true => "graph",
            false => "replica",
        };
        match owner == command {
            true => Ok((remote, definition)),
            false => Err(self.refusal(format!("it is no {command}'s; use `inorder {owner}`"))),
        }
    }

    pub fn read(&self, command: &str) -> Result<()> {
        let (remote, definition) = self.definition(command)?;
        print_output(&remote, &definition, || Ok(()))
    }

    pub fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("job `{}`", self.job), cause)
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::JobName => Self::input("--job", error),
            ConnectError::NoPassword => Self::input("--user", "put the password in NATS_PASSWORD"),
            ConnectError::File { path, cause } => Self::input(path.display(), cause),
            ConnectError::Thread(cause) => Self::Failed(cause.to_string()),
            _ => Self::input("--server", error),
        }
    }
}

pub fn stored_identity(remote: &RemoteJob) -> Result<Option<Identity>> {
    Ok(remote.stored_definition()?.map(|stored| stored.identity))
}
