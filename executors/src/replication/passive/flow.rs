//! Passive replication of a tree of different operators.

use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::Lock;
use inorder_stm::stream::{self, Batch, Notice, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, Error, Job, Operator, Report, Schema, State};

use super::cluster::{self, Arrival, Logic, Member, Origin};
use super::node::Decision;
use crate::Setup;
use crate::replication::engine::Engines;
use crate::replication::faults::Faults;
use crate::replication::upstream::{Admitted, Tap};

/// An event's number holds its batch's position above this many bits of its index there.
const INDEX_BITS: u32 = 24;

type Values<T> = Arc<[T]>;

/// Sources and operators that feed one sink under passive replication, with speculative outputs
/// travelling from one operator to the next.
///
/// Each operator takes its inputs as they come, and stamps them with its own clock. Recovery
/// repeats both decisions. All share one type of value, so use an enum for several.
///
/// ```
/// use inorder_executors::replication::Flow;
/// use inorder_executors::{Setup, built_in};
/// use inorder_stm::params::Params;
/// use inorder_stm::{Array, Context, Operator, Reject, Schema, stream};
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
/// let mut params = Params::new(built_in("passive").unwrap().params());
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
}

struct Step<'a, T> {
    job: Job<'a>,
    schema: Schema,
    inputs: Vec<Origin>,
    /// The job's source and sink.
    intake: Arc<Lock<Stamped<T>>>,
    emitted: Arc<Lock<Vec<T>>>,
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
        }
    }

    /// The outputs of an operator that takes the union of `inputs`.
    pub fn operator<O: Operator<Event = T, Output = T>>(
        operator: &'a O,
        schema: Schema,
        inputs: impl IntoIterator<Item = Self>,
    ) -> Self {
        let (mut flow, mut origins) = (
            Self {
                taps: Vec::new(),
                operators: Vec::new(),
            },
            Vec::new(),
        );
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
        let (intake, emitted) = (
            Arc::<Lock<Stamped<T>>>::default(),
            Arc::<Lock<Vec<T>>>::default(),
        );
        let outputs = Arc::clone(&emitted);
        let sink = stream::for_each(move |output: stream::Emitted<T>| {
            outputs.lock().push(output.value);
            Ok(())
        });
        let job = Job::new(operator, Intake(Arc::clone(&intake)), sink);
        flow.operators.push(Step {
            job,
            schema,
            inputs: origins,
            intake,
            emitted,
        });
        flow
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
        let seeded = (0..).zip(self.operators).map(|(node, step)| Step {
            job: step.job.with_seed(0, node),
            ..step
        });
        let steps: Vec<_> = seeded.collect();
        let logics: Vec<_> = steps.iter().collect();
        let members: Vec<_> = logics
            .iter()
            .map(|logic| Member {
                logic,
                inputs: logic.inputs.clone(),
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
            Engines::built_in(),
        )
    }
}

impl<'j, T: Clone + Send + Sync> Logic<'j, Values<T>> for &'j Step<'_, T> {
    fn job(&self) -> &'j Job<'j> {
        &self.job
    }

    fn state(&self, checkpoint: Option<&[u8]>) -> Result<State, Error> {
        checkpoint.map_or_else(
            || Ok(self.schema.state()),
            |bytes| self.schema.restore(bytes),
        )
    }

    fn events(&self, decision: &Decision, input: &Values<T>) -> Arc<Chunk<'j>> {
        let batch = decision
            .position
            .wrapping_mul(self.inputs.len() as u64)
            .wrapping_add(decision.port as u64);
        *self.intake.lock() = Stamped(
            Arc::clone(input),
            Stamp::new(batch << INDEX_BITS, decision.clock_ns),
        );
        let mut chunk = self.job().chunk();
        chunk.fill(usize::MAX);
        Arc::new(chunk)
    }

    fn output(
        &self,
        _: &Decision,
        _: &Values<T>,
        mut outputs: Outputs,
        ran: Result<(), Error>,
    ) -> Result<Values<T>, Error> {
        self.job.deliver(&self.job.chunk(), &mut outputs, ran)?;
        Ok(self.emitted.lock().drain(..).collect())
    }

    fn finish(
        &self,
        decision: &Decision,
        last: Values<T>,
        state: &mut State,
    ) -> Result<Values<T>, Error> {
        let mut outputs = self.job.outputs();
        let ran = self.job.finish_into(state, decision.clock_ns, &mut outputs);
        Ok([last.clone(), self.output(decision, &last, outputs, ran)?]
            .concat()
            .into())
    }
}

/// Values, and the stamp of the first.
struct Stamped<T>(Values<T>, Stamp);

impl<T> Default for Stamped<T> {
    fn default() -> Self {
        Self(Values::default(), Stamp::default())
    }
}

impl<T: Send + Sync> Batch<T> for Stamped<T> {
    fn events(&self) -> &[T] {
        &self.0
    }

    fn stamp(&self, index: usize) -> Stamp {
        Stamp::new(self.1.event.wrapping_add(index as u64), self.1.clock_ns)
    }
}

struct Intake<T>(Arc<Lock<Stamped<T>>>);

impl<T: Send + Sync> Source<T> for Intake<T> {
    type Batch = Stamped<T>;

    fn pull(&mut self, batch: &mut Stamped<T>, _: Request) -> Result<Pull, BoxError> {
        *batch = std::mem::take(&mut self.0.lock());
        Ok(Pull::Ready)
    }
}
