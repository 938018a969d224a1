//! Acyclic graphs of operators, run on stages.
