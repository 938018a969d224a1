//! The one definition of what a graph computes. Every way of running one takes some events node by
//! node through a [`Sheet`], which gives what taking them one at a time through all nodes would.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use inorder_stm::Schema;
use inorder_stm::drive::Subtransactions;
use inorder_stm::stream::Stamp;
use smallvec::SmallVec;

use super::steps::Step;
use super::value::{Column, Item};
use super::vertex::Vertex;
use crate::graph::time::{Date, Footprint, Foresight, Origin, Pace, Run, Timing};

/// A checked graph. A node's number is greater than those of its inputs.
pub(super) struct Topology {
    /// No other graph of the process has it.
    pub id: u64,
    pub nodes: Vec<Vertex>,
    pub schema: Schema,
    pub seed: u64,
}

/// One input event, or the end of the stream.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub stamp: Stamp,
    pub timing: Timing,
    pub is_end: bool,
}

impl Row {
    #[inline]
    pub fn of(stamp: Stamp, timing: Timing) -> Self {
        Self {
            stamp,
            timing,
            is_end: false,
        }
    }

    pub fn end(clock_ns: u64) -> Self {
        Self {
            is_end: true,
            ..Self::of(Stamp::new(u64::MAX, clock_ns), Timing::NONE)
        }
    }

    /// Whether it concerns nodes that get no value of it.
    pub fn reaches_all(&self) -> bool {
        self.is_end || self.timing.is_tick
    }
}

/// Some events, and a column for each node.
pub(super) struct Sheet {
    graph: u64,
    pub rows: Vec<Row>,
    pub columns: Vec<Column>,
    /// The logged clock of the process, under passive replication.
    pub own_clock_ns: Option<u64>,
}

impl Sheet {
    /// Keeps the first `rows`, and what came of them.
    #[inline]
    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
        for column in &mut self.columns {
            column.truncate(rows);
            column.is_unknown = false;
        }
    }

    pub fn add(&mut self, item: &Item, row: usize) {
        let row = row as u16;
        self.columns[item.node].push(&item.value, Origin { row, ..item.origin });
    }

    pub fn items(&self, node: usize) -> impl Iterator<Item = Item> {
        let (column, all) = (&self.columns[node], self.columns[node].shared());
        column
            .singly()
            .filter_map(move |Run { origin, start, .. }| {
                let value = all.as_ref()?.at(start);
                Some(Item {
                    node,
                    origin,
                    value,
                })
            })
    }

    #[inline]
    pub fn task<'s>(
        &'s mut self,
        topology: &'s Topology,
        node: usize,
    ) -> (Task<'s>, &'s mut Column) {
        let (columns, rest) = self.columns.split_at_mut(node);
        let task = Task {
            topology,
            node,
            vertex: &topology.nodes[node],
            rows: &self.rows,
            columns,
            own_clock_ns: self.own_clock_ns,
        };
        (task, &mut rest[0])
    }
}

/// The values of one step.
pub(super) struct Taken<'s> {
    pub port: usize,
    pub places: Range<usize>,
    /// It stays where it is, as a copy that is made field by field stalls the next wide read.
    pub origin: &'s Origin,
    /// Of what is made of them.
    pub lineage: u64,
}

/// What one node sees of a sheet.
pub(super) struct Task<'s> {
    pub topology: &'s Topology,
    pub node: usize,
    pub vertex: &'s Vertex,
    pub rows: &'s [Row],
    columns: &'s [Column],
    own_clock_ns: Option<u64>,
}

