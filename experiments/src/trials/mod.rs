//! The built-in kinds of [`Trial`](crate::Trial).

mod cluster;
pub(crate) mod executor;
mod replicated;
mod stages;
#[cfg(feature = "server")]
mod web;

/// Adds all but the executor trial, which every registry has.
pub(crate) fn register(registry: &mut crate::Registry) {
    stages::register(registry);
    registry.add_trial(cluster::Cluster);
    #[cfg(feature = "server")]
    web::register(registry);
    registry.add_trial(replicated::Replicated::new(&registry.executor_trial));
}
