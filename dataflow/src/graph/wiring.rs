use std::cell::RefCell;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use inorder_stm::Report;
use inorder_stm::runtime::{Lock, cores};

use super::inputs::Admission;
use super::node::{Node, Placement};
use super::parcel::Push;
use crate::stage::{Controller, Pool, Queue, StageError, StageHistory, Stages};

/// A graph under construction. Its inputs give [`Stream`](super::Stream)s, on which nodes are added.
///
/// ```
/// use inorder_stages::graph::{Graph, Node, Window, aggregate};
///
/// let mut sums = Vec::new();
/// let graph = Graph::new();
/// graph
///     .source("numbers", 1..=12u64)
///     .filter(|number| number % 3 != 0)
///     .on(Node::named("square").threads(2))
///     .map(|number| number * number)
///     .window(Window::count(2), |square| square % 2, aggregate::sum(|square: &u64| *square))
///     .for_each(|sum| sums.push((sum.key, sum.value)));
/// graph.run()?;
/// assert_eq!(sums, [(0, 20), (1, 26), (0, 164), (1, 170)]);
/// # Ok::<(), inorder_stages::stage::StageError>(())
/// ```
pub struct Graph<'a>(pub(super) RefCell<Wiring<'a>>);

pub(super) struct Wiring<'a> {
    pub stages: Stages<'a>,
    /// Without a shared pool, every node is fused.
    shared: Option<Pool>,
    pub admission: Arc<Lock<Admission<'a>>>,
    pub reports: Arc<Lock<Vec<(String, Report)>>>,
    drawn: Vec<Drawn>,
}

struct Drawn {
    name: String,
    detail: String,
    inputs: Vec<usize>,
}

/// What a graph did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphRun {
    /// One for each node with a queue, counted in events. Its batches and latencies are of parcels.
    pub stages: Vec<StageHistory>,
    /// The name and report of each stateful node, in order of name. A window's has the counter `late`.
    pub operators: Vec<(String, Report)>,
}

impl Default for Graph<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Graph<'a> {
    /// A graph whose shared pool has a thread for each core, up to 16.
    pub fn new() -> Self {
        Self::with_threads(cores().min(16))
    }

    /// A graph whose shared pool has this many threads.
    pub fn with_threads(threads: usize) -> Self {
        let graph = Self::sequential();
        let mut wiring = graph.0.borrow_mut();
        wiring.shared = Some(wiring.stages.pool(threads));
        drop(wiring);
        graph
    }

    /// A graph that fuses every node, whatever its [`Node`] says: the sequential evaluation.
    pub fn sequential() -> Self {
        Self(RefCell::new(Wiring {
            stages: Stages::new(),
            shared: None,
            admission: Arc::default(),
            reports: Arc::default(),
            drawn: Vec::new(),
        }))
    }

    /// As [`Stages::sample_every`].
    pub fn sample_every(&self, period: Duration) {
        self.0.borrow_mut().stages.sample_every(period);
    }

    /// Lets `controller` steer a queue that is already an [input](Graph::input), for admission control.
    pub fn control<T: Send + 'static>(&self, input: &Queue<T>, controller: impl Controller + 'a) {
        self.0.borrow_mut().stages.control(input, controller);
    }

    /// The graph in Graphviz's DOT language.
    pub fn dot(&self) -> String {
        let drawn = &self.0.borrow().drawn;
        dot((drawn.iter()).map(|node| (&*node.name, node.detail.clone(), &*node.inputs)))
    }

    /// Runs until every input has ended and the graph has drained. The first panic or error stops
    /// it, and is the result.
    pub fn run(self) -> Result<GraphRun, StageError> {
        let wiring = self.0.into_inner();
        let stages = wiring.stages.run()?;
        let mut operators = std::mem::take(&mut *wiring.reports.lock());
        operators.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(GraphRun { stages, operators })
    }
}

/// A node that is drawn and named, and has yet to be given its work.
pub(super) struct Site<'a> {
    pub id: usize,
    pub name: String,
    pub placement: Placement<'a>,
    capacity: usize,
}

