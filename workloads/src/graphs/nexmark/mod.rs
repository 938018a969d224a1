//! Three queries of Nexmark, an online auction, over one stream of people, auctions and bids.
//!
//! `UNIT` is the nanoseconds in a unit of time. Version 1, whose stored jobs go on, has milliseconds.

mod loops;

use std::cmp::Ordering;
use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, Edge, GraphError};
use inorder_stages::graph::{Aggregate, JoinKey, JoinWindow, Window, Windowed, aggregate};
use inorder_stm::params::{Param, Params, Typed};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::time::{self, MILLISECOND};
use super::work::{WORK, output_with_work, read_whole};
use super::{Application, Builder, FromRow, Generator, HandRun, ToLine};
use crate::replay::{Field, Line};
use crate::trace::{BadRow, Row};

const WINDOW: Typed<Duration> = Typed::duration("window", "10s", "1000h", "a window's length");
const SLIDE: Typed<Duration> = Typed::duration(
    "slide",
    "2s",
    "1000h",
    "the time from one window to the next",
);
const GAP: Typed<Duration> = Typed::duration(
    "gap",
    "10s",
    "1000h",
    "the time without a bid that ends a session",
);
const EVENT_RATE: Typed<u64> = Typed::integer(
    "event_rate",
    "10000",
    1..=1_000_000_000,
    "made-up events in each second of their own time",
);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Kind {
    Person,
    Auction,
    Bid,
}

const KINDS: [(Kind, &str); 3] = [
    (Kind::Person, "person"),
    (Kind::Auction, "auction"),
    (Kind::Bid, "bid"),
];

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Action<const UNIT: i64 = 1> {
    time: i64,
    kind: Kind,
    /// Who registers, sells or bids.
    person: u64,
    /// What is sold or bid for, and 0 for a person.
    auction: u64,
}

/// Of 50 events, 1 is a person, 3 are auctions and 46 are bids. Half of the bids go to the hot
/// auction, and three quarters of the auctions and bids come from the hot person. Which are hot
/// changes with every hundredth.
fn generator(dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
    const HOT_FOR: u64 = 100;
    const ACTIVE_PEOPLE: u64 = 1000;
    const OPEN_AUCTIONS: u64 = 100;
    let events = dataflow.input("events")?;
    let event_rate = EVENT_RATE.get(params);
    Ok(Box::new(move |number, rng| {
        let round = number as u64 / 50;
        let place = number as u64 % 50;
        let last_auction = round * 3 + place.clamp(1, 3) - 1;
        let mut pick = |last: u64, hot_share: f64, recent: u64| match rng.random_bool(hot_share) {
            true => last / HOT_FOR * HOT_FOR,
            false => rng.random_range(last.saturating_sub(recent - 1)..=last),
        };
        let (kind, person, auction) = match place {
            0 => (Kind::Person, round, 0),
            1..=3 => (
                Kind::Auction,
                pick(round, 0.75, ACTIVE_PEOPLE),
                last_auction,
            ),
            _ => (
                Kind::Bid,
                pick(round, 0.75, ACTIVE_PEOPLE),
                pick(last_auction, 0.5, OPEN_AUCTIONS),
            ),
        };
        events.event(Action::<1> {
            time: (number as u64 * 1000 / event_rate) as i64 * MILLISECOND,
            kind,
            person,
            auction,
        })
    }))
}

fn span<const UNIT: i64>(param: Typed<Duration>, graph: &Builder<'_>) -> u64 {
    time::span(param.get(graph.params())) / UNIT as u64
}

fn output<'g, const UNIT: i64>(
    graph: &'g Builder<'_>,
    output: (&str, Edge<'g, impl ToLine>),
    events: Edge<'g, Action<UNIT>>,
) {
    output_with_work(graph, output, || {
        events.map("people", |action| action.person)
    });
}

/// Query 5.
pub(super) struct HotItems<const UNIT: i64>;

#[derive(Clone, Serialize, Deserialize)]
struct HotItem<const UNIT: i64> {
    end: i64,
    auction: u64,
    bids: u64,
}

/// Finds the most bids, and the auctions that have so many.
struct Leaders;

impl Aggregate<Windowed<u64, u64>> for Leaders {
    type Partial = (u64, Vec<u64>);
    type Output = Self::Partial;