impl Task<'_> {
    #[inline]
    pub fn step(&self) -> &dyn Step {
        self.vertex.role.step().expect("an input is no task")
    }

    #[inline]
    pub fn input(&self, port: usize) -> &Column {
        &self.columns[self.vertex.inputs[port]]
    }

    #[inline]
    pub fn ports(&self) -> &[Pace] {
        &self.vertex.ports
    }

    #[inline]
    pub fn stamp(&self, row: usize) -> Stamp {
        let Row { stamp, timing, .. } = self.rows[row];
        // Steps of time must not shift the numbers that an operator sees, or draws.
        let event = Some(timing.number)
            .filter(|&number| number > 0)
            .unwrap_or(stamp.event);
        let own_clock_ns = self.own_clock_ns.filter(|_| self.vertex.own_clock);
        Stamp::new(event, own_clock_ns.unwrap_or(stamp.clock_ns))
    }

    pub fn frontier(&self, port: usize, watermark: i64) -> i64 {
        if !self.vertex.ports[port].is_derived {
            return watermark;
        }
        let mut frontiers = SmallVec::<[i64; 32]>::new();
        for node in &self.topology.nodes[..=self.vertex.inputs[port]] {
            let least = node.inputs.iter().map(|&input| frontiers[input]).min();
            let least = least.unwrap_or(watermark);
            frontiers.push(
                node.role
                    .timely()
                    .map_or(least, |node| node.frontier(least)),
            );
        }
        frontiers[frontiers.len() - 1]
    }

    /// Each port's runs, in the order in which the node takes them: by row and then by port. But when
    /// time leaps, one event closes many windows, and their results are taken by date, as they would
    /// have been had other events come in between.
    #[inline(always)]
    pub fn steps(&self, right_first: bool) -> impl Iterator<Item = Taken<'_>> {
        let (runs, ports) = (|port| &self.input(port).runs[..], self.vertex.inputs.len());
        let mut two = [runs(0), if ports > 1 { runs(1) } else { &[] }];
        let mut many = if ports > 2 {
            Vec::from_iter((0..ports).map(runs))
        } else {
            Vec::new()
        };
        // Where lineages count, each value is a step of its own, and this many of a run are taken.
        let (seeds, mut taken) = (self.vertex.seeds, 0);
        let rank = move |port: usize, &Origin { row, date, .. }: &Origin| {
            let port = if right_first && date.is_end {
                usize::MAX - port
            } else {
                port
            };
            (row, date.follows.then_some((date.time, !date.is_end)), port)
        };
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let rests = if ports > 2 { &mut many[..] } else { &mut two };
                let port = match &*rests {
                    [_, []] => 0,
                    [[first, ..], [second, ..]] if first.origin.row != second.origin.row => {
                        usize::from(first.origin.row > second.origin.row)
                    }
                    rests => (0..rests.len())
                        .filter(|&port| !rests[port].is_empty())
                        .min_by_key(|&port| rank(port, &rests[port][0].origin))?,
                };
                let (run, rest) = rests[port].split_first()?;
                let (origin, mut places, mut lineage) = (&run.origin, run.places(), 0);
                if seeds {
                    lineage = self.lineage(origin.lineage.wrapping_add(taken as u64), port);
                    places = places.start + taken..places.start + taken + 1;
                    taken += 1;
                }
                if places.end == run.end as usize {
                    (rests[port], taken) = (rest, 0);
                }
                Some(Taken {
                    port,
                    places,
                    origin,
                    lineage,
                })
            },
        )
    }

    #[inline]
    fn lineage(&self, of_value: u64, port: usize) -> u64 {
        mix(of_value, (self.node as u64) << 32 | port as u64)
    }

    /// The origin and the lineage of what a tick or the end makes.
    pub fn step_of_time(&self, row: usize) -> (Origin, u64) {
        (
            Origin::new(Date::NONE, row),
            self.lineage(0, u32::MAX as usize),
        )
    }
}

