//! The flags that name a job on NATS servers.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use inorder_executors::recovery::{Definition, RemoteJob};
use inorder_nats::{ConnectError, Servers};

use super::reading::duration;
use crate::error::{Error, Result};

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
    /// Gives up when a request has failed for this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    pub patience: Duration,
}

impl Connection {
    pub fn servers(&self) -> Servers {
        let mut servers = Servers::new(&self.server);
        servers.user = self.user.clone();
        servers.password = std::env::var("NATS_PASSWORD").ok();
        servers.token = std::env::var("NATS_TOKEN").ok();
        servers.credentials = self.creds.clone();
        servers.nkey = self.nkey.clone();
        servers.tls_authority = self.tlsca.clone();
        servers.tls_certificate = self.tlscert.clone().zip(self.tlskey.clone());
        servers
    }

    pub fn open(&self) -> Result<RemoteJob> {
        Ok(RemoteJob::new(
            self.servers().connect(&self.job)?,
            self.patience,
        ))
    }

    /// Waits until a feed has defined the job.
    pub fn definition(&self, remote: &RemoteJob) -> Result<Definition> {
        let waiting = || {
            eprintln!(
                "waiting for `inorder replica feed` to create job `{}`",
                self.job
            )
        };
        Ok(remote.definition(waiting)?)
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
