//! Seeded storms on the recovery code that real processes run.

mod folder;
mod remote;
#[path = "../storms/mod.rs"]
mod storms;
mod support;
