use inorder_stm::{Error, Job, Report, State};

use crate::{Executor, Setup};

pub(crate) struct Sequential;

impl Executor for Sequential {
    fn name(&self) -> &'static str {
        "sequential"
    }

    fn help(&self) -> &'static str {
        "a plain loop on one thread: the reference for results and speed-ups"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, _: &Setup) -> Result<Report, Error> {
        job.run(state)
    }
}
