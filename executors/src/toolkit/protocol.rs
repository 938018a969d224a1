use inorder_stm::measure::Measure;
use inorder_stm::params::Param;
use inorder_stm::{Error, Executor, Job, Promise, Report, Setup, State};

/// An [`Executor`] that is one function, and so a constant. The function must take its threads, time
/// and waits from [`inorder_stm::runtime`], as it may be simulated.
///
/// ```
/// use inorder_executors::toolkit::Protocol;
/// use inorder_executors::{Promise, conformance};
///
/// const PLAIN: Protocol = Protocol::new("plain", Promise::InputOrder, "a loop", |job, state, _| job.run(state));
/// conformance::check(&PLAIN)?;
/// # Ok::<(), conformance::Failure>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Protocol {
    name: &'static str,
    promise: Promise,
    help: &'static str,
    run: Run,
    needs_hints: bool,
    params: &'static [Param],
    measures: &'static [Measure],
}

type Run = fn(&Job<'_>, &mut State, &Setup) -> Result<Report, Error>;

impl Protocol {
    /// One that needs no hints, and has no parameters or measures.
    pub const fn new(name: &'static str, promise: Promise, help: &'static str, run: Run) -> Self {
        Self {
            name,
            promise,
            help,
            run,
            needs_hints: false,
            params: &[],
            measures: &[],
        }
    }

    /// Sets [`Executor::needs_hints`].
    pub const fn with_hints(mut self) -> Self {
        self.needs_hints = true;
        self
    }

    /// Sets [`Executor::params`].
    pub const fn with_params(self, params: &'static [Param]) -> Self {
        Self { params, ..self }
    }

    /// Sets [`Executor::measures`].
    pub const fn with_measures(self, measures: &'static [Measure]) -> Self {
        Self { measures, ..self }
    }
}

impl Executor for Protocol {
    fn name(&self) -> &'static str {
        self.name
    }

    fn help(&self) -> &'static str {
        self.help
    }

    fn preserves_order(&self) -> bool {
        self.promise == Promise::InputOrder
    }

    fn promise(&self) -> Promise {
        self.promise
    }

    fn needs_hints(&self) -> bool {
        self.needs_hints
    }

    fn params(&self) -> &'static [Param] {
        self.params
    }

    fn measures(&self) -> &'static [Measure] {
        self.measures
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        (self.run)(job, state, setup)
    }
}
