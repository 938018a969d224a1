//! Seeded storms on the recovery code that real processes run.
//!
//! `INORDER_SEEDS=100000` sets how many each test takes, and `INORDER_SEED=17` repeats one.

mod folder;
mod remote;
mod support;
