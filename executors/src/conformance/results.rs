//! What a run came to, and how two runs differ.

use std::fmt::Debug;

use inorder_stm::stream::Emitted;

use super::failure::{Failure, require};

#[derive(PartialEq)]
pub(super) struct Results<T> {
    pub(super) outputs: Vec<Emitted<T>>,
    pub(super) state_digest: u64,
}

impl<T: PartialEq + Debug> Results<T> {
    /// `whose` names the run that gave `expected`, as in "the sequential run's".
    pub(super) fn require_same(&self, expected: &Self, whose: &str) -> Result<(), Failure> {
        let show = |output: Option<&Emitted<T>>| match output {
            None => "nothing".to_owned(),
            Some(output) if output.event == u64::MAX => {
                format!("{:?} from the end-of-stream call", output.value)
            }
            Some(output) => format!("{:?} from event {}", output.value, output.event),
        };
        for index in 0..self.outputs.len().max(expected.outputs.len()) {
            let (found, wanted) = (self.outputs.get(index), expected.outputs.get(index));
            require(found == wanted, || {
                let (found, wanted) = (show(found), show(wanted));
                format!("output {index} differs from {whose}: {found} in place of {wanted}")
            })?;
        }
        require(self.state_digest == expected.state_digest, || {
            format!("the final state differs from {whose}")
        })
    }
}
