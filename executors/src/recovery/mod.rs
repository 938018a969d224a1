//! Jobs that survive the death of their process.

pub mod durable;
