//! Every server model, over real sockets on loopback.

mod load;
mod protocol;
mod support;
