//! An event channel between producers and consumers that don't know each other.
