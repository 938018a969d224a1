//! Order-preserving speculative execution of stateful stream operators.
