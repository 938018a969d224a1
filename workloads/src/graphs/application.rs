//! What the author of a graph writes.

use std::cell::RefCell;
use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, Description, Edge, Event, GraphError};
use inorder_stm::params::{Param, Params};
use inorder_stm::{Calibration, StateValue, Work};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::HandRun;
use super::bound::{InputPort, OutputPort};
use crate::replay::{Field, Line};
use crate::trace::{BadRow, Row};

/// A graph, with its parameters and a generator of its events.
///
/// ```
/// use inorder_stages::dataflow::{Dataflow, GraphError};
/// use inorder_stages::graph::{Window, aggregate};
/// use inorder_stm::params::Params;
/// use inorder_workloads::graphs::{Application, BoundGraph, Builder, FromRow, Generator, ToLine};
/// use inorder_workloads::replay::{Field, Line};
/// use inorder_workloads::trace::{BadRow, Row};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Count(u64);
///
/// impl ToLine for Count {
///     const FIELDS: &[Field] = &[Field::required("count")];
///     fn write(&self, line: &mut Line<'_>) {
///         line.count(self.0);
///     }
/// }
///
/// impl FromRow for Count {
///     fn read(row: &Row<'_>) -> Result<Self, BadRow> {
///         row.read(0, |text| String::from_utf8_lossy(text).parse().map(Count))
///     }
/// }
///
/// struct Dozens;
///
/// impl Application for Dozens {
///     fn name(&self) -> &'static str { "dozens" }
///     fn help(&self) -> &'static str { "adds up every twelve counts" }
///
///     fn describe(&self, graph: &Builder<'_>) {
///         let sums = graph
///             .input::<Count>("counts")
///             .window("dozen", Window::count(12), |_| (), aggregate::sum(|count: &Count| count.0))
///             .map("sum", |dozen| Count(dozen.value));
///         graph.output("sums", sums);
///     }
///
///     fn generator(&self, dataflow: &Dataflow, _: &Params) -> Result<Generator, GraphError> {
///         let counts = dataflow.input("counts")?;
///         Ok(Box::new(move |number, _| counts.event(Count(number as u64))))
///     }
/// }
///
/// assert_eq!(BoundGraph::new(&Dozens, &Params::new(Dozens.params()))?.header(), "event,count");
/// # Ok::<(), GraphError>(())
/// ```
pub trait Application: Sync {
    /// The name that `--workload` and `--operator` take.
    fn name(&self) -> &'static str;

    /// What it does, in a line.
    fn help(&self) -> &'static str;

    /// The parameters of the graph and of its generator.
    fn params(&self) -> &'static [Param] {
        &[]
    }

    /// Raise it when the code of a node changes what its state or its outputs mean. A stored job of
    /// another version, or with other nodes, edges or parameters, is refused.
    fn version(&self) -> u32 {
        1
    }

    /// The version before this one, under which the stored jobs that it began go on.
    fn earlier(&self) -> Option<&'static dyn Application> {
        None
    }

    /// Adds the nodes. The same parameters must give the same graph, in every process.
    fn describe(&self, graph: &Builder<'_>);

    /// The same job as a plain loop, written as well as you can: the baseline of `loop_speedup`. Its
    /// outputs must be the graph's. One that never calls [`HandRun::time`] has no loop.
    fn run_by_hand(&self, _run: &mut HandRun<'_>) -> Result<(), GraphError> {
        Ok(())
    }

    /// Makes events for the graph that [`Application::describe`] gave. They take effect in order of time.
    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError>;
}

/// Makes the event of a number, for each number in turn from 0, with a seeded generator.
pub type Generator = Box<dyn FnMut(usize, &mut Xoshiro256PlusPlus) -> Event + Send>;

/// A value that can be written as cells of a line.
pub trait ToLine: StateValue {
    /// Its cells.
    const FIELDS: &'static [Field];

    /// Writes one cell for each field.
    fn write(&self, line: &mut Line<'_>);
}

/// A value that can be read from a row, whose cells it knows by their place in its fields.
pub trait FromRow: ToLine {
    /// Makes a value of a row.
    fn read(row: &Row<'_>) -> Result<Self, BadRow>;

    /// Orders the rows of several files, and is the [time of the graph](inorder_stages::dataflow#event-time).
    /// All inputs count it in one unit, such as that of [`time`](super::time). Without it, one file follows another.
    fn time(&self) -> i64 {
        i64::MIN
    }
}

/// Takes the description of an [`Application`].
pub struct Builder<'p> {
    pub(super) description: Description,
    pub(super) params: &'p Params,
    pub(super) calibration: Option<Calibration>,
    pub(super) inputs: RefCell<Vec<InputPort>>,
    pub(super) outputs: RefCell<Vec<OutputPort>>,
}

impl Builder<'_> {
    /// Values for [`Application::params`].
    pub fn params(&self) -> &Params {
        self.params
    }

    /// The synthetic work that takes so long. Its result differs from one process to the next.
    pub fn work(&self, duration: Duration) -> Work {
        match duration.is_zero() {
            true => Work::default(),
            false => (self.calibration.unwrap_or_else(Calibration::host)).work(duration),
        }
    }

    /// Adds an input. A replay takes one file for each, in this order.
    pub fn input<T: FromRow>(&self, name: &str) -> Edge<'_, T> {
        self.inputs.borrow_mut().push(InputPort::of::<T>(name));
        self.description.timed_input(name, T::time)
    }

    /// As [`Description::named`].
    pub fn named<T: StateValue>(&self, name: &str) -> Edge<'_, T> {
        self.description.named(name)
    }

    /// Adds an output. Unlike [`Edge::output`], it says how its values are written.
    pub fn output<T: ToLine>(&self, name: &str, values: Edge<'_, T>) {
        self.outputs.borrow_mut().push(OutputPort::of::<T>(name));
        values.output(name);
    }
}