/// Mixes by SplitMix64's finaliser, which is the same in every build and on every platform.
#[inline]
pub(super) fn mix(hash: u64, more: u64) -> u64 {
    let mut bits = (hash.rotate_left(29) ^ more).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Simulated workers share a thread, and each may be half-way through a sheet.
const SPARE_SHEETS: usize = 64;

thread_local! {
    #[allow(clippy::vec_box, reason = "one is taken out and put back for each event")]
    static SPARE: RefCell<Vec<Box<Sheet>>> = const { RefCell::new(Vec::new()) };
}

impl Topology {
    pub fn sheet(&self) -> Sheet {
        Sheet {
            graph: self.id,
            rows: Vec::new(),
            columns: self.nodes.iter().map(|node| node.emits.column()).collect(),
            own_clock_ns: None,
        }
    }

    /// Lends an empty sheet, whose columns keep their room from one event to the next.
    #[inline]
    pub fn with_sheet<R>(&self, body: impl FnOnce(&mut Sheet) -> R) -> R {
        let spare = SPARE.with_borrow_mut(|spare| {
            let place = spare.iter().rposition(|sheet| sheet.graph == self.id)?;
            Some(spare.swap_remove(place))
        });
        let mut sheet = spare.unwrap_or_else(|| Box::new(self.sheet()));
        let result = body(&mut sheet);
        sheet.truncate(0);
        sheet.own_clock_ns = None;
        SPARE.with_borrow_mut(|spare| {
            if spare.len() == SPARE_SHEETS {
                spare.remove(0);
            }
            spare.push(sheet);
        });
        result
    }

    /// Takes a sheet's one row through `nodes`, in place of any earlier attempt.
    pub fn evaluate(&self, nodes: &[usize], sheet: &mut Sheet, scope: &mut Subtransactions<'_>) {
        let reaches_all = sheet.rows[0].reaches_all();
        // A built-in node reads its clock and writes to an inbox, besides its key.
        scope.confined(None, |scope| {
            for &node in nodes {
                let vertex = &self.nodes[node];
                let has_values = |&input: &usize| !sheet.columns[input].runs.is_empty();
                let is_due = reaches_all || vertex.inputs.iter().any(has_values);
                if let Some(step) = vertex.role.step() {
                    sheet.columns[node].truncate(0);
                    if is_due {
                        let (task, out) = sheet.task(self, node);
                        step.run(&task, out, Some(scope));
                    }
                }
            }
        });
    }

    /// Takes a sheet's one row as far through `nodes` as it goes without state, and notes what they
    /// touch. Returns the first node for which a value is sure to come too late.
    pub fn foresee<'g>(
        &'g self,
        nodes: &[usize],
        sheet: &mut Sheet,
        footprint: &mut Footprint<'g, '_>,
    ) -> Option<usize> {
        let (mut is_barrier, mut late) = (sheet.rows[0].reaches_all(), None);
        let mut visit = |node: usize| {
            let vertex = &self.nodes[node];
            let (task, out) = sheet.task(self, node);
            let inputs = || (0..vertex.inputs.len()).map(|port| task.input(port));
            let foresight = if inputs().any(|input| input.is_unknown) {
                [Foresight::Emits, Foresight::Barrier][usize::from(vertex.role.is_stateful())]
            } else if let Some(step) = vertex
                .role
                .step()
                .filter(|_| inputs().any(|input| input.len() > 0))
            {
                step.foresee(&task, out, footprint)
            } else {
                Foresight::Silent
            };
            out.is_unknown = foresight >= Foresight::Emits;
            is_barrier |= foresight >= Foresight::Barrier;
            late = late.or((foresight == Foresight::Late).then_some(node));
        };
        // A panic is left for the event itself to meet, in its turn.
        let visited = catch_unwind(AssertUnwindSafe(|| {
            nodes.iter().copied().for_each(&mut visit)
        }));
        if let Some(hints) = &mut footprint.hints {
            self.schema.fold_into_lanes(hints);
        }
        if is_barrier || visited.is_err() {
            footprint.touch(None, |hints| {
                hints.write_all_lanes();
                let timely = nodes
                    .iter()
                    .filter_map(|&node| self.nodes[node].role.timely());
                timely.for_each(|node| node.hint_clock(hints));
            });
        }
        late
    }
}