    fn lift(&self, count: &Windowed<u64, u64>) -> Self::Partial {
        (count.value, vec![count.key])
    }

    fn combine(&self, earlier: &Self::Partial, later: &Self::Partial) -> Self::Partial {
        let most = earlier.0.max(later.0);
        let leading = [earlier, later].into_iter().filter(|part| part.0 == most);
        (most, leading.flat_map(|part| part.1.clone()).collect())
    }

    fn add(&self, earlier: &mut Self::Partial, count: &Windowed<u64, u64>) {
        match count.value.cmp(&earlier.0) {
            Ordering::Greater => *earlier = self.lift(count),
            Ordering::Equal => earlier.1.push(count.key),
            Ordering::Less => {}
        }
    }

    fn lower(&self, whole: &Self::Partial) -> Self::Output {
        whole.clone()
    }
}

impl<const UNIT: i64> Application for HotItems<UNIT> {
    fn name(&self) -> &'static str {
        "nexmark-q5"
    }

    fn help(&self) -> &'static str {
        "a graph that finds the auctions with the most bids in each sliding window"
    }

    fn params(&self) -> &'static [Param] {
        &[WINDOW.param, SLIDE.param, EVENT_RATE.param, WORK.param]
    }

    fn version(&self) -> u32 {
        1 + u32::from(UNIT == 1)
    }

    fn earlier(&self) -> Option<&'static dyn Application> {
        (UNIT == 1).then_some(&HotItems::<MILLISECOND>)
    }

    fn describe(&self, graph: &Builder<'_>) {
        let size = span::<UNIT>(WINDOW, graph);
        let slide = span::<UNIT>(SLIDE, graph);
        let window = Window::time(size, |bid: &Action<UNIT>| bid.time).sliding(slide);
        let same_end = Window::time(1, |count: &Windowed<u64, u64>| count.end);
        let events = graph.input::<Action<UNIT>>("events");
        let hot = events
            .filter("bids", |action| action.kind == Kind::Bid)
            .window("counts", window, |bid| bid.auction, aggregate::count())
            .window("leaders", same_end, |_| (), Leaders)
            .flat_map("each leader", |leaders| {
                Vec::from_iter(leaders.value.1.iter().map(|&auction| HotItem::<UNIT> {
                    end: leaders.start,
                    auction,
                    bids: leaders.value.0,
                }))
            });
        output(graph, ("hot items", hot), events);
    }

    fn run_by_hand(&self, run: &mut HandRun<'_>) -> Result<(), GraphError> {
        loops::hot_items(run)
    }

    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
        generator(dataflow, params)
    }
}

/// Query 8.
pub(super) struct NewSellers<const UNIT: i64>;

#[derive(Clone, Serialize, Deserialize)]
struct NewSeller<const UNIT: i64> {
    start: i64,
    person: u64,
    auctions: u64,
}

impl<const UNIT: i64> Application for NewSellers<UNIT> {
    fn name(&self) -> &'static str {
        "nexmark-q8"
    }

    fn help(&self) -> &'static str {
        "a graph that finds the people who register and open an auction in the same window"
    }

    fn params(&self) -> &'static [Param] {
        &[WINDOW.param, EVENT_RATE.param, WORK.param]
    }

    fn version(&self) -> u32 {
        1 + u32::from(UNIT == 1)
    }

    fn earlier(&self) -> Option<&'static dyn Application> {
        (UNIT == 1).then_some(&NewSellers::<MILLISECOND>)
    }

    fn describe(&self, graph: &Builder<'_>) {
        let size = span::<UNIT>(WINDOW, graph);
        let events = graph.input::<Action<UNIT>>("events");
        let sellers = if UNIT == 1 {
            let window = Window::time(size, |action: &Action<UNIT>| action.time);
            let deeds = aggregate::custom(
                |action: &Action<UNIT>| {
                    (
                        action.kind == Kind::Person,
                        u64::from(action.kind == Kind::Auction),
                    )
                },
                |earlier, later| (earlier.0 || later.0, earlier.1 + later.1),
            );
            (events.filter("no bids", |action| action.kind != Kind::Bid))
                .window("once each", window, |action| action.person, deeds)
                .flat_map("sellers", |deeds| {
                    let (start, person, (is_new, auctions)) = (deeds.start, deeds.key, deeds.value);
                    (is_new && auctions > 0).then_some(NewSeller::<UNIT> {
                        start,
                        person,
                        auctions,
                    })
                })
        } else {
            let people = events.filter("people", |action| action.kind == Kind::Person);
            let auctions = events.filter("auctions", |action| action.kind == Kind::Auction);
            let key = || JoinKey::new(|action: &Action<UNIT>| action.person, |action| action.time);
            let window = Window::time(size, |pair: &(Action<UNIT>, Action<UNIT>)| pair.0.time);
            (people.join("sold", auctions, JoinWindow::tumbling(size), (key(), key())))
                .window(
                    "once each",
                    window,
                    |(person, _)| person.person,
                    aggregate::count(),
                )
                .map("sellers", |seller| NewSeller {
                    start: seller.start,
                    person: seller.key,
                    auctions: seller.value,
                })
        };
        output(graph, ("new sellers", sellers), events);
    }

    fn run_by_hand(&self, run: &mut HandRun<'_>) -> Result<(), GraphError> {
        loops::new_sellers(run)
    }

    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
        generator(dataflow, params)
    }
}

