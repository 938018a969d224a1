//! A connection that blocking code can use, and that can be moved to another server.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_nats::{Client, Event, ServerAddr, ServerError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::{ConnectError, Servers};

/// The latest, and when it came.
type Denial = Arc<Mutex<Option<(Instant, String)>>>;

pub(crate) struct Connection {
    servers: Servers,
    /// The connected server is the first, unless the client has moved by itself.
    addresses: Mutex<Vec<ServerAddr>>,
    client: Mutex<Client>,
    /// A server reports a denied permission apart from the request, which it just never answers.
    denial: Denial,
    pub runtime: Handle,
    /// Dropping it ends the thread that drives the runtime.
    _alive: oneshot::Sender<()>,
}

impl Connection {
    pub fn open(servers: &Servers) -> Result<Self, ConnectError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(ConnectError::Thread)?;
        let (addresses, denial) = (servers.addresses()?, Arc::default());
        let client = runtime.block_on(dial(servers, &addresses, &denial))?;
        let (alive, dropped) = oneshot::channel();
        let handle = runtime.handle().clone();
        (std::thread::Builder::new().name("nats".to_owned()))
            .spawn(move || runtime.block_on(dropped))
            .map_err(ConnectError::Thread)?;
        Ok(Self {
            servers: servers.clone(),
            addresses: Mutex::new(addresses),
            client: Mutex::new(client),
            denial,
            runtime: handle,
            _alive: alive,
        })
    }

    pub fn client(&self) -> Client {
        self.client.lock().clone()
    }

    pub fn denial_since(&self, start: Instant) -> Option<String> {
        let latest = self.denial.lock().clone();
        latest.filter(|(at, _)| *at >= start).map(|(_, text)| text)
    }

    /// Any byte from the server counts. To provoke some, it sends a request that no one listens for.
    pub fn is_alive(&self, limit: Duration) -> bool {
        let client = self.client();
        let received = || client.statistics().in_bytes.load(Ordering::Relaxed);
        let before = received();
        let heard = async {
            while received() == before {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let provoked = async {
            drop(client.request(client.new_inbox(), "".into()).await);
            std::future::pending::<()>().await;
        };
        let either = async {
            tokio::select! { () = heard => (), () = provoked => () }
        };
        self.runtime
            .block_on(async { timeout(limit, either).await })
            .is_ok()
    }

    /// With a new client: the old one takes no command while its writes are stuck.
    pub fn reconnect(&self) {
        let mut addresses = self.addresses.lock();
        let port = self.client().server_info().port;
        let current = addresses.iter().position(|address| address.port() == port);
        addresses.rotate_left(current.unwrap_or(0) + 1);
        if let Ok(client) = self
            .runtime
            .block_on(dial(&self.servers, &addresses, &self.denial))
        {
            *self.client.lock() = client;
        }
    }
}

/// Tries the servers in their order.
async fn dial(
    servers: &Servers,
    addresses: &[ServerAddr],
    denial: &Denial,
) -> Result<Client, ConnectError> {
    let denial = Arc::clone(denial);
    let note = move |event| {
        // The probe of `is_alive` needs no permission, and guesses can be done without.
        if let Event::ServerError(ServerError::Other(text)) = event
            && text.to_lowercase().contains("permissions violation")
            && !text.to_lowercase().contains("publish to \"_inbox.")
            && !text.to_lowercase().contains("subscription to \"inorder.")
        {
            *denial.lock() = Some((Instant::now(), text));
        }
        std::future::ready(())
    };
    let options = servers
        .options(addresses)
        .await?
        .retain_servers_order()
        .event_callback(note);
    options.connect(addresses).await.map_err(|cause| {
        let names = addresses
            .iter()
            .map(|server| format!("{}:{}", server.host(), server.port()));
        ConnectError::Unreachable {
            servers: Vec::from_iter(names).join(", "),
            cause: cause.to_string(),
        }
    })
}
