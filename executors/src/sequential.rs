use inorder_stm::Promise;

use crate::toolkit::Protocol;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "sequential",
    Promise::InputOrder,
    "a plain loop on one thread: the reference for results and speed-ups",
    |job, state, _| job.run(state),
);