impl Site<'_> {
    pub fn queue<M: Send + 'static>(&self, batch: usize, weight: fn(&M) -> u64) -> Queue<M> {
        (Queue::builder(&self.name)
            .capacity(self.capacity)
            .batch(batch))
        .weight(weight)
        .build()
    }
}

impl<'a> Wiring<'a> {
    pub fn draw(&mut self, name: &str, detail: String, inputs: &[usize]) -> usize {
        self.drawn.push(Drawn {
            name: name.to_owned(),
            detail,
            inputs: inputs.to_vec(),
        });
        self.drawn.len() - 1
    }

    pub fn site(&mut self, node: Node<'a>, kind: &str, inputs: &[usize]) -> Site<'a> {
        let name = (node.name).unwrap_or_else(|| format!("{kind}-{}", self.drawn.len()));
        let placement = self.shared.map_or(Placement::Fused, |_| node.placement);
        let how = match &placement {
            Placement::Shared => "shared pool".to_owned(),
            Placement::Fused => "fused".to_owned(),
            Placement::Threads(threads, None) => format!("threads: {threads}"),
            Placement::Threads(threads, Some(_)) => format!("threads: 1 to {threads}"),
            Placement::Executor(executor, setup) => {
                format!("{}, threads: {}", executor.name(), setup.threads)
            }
        };
        let id = self.draw(&name, format!("{kind} ({how})"), inputs);
        Site {
            id,
            name,
            placement,
            capacity: node.capacity.unwrap_or(64),
        }
    }

    /// Puts `work` where the site says, and returns the way to it. Only `parallel` work may run
    /// on several threads at once.
    pub fn place<M: Send + 'static>(
        &mut self,
        site: Site<'a>,
        parallel: bool,
        weight: fn(&M) -> u64,
        work: Push<'a, M>,
    ) -> Push<'a, M> {
        let copies = match site.placement {
            Placement::Threads(threads, _) if parallel || threads == 0 => threads,
            _ => 1,
        };
        // Copies take turns to emit, so one that held several parcels would hold the others up.
        let queue = site.queue(if copies > 1 { 1 } else { 16 }, weight);
        let (pool, controller) = match (site.placement, self.shared) {
            (Placement::Fused, _) | (_, None) => return work,
            (Placement::Shared, Some(shared)) => (shared, None),
            (Placement::Threads(_, None), _) => (self.stages.pool(copies), None),
            (Placement::Threads(_, controller), _) => {
                (self.stages.resizable_pool(1, copies), controller)
            }
            (Placement::Executor(..), _) => {
                (self.stages).refuse(format!(
                    "`{}` has no state, so it takes no executor",
                    site.name
                ));
                return work;
            }
        };
        self.stages
            .add_copies(&queue, pool, copies, move |batch, cx| {
                batch.drain(..).try_for_each(|message| work(message, cx))
            });
        if let Some(controller) = controller {
            self.stages.control(&queue, controller);
        }
        sender(queue)
    }
}

pub(super) fn sender<'a, M: Send + 'static>(queue: Queue<M>) -> Push<'a, M> {
    Box::new(move |message, cx| Ok(cx.send(&queue, message).map_err(|refused| refused.reason)?))
}

/// Draws nodes, each given by its name, a line below that, and the numbers of its inputs.
pub(crate) fn dot<'n>(nodes: impl Iterator<Item = (&'n str, String, &'n [usize])>) -> String {
    // Graphviz reads backslash escapes and HTML entities in a label.
    let escape = |text: &str| {
        text.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('&', "&amp;")
    };
    let mut dot = String::from("digraph {\n  rankdir=LR;\n  node [shape=box];\n");
    for (id, (name, detail, inputs)) in nodes.enumerate() {
        let _ = writeln!(
            dot,
            "  n{id} [label=\"{}\\n{}\"];",
            escape(name),
            escape(&detail)
        );
        for input in inputs {
            let _ = writeln!(dot, "  n{input} -> n{id};");
        }
    }
    dot + "}\n"
}
