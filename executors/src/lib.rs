//! Interchangeable executors for inorder's stream operators.
