//! Web servers under load.

mod cores;
mod files;
mod load;
mod settings;
mod statistics;
mod tasks;
mod trial;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.add_trial(trial::Web);
    registry.add_trial(tasks::Tasks);
}
