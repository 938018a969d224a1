//! Passive replication of a tree of different operators.

use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::stream::{Batch, Notice, Pull, Request, Source};
use inorder_stm::{
    BoxError, Error, Executor, Job, Operator, Report, Schema, Setup, Speculative, State,
};

use super::cluster::{self, Arrival, Member, Origin};
use super::executor::ENGINE;
use super::faults::Faults;
use super::upstream::{Admitted, Tap};
use crate::protocol::passive::fed_job::FedJob;
use crate::protocol::passive::primary::Logic;
use crate::protocol::passive::records::{Decision, Taken};

type Values<T> = Arc<[T]>;

/// Sources and operators that feed one sink under passive replication, with speculative outputs
/// travelling from one operator to the next.
///
/// Each operator takes its inputs as they come, and stamps them with its own clock. Recovery
/// repeats both decisions. All share one type of value, so use an enum for several. For
/// fan-out, or outputs that are the same on every run, give `passive` a
/// [`Dataflow`](inorder_stages::dataflow::Dataflow).
///
/// ```
/// use inorder_replication::{Flow, on_engines};
/// use inorder_stm::params::Params;
/// use inorder_stm::{Array, Context, Executor, Operator, Reject, Schema, Setup, stream};
///
/// struct Total(Array<u64>);
/// impl Operator for Total {
///     type Event = u64;
///     type Output = u64;
///     fn process(&self, amount: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
///         let total = *self.0.get(cx, 0) + amount;
///         self.0.put(cx, 0, total);
///         cx.emit(total);
///         Ok(())
///     }
/// }
///
/// let mut schema = Schema::new();
/// let total = Total(schema.array("total", 1, 0));
/// let mut params = Params::new(on_engines([])[0].params());
/// params.set("crashes", "1")?;
/// params.set("crash_after", "1")?;
///
/// let inputs = [Flow::source(stream::slice(&[1, 2])), Flow::source(stream::slice(&[10]))];
/// let mut totals = Vec::new();
/// Flow::operator(&total, schema, inputs).run(&Setup::new(2, params), |&total| Ok(totals.push(total)))?;
/// assert_eq!((totals.len(), totals[2]), (3, 13));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Flow<'a, T> {
    taps: Vec<Tap<'a, Values<T>>>,
    /// Each after those that feed it.
    operators: Vec<Step<'a, T>>,
    engine: Arc<dyn Executor>,
}

struct Step<'a, T> {
    fed: FedJob<'a, T, T>,
    schema: Schema,
    inputs: Vec<Origin>,
}

