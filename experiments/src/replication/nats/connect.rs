//! Reaching the servers that the user names.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::{ConnectOptions, ServerAddr};
use clap::Args;

use super::store::Store;
use crate::cli::reading::duration;
use crate::error::{At, Error, Result};

#[derive(Args)]
#[command(next_help_heading = "NATS")]
pub(super) struct Connection {
    /// Each server that may be used, as in nats://host:4222 or tls://host:4222
    #[arg(long, value_name = "URL[,…]", required = true, value_delimiter = ',')]
    server: Vec<String>,
    /// The job's name, of letters, digits, - and _
    #[arg(long, value_name = "NAME", value_parser = job_name)]
    job: String,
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
    patience: Duration,
}

fn job_name(text: &str) -> Result<String, &'static str> {
    let plain = text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (plain && (1..=64).contains(&text.len()))
        .then(|| text.to_owned())
        .ok_or("write 1 to 64 letters, digits, - and _")
}

impl Connection {
    /// Calls `work` on this thread, while another serves the connection.
    pub fn open(&self, work: impl FnOnce(&Store) -> Result<()>) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|cause| Error::Failed(cause.to_string()))?;
        let client = runtime.block_on(self.connect())?;
        std::thread::scope(|scope| {
            let (_working, done) = tokio::sync::oneshot::channel::<()>();
            scope.spawn(|| runtime.block_on(done));
            let jetstream = runtime
                .handle()
                .block_on(async { async_nats::jetstream::new(client) });
            work(&Store::new(
                jetstream,
                runtime.handle().clone(),
                &self.job,
                self.patience,
            ))
        })
    }

    async fn connect(&self) -> Result<async_nats::Client> {
        // No message repeats an address, which may hold a secret.
        let servers = self
            .server
            .iter()
            .map(|url| url.trim().parse::<ServerAddr>())
            .collect::<Result<Vec<_>, _>>();
        let servers = servers.map_err(|_| {
            Error::input(
                "--server",
                "write each as nats://HOST:PORT or tls://HOST:PORT",
            )
        })?;
        let mut options = ConnectOptions::new()
            .name("inorder")
            .ignore_discovered_servers();
        let in_url = |part: &str| {
            percent_encoding::percent_decode_str(part)
                .decode_utf8_lossy()
                .into_owned()
        };
        let user = self
            .user
            .clone()
            .or_else(|| servers.iter().find_map(ServerAddr::username).map(in_url));
        let password = servers
            .iter()
            .find_map(ServerAddr::password)
            .map(in_url)
            .or_else(|| std::env::var("NATS_PASSWORD").ok());
        options = match (user, password, std::env::var("NATS_TOKEN")) {
            (Some(user), Some(password), _) => options.user_and_password(user, password),
            (Some(_), None, _) if self.user.is_some() => {
                return Err(Error::input("--user", "put the password in NATS_PASSWORD"));
            }
            (Some(token), None, _) | (None, _, Ok(token)) => options.token(token),
            _ => options,
        };
        if let Some(path) = &self.creds {
            options = options.credentials_file(path).await.at(path)?;
        }
        if let Some(path) = &self.nkey {
            options = options.nkey(std::fs::read_to_string(path).at(path)?.trim().to_owned());
        }
        for path in [&self.tlsca, &self.tlscert, &self.tlskey]
            .into_iter()
            .flatten()
        {
            std::fs::File::open(path).at(path)?;
            options = options.require_tls(true);
        }
        if let Some(path) = &self.tlsca {
            options = options.add_root_certificates(path.clone());
        }
        if let Some((certificate, key)) = self.tlscert.clone().zip(self.tlskey.clone()) {
            options = options.add_client_certificate(certificate, key);
        }
        let names: Vec<_> = servers
            .iter()
            .map(|server| format!("{}:{}", server.host(), server.port()))
            .collect();
        (options.connect(servers).await).map_err(|cause| {
            Error::input(
                "--server",
                format!("cannot connect to {}: {cause}", names.join(", ")),
            )
        })
    }
}
