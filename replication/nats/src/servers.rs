//! Reaching the servers that the user names.

use std::io;
use std::path::{Path, PathBuf};

use async_nats::{ConnectOptions, ServerAddr};
use inorder_executors::recovery::broker::Broker;

use crate::broker::JetStream;
use crate::connection::Connection;

/// The servers that may be used, and how to log in. Others that a cluster advertises are ignored.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Servers {
    /// Each like `nats://host:4222` or `tls://host:4222`, perhaps with a user and a password, or a
    /// token, before the host.
    pub urls: Vec<String>,
    /// It takes the place of a user in the URLs.
    pub user: Option<String>,
    /// For a user whose URL has none.
    pub password: Option<String>,
    /// Used when there is no user.
    pub token: Option<String>,
    /// A file with a JWT and its key.
    pub credentials: Option<PathBuf>,
    /// A file with an NKey seed.
    pub nkey: Option<PathBuf>,
    /// Requires TLS, and trusts the certificate authority in this file.
    pub tls_authority: Option<PathBuf>,
    /// Requires TLS, and presents the certificate and the key in these files.
    pub tls_certificate: Option<(PathBuf, PathBuf)>,
}

/// Why no connection was made. No message repeats a URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The job's name would not be one word of a subject.
    #[error("write 1 to 64 letters, digits, - and _")]
    JobName,
    /// A URL cannot be read, or there is none.
    #[error("write each as nats://HOST:PORT or tls://HOST:PORT")]
    Url,
    /// There is a user, and no password.
    #[error("the user has no password")]
    NoPassword,
    /// A file of credentials or for TLS cannot be read.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// No server let us in.
    #[error("cannot connect to {servers}: {cause}")]
    Unreachable {
        /// Their hosts and ports.
        servers: String,
        /// What the last one said.
        cause: String,
    },
    /// The connection's thread could not start.
    #[error(transparent)]
    Thread(io::Error),
}

impl Servers {
    /// Servers that ask for no login beyond what their URLs hold.
    pub fn new(urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            urls: urls.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Connects, for the job of this name.
    pub fn connect(&self, job: &str) -> Result<impl Broker + use<>, ConnectError> {
        check_job_name(job)?;
        Ok(JetStream::new(Connection::open(self)?, job))
    }

    pub(crate) fn addresses(&self) -> Result<Vec<ServerAddr>, ConnectError> {
        let parsed: Result<Vec<ServerAddr>, _> =
            self.urls.iter().map(|url| url.trim().parse()).collect();
        parsed
            .ok()
            .filter(|addresses| !addresses.is_empty())
            .ok_or(ConnectError::Url)
    }

    pub(crate) async fn options(
        &self,
        addresses: &[ServerAddr],
    ) -> Result<ConnectOptions, ConnectError> {
        let decoded = |part: &str| {
            percent_encoding::percent_decode_str(part)
                .decode_utf8_lossy()
                .into_owned()
        };
        let user = (self.user.clone())
            .or_else(|| addresses.iter().find_map(ServerAddr::username).map(decoded));
        let password = (addresses.iter().find_map(ServerAddr::password).map(decoded))
            .or_else(|| self.password.clone());
        let options = ConnectOptions::new()
            .name("inorder")
            .ignore_discovered_servers();
        let mut options = match (user, password, self.token.clone()) {
            (Some(user), Some(password), _) => options.user_and_password(user, password),
            (Some(_), None, _) if self.user.is_some() => return Err(ConnectError::NoPassword),
            (Some(token), None, _) | (None, _, Some(token)) => options.token(token),
            (None, _, None) => options,
        };
        if let Some(path) = &self.credentials {
            options = options
                .credentials_file(path)
                .await
                .map_err(unreadable(path))?;
        }
        if let Some(path) = &self.nkey {
            options = options.nkey(
                std::fs::read_to_string(path)
                    .map_err(unreadable(path))?
                    .trim()
                    .to_owned(),
            );
        }
        let pair = self
            .tls_certificate
            .iter()
            .flat_map(|(certificate, key)| [certificate, key]);
        for path in self.tls_authority.iter().chain(pair) {
            std::fs::File::open(path).map_err(unreadable(path))?;
            options = options.require_tls(true);
        }
        if let Some(path) = &self.tls_authority {
            options = options.add_root_certificates(path.clone());
        }
        if let Some((certificate, key)) = self.tls_certificate.clone() {
            options = options.add_client_certificate(certificate, key);
        }
        Ok(options)
    }
}

pub(crate) fn check_job_name(job: &str) -> Result<(), ConnectError> {
    let is_plain = job
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=64).contains(&job.len()))
        .then_some(())
        .ok_or(ConnectError::JobName)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> ConnectError {
    |cause| ConnectError::File {
        path: path.to_owned(),
        cause,
    }
}
