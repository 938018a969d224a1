//! Web servers under load.

mod cores;
mod files;
mod load;
mod settings;
mod statistics;
mod tasks;
mod trial;

pub use tasks::Tasks;
pub use trial::Web;
