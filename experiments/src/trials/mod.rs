//! The built-in kinds of [`Trial`].

mod cluster;
pub(crate) mod executor;
mod replicated;
mod stages;
#[cfg(feature = "server")]
mod web;

use crate::Trial;

/// All but `executor`, whose workloads and executors they use too.
pub(crate) fn beside(executor: &executor::ExecutorTrial) -> Vec<Box<dyn Trial>> {
    let mut trials = stages::trials(&executor.executors);
    trials.push(Box::new(cluster::Cluster));
    #[cfg(feature = "server")]
    trials.extend([Box::new(web::Web) as _, Box::new(web::Tasks) as _]);
    trials.push(Box::new(replicated::Replicated::new(executor)));
    trials
}