/// Query 11.
pub(super) struct UserSessions;

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    start: i64,
    end: i64,
    person: u64,
    bids: u64,
}

impl Application for UserSessions {
    fn name(&self) -> &'static str {
        "nexmark-q11"
    }

    fn help(&self) -> &'static str {
        "a graph that counts each bidder's bids in each session"
    }

    fn params(&self) -> &'static [Param] {
        &[GAP.param, EVENT_RATE.param, WORK.param]
    }

    fn describe(&self, graph: &Builder<'_>) {
        let window = Window::session(span::<1>(GAP, graph), |bid: &Action| bid.time);
        let events = graph.input::<Action>("events");
        let sessions = (events.filter("bids", |action| action.kind == Kind::Bid))
            .window("counts", window, |bid| bid.person, aggregate::count())
            .map("each session", |session| Session {
                start: session.start,
                end: session.end,
                person: session.key,
                bids: session.value,
            });
        output(graph, ("sessions", sessions), events);
    }

    fn run_by_hand(&self, run: &mut HandRun<'_>) -> Result<(), GraphError> {
        loops::user_sessions(run)
    }

    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
        generator(dataflow, params)
    }
}

const PERSON: Field = Field::required("person");
const AUCTION: Field = Field::required("auction");

impl<const UNIT: i64> ToLine for Action<UNIT> {
    const FIELDS: &[Field] = &[
        Field::required("time"),
        Field::required("kind"),
        PERSON,
        AUCTION,
    ];

    fn write(&self, line: &mut Line<'_>) {
        (time::write_in::<UNIT>(line, self.time).text(KINDS[self.kind as usize].1))
            .count(self.person)
            .count(self.auction);
    }
}

impl<const UNIT: i64> FromRow for Action<UNIT> {
    fn read(row: &Row<'_>) -> Result<Self, BadRow> {
        let kind = row.read(1, |text| {
            let known = KINDS.iter().find(|(_, name)| name.as_bytes() == text);
            (known.map(|(kind, _)| *kind)).ok_or("is not person, auction or bid")
        })?;
        Ok(Self {
            time: time::read_in::<UNIT>(row, 0)?,
            kind,
            person: read_whole(row, 2)?,
            auction: if kind == Kind::Person {
                0
            } else {
                read_whole(row, 3)?
            },
        })
    }

    fn time(&self) -> i64 {
        self.time
    }
}

impl<const UNIT: i64> ToLine for HotItem<UNIT> {
    const FIELDS: &[Field] = &[Field::required("end"), AUCTION, Field::required("bids")];

    fn write(&self, line: &mut Line<'_>) {
        time::write_in::<UNIT>(line, self.end)
            .count(self.auction)
            .count(self.bids);
    }
}

impl<const UNIT: i64> ToLine for NewSeller<UNIT> {
    const FIELDS: &[Field] = &[
        Field::required("start"),
        PERSON,
        Field::required("auctions"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        time::write_in::<UNIT>(line, self.start)
            .count(self.person)
            .count(self.auctions);
    }
}

impl ToLine for Session {
    const FIELDS: &[Field] = &[
        Field::required("start"),
        Field::required("end"),
        PERSON,
        Field::required("bids"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        let line = time::write(line, self.start);
        time::write(line, self.end)
            .count(self.person)
            .count(self.bids);
    }
}
