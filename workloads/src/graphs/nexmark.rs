//! Two queries of Nexmark, an online auction, over one stream of people, auctions and bids.

use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, GraphError};
use inorder_stages::graph::{JoinKey, JoinWindow, Window, Windowed, aggregate};
use inorder_stm::params::{Param, Params, Typed};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::units::{milliseconds, read_time, read_units, write_time};
use super::{Application, Builder, FromRow, Generator, ToLine};
use crate::replay::{Field, Line};
use crate::trace::{BadRow, Row};

const WINDOW: Typed<Duration> = Typed::duration("window", "10s", "1000h", "a window's length");
const SLIDE: Typed<Duration> = Typed::duration(
    "slide",
    "2s",
    "1000h",
    "the time from one window to the next",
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
struct Action {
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
        events.event(Action {
            time: (number as u64 * 1000 / event_rate) as i64,
            kind,
            person,
            auction,
        })
    }))
}

/// Query 5.
pub(super) struct HotItems;

#[derive(Clone, Serialize, Deserialize)]
struct HotItem {
    end: i64,
    auction: u64,
    bids: u64,
}

/// The most bids, and the auctions that have so many.
type Leaders = (u64, Vec<u64>);

impl Application for HotItems {
    fn name(&self) -> &'static str {
        "nexmark-q5"
    }

    fn help(&self) -> &'static str {
        "a graph that finds the auctions with the most bids in each sliding window"
    }

    fn params(&self) -> &'static [Param] {
        &[WINDOW.param, SLIDE.param, EVENT_RATE.param]
    }

    fn describe(&self, graph: &Builder<'_>) {
        let size = milliseconds(WINDOW.get(graph.params()));
        let slide = milliseconds(SLIDE.get(graph.params()));
        let window = Window::time(size, |bid: &Action| bid.time).sliding(slide);
        let leaders = aggregate::custom(
            |count: &Windowed<u64, u64>| (count.value, vec![count.key]),
            |earlier: &Leaders, later| match earlier.0.cmp(&later.0) {
                std::cmp::Ordering::Less => later.clone(),
                std::cmp::Ordering::Equal => (later.0, [&earlier.1[..], &later.1].concat()),
                std::cmp::Ordering::Greater => earlier.clone(),
            },
        );
        let same_end = Window::time(1, |count: &Windowed<u64, u64>| count.end);
        let hot = (graph.input::<Action>("events"))
            .filter("bids", |action| action.kind == Kind::Bid)
            .window("counts", window, |bid| bid.auction, aggregate::count())
            .window("leaders", same_end, |_| (), leaders)
            .flat_map("each leader", |leaders| {
                Vec::from_iter(leaders.value.1.iter().map(|&auction| HotItem {
                    end: leaders.start,
                    auction,
                    bids: leaders.value.0,
                }))
            });
        graph.output("hot items", hot);
    }

    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
        generator(dataflow, params)
    }
}

/// Query 8.
pub(super) struct NewSellers;

#[derive(Clone, Serialize, Deserialize)]
struct NewSeller {
    start: i64,
    person: u64,
    auctions: u64,
}

impl Application for NewSellers {
    fn name(&self) -> &'static str {
        "nexmark-q8"
    }

    fn help(&self) -> &'static str {
        "a graph that finds the people who register and open an auction in the same window"
    }

    fn params(&self) -> &'static [Param] {
        &[WINDOW.param, EVENT_RATE.param]
    }

    fn describe(&self, graph: &Builder<'_>) {
        let size = milliseconds(WINDOW.get(graph.params()));
        let events = graph.input::<Action>("events");
        let people = events.filter("people", |action| action.kind == Kind::Person);
        let auctions = events.filter("auctions", |action| action.kind == Kind::Auction);
        let by_person = || JoinKey::new(|action: &Action| action.person, |action| action.time);
        let window = Window::time(size, |(person, _): &(Action, Action)| person.time);
        let sellers = people
            .join(
                "sold",
                auctions,
                JoinWindow::tumbling(size),
                (by_person(), by_person()),
            )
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
            });
        graph.output("new sellers", sellers);
    }

    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
        generator(dataflow, params)
    }
}

const PERSON: Field = Field::required("person");
const AUCTION: Field = Field::required("auction");

impl ToLine for Action {
    const FIELDS: &[Field] = &[
        Field::required("time"),
        Field::required("kind"),
        PERSON,
        AUCTION,
    ];

    fn write(&self, line: &mut Line<'_>) {
        (write_time(line, self.time).text(KINDS[self.kind as usize].1))
            .count(self.person)
            .count(self.auction);
    }
}

impl FromRow for Action {
    fn read(row: &Row<'_>) -> Result<Self, BadRow> {
        let kind = row.read(1, |text| {
            let known = KINDS.iter().find(|(_, name)| name.as_bytes() == text);
            (known.map(|(kind, _)| *kind)).ok_or("is not person, auction or bid")
        })?;
        Ok(Self {
            time: read_time(row, 0)?,
            kind,
            person: read_units(row, 2, 0)?,
            auction: if kind == Kind::Person {
                0
            } else {
                read_units(row, 3, 0)?
            },
        })
    }

    fn time(&self) -> i64 {
        self.time
    }
}

impl ToLine for HotItem {
    const FIELDS: &[Field] = &[Field::required("end"), AUCTION, Field::required("bids")];

    fn write(&self, line: &mut Line<'_>) {
        write_time(line, self.end)
            .count(self.auction)
            .count(self.bids);
    }
}

impl ToLine for NewSeller {
    const FIELDS: &[Field] = &[
        Field::required("start"),
        PERSON,
        Field::required("auctions"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        write_time(line, self.start)
            .count(self.person)
            .count(self.auctions);
    }
}
