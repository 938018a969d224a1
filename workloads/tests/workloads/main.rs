//! The crate through its public API. The `inorder` package runs the same on every executor.

mod checker;
mod generators;
mod graphs;
mod operators;
mod reader;
mod streaming;
mod support;
mod timing;
