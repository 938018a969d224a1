//! Web servers under load, and the `serve` command.

mod cores;
mod files;
mod load;
mod serve;
mod tally;
mod tasks;
mod trial;

pub(crate) use serve::Serve;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.add_trial(trial::Web);
    registry.add_trial(tasks::Tasks);
}
