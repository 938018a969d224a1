//! One HTTP service under four models of concurrency.
