//! A research harness for parallel, fault-tolerant event stream processing.
