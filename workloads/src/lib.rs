//! Operators, seeded generators and trace readers for inorder.
