//! Keeps the jobs of [`inorder_replication::recovery`] on NATS JetStream: a single server of 2.9
//! or later, or a cluster of 2.10.23 or later.
//!
//! This crate makes single requests, and says what their failures mean. Retries, checkpoints and
//! leases are [`RemoteJob`](inorder_replication::recovery::RemoteJob)'s, which simulations prove.
//!
//! ```no_run
//! use std::time::Duration;
//! use inorder_replication::recovery::RemoteJob;
//! use inorder_nats::Servers;
//!
//! let broker = Servers::new(["nats://127.0.0.1:4222"]).connect("bars")?;
//! let job = RemoteJob::new(broker, Duration::from_secs(60));
//! println!("{}", job.definition(|| eprintln!("waiting for a feed"))?.header);
//! for lines in job.output() {
//!     print!("{}", String::from_utf8(lines?)?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod broker;
mod connection;
mod servers;
mod streams;
mod subscription;
mod topic;

pub use servers::{ConnectError, Servers};