impl<'a, T: Clone + Send + Sync + 'static> Flow<'a, T> {
    /// The events of a source, which are kept until a checkpoint covers them.
    pub fn source<S: Source<T> + 'a>(mut source: S) -> Self {
        let mut batch = S::Batch::default();
        let tap = move |max| match source
            .pull(&mut batch, Request::up_to(max))
            .map_err(Error::Source)?
        {
            Pull::Ready => {
                batch.decode().map_err(Error::Source)?;
                Ok(Some(Admitted {
                    payload: batch.events().into(),
                    events: batch.events().len(),
                    bytes: batch.size_in_bytes(),
                    last: false,
                }))
            }
            pull => Ok((pull == Pull::End).then(|| Admitted {
                payload: Values::default(),
                events: 0,
                bytes: 0,
                last: true,
            })),
        };
        Self {
            taps: vec![Box::new(tap)],
            operators: Vec::new(),
            engine: Arc::new(Speculative),
        }
    }

    /// The outputs of an operator that takes the union of `inputs`.
    pub fn operator<O: Operator<Event = T, Output = T>>(
        operator: &'a O,
        schema: Schema,
        inputs: impl IntoIterator<Item = Self>,
    ) -> Self {
        let mut flow = Self {
            taps: Vec::new(),
            operators: Vec::new(),
            engine: Arc::new(Speculative),
        };
        let mut origins = Vec::new();
        for mut input in inputs {
            let shift = |origin| match origin {
                Origin::Source(index) => Origin::Source(index + flow.taps.len()),
                Origin::Operator(index) => Origin::Operator(index + flow.operators.len()),
            };
            origins.push(shift(
                input
                    .operators
                    .len()
                    .checked_sub(1)
                    .map_or(Origin::Source(0), Origin::Operator),
            ));
            (input.operators.iter_mut().flat_map(|step| &mut step.inputs))
                .for_each(|origin| *origin = shift(*origin));
            flow.taps.append(&mut input.taps);
            flow.operators.append(&mut input.operators);
        }
        flow.operators.push(Step {
            fed: FedJob::new(operator),
            schema,
            inputs: origins,
        });
        flow
    }

    /// Runs every operator on this executor, in place of `speculative`.
    pub fn on_engine(self, engine: Arc<dyn Executor>) -> Self {
        Self { engine, ..self }
    }

    /// Runs to the end of all sources, with the parameters of `passive`, and gives `sink` each
    /// final output. A failure stops the run at once, with earlier outputs perhaps undelivered.
    pub fn run(
        self,
        setup: &Setup,
        sink: impl FnMut(&T) -> Result<(), BoxError> + Send,
    ) -> Result<Report, Error> {
        self.run_watched(setup, sink, |_| ())
    }

    /// Like [`Flow::run`], and tells `watch` of outputs before they are final.
    pub fn run_watched(
        self,
        setup: &Setup,
        mut sink: impl FnMut(&T) -> Result<(), BoxError> + Send,
        mut watch: impl FnMut(Notice<'_, T>) + Send,
    ) -> Result<Report, Error> {
        if self.operators.is_empty() || self.operators.iter().any(|step| step.inputs.is_empty()) {
            return Err(Error::Unsupported(
                "a flow needs an operator, and each operator an input".into(),
            ));
        }
        if let Some(named) = setup.params.get(ENGINE).map(ToString::to_string)
            && named != self.engine.name()
        {
            let cause = format!("the flow has no engine `{named}`; give it to `Flow::on_engine`");
            return Err(Error::Unsupported(cause));
        }
        let seeded = (0..).zip(self.operators).map(|(node, step)| Step {
            fed: step.fed.with_seed(node),
            ..step
        });
        let steps: Vec<_> = seeded.collect();
        let logics: Vec<_> = steps.iter().collect();
        let members: Vec<_> = logics
            .iter()
            .map(|logic| Member {
                logic,
                inputs: logic.inputs.clone(),
                lockstep: false,
            })
            .collect();
        let gate = &mut |arrival: Arrival<'_, Values<T>>| {
            match arrival {
                Arrival::Speculative(values) => watch(Notice::Speculative(values)),
                Arrival::Revoked(values) => watch(Notice::Revoked(values.len())),
                Arrival::Final(values) => {
                    values.iter().try_for_each(&mut sink).map_err(Error::Sink)?
                }
            }
            Ok(())
        };
        let taps = self.taps.into_iter().map(|tap| tap as Tap<'_, _>).collect();
        cluster::run(
            taps,
            &members,
            gate,
            (setup, &Faults::new(&setup.params)),
            &self.engine,
        )
    }
}

impl<'j, T: Clone + Send + Sync + 'static> Logic<'j, Values<T>> for &'j Step<'_, T> {
    fn job(&self) -> &'j Job<'j> {
        &self.fed.job
    }

    fn state(&self, checkpoint: Option<&[u8]>) -> Result<State, Error> {
        checkpoint.map_or_else(
            || Ok(self.schema.state()),
            |bytes| self.schema.restore(bytes),
        )
    }

    fn events(&self, decision: &Decision, inputs: &[Values<T>]) -> Arc<Chunk<'j>> {
        let Taken { port, position, .. } = decision.inputs[0];
        let batch = (position.wrapping_mul(self.inputs.len() as u64)).wrapping_add(port as u64);
        (self.fed).chunk(Arc::clone(&inputs[0]), batch, decision.clock_ns)
    }

    fn output(
        &self,
        _: &Decision,
        _: &[Values<T>],
        outputs: Outputs,
        ran: Result<(), Error>,
    ) -> Result<Values<T>, Error> {
        ran?;
        Ok(self.fed.values(outputs)?.into())
    }

    fn finish(
        &self,
        decision: &Decision,
        last: Values<T>,
        state: &mut State,
    ) -> Result<Values<T>, Error> {
        let mut outputs = self.fed.job.outputs();
        (self.fed.job).finish_into(state, decision.clock_ns, &mut outputs)?;
        Ok((last.iter().cloned().chain(self.fed.values(outputs)?)).collect())
    }
}
