//! The market monitor.
//!
//! ```text
//! trades ─┐           ┌► round lots ─► window ─┐          ┌► alert ─► alerts
//!         ├► by time ─┤                        ├► quoted ─┤
//! quotes ─┘           └► best quotes ──────────┘          └► audit ─► audits
//! ```

use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, GraphError};
use inorder_stages::graph::{JoinKey, Window, Windowed, aggregate};
use inorder_stm::params::{Param, Params, Typed};
use inorder_stm::{Context, Map, Operator, Reject};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::units::{milliseconds, read_time, read_units, write_time};
use super::{Application, Builder, FromRow, Generator, ToLine};
use crate::replay::{Field, Line};
use crate::trace::{BadRow, Key, Row};

const KEYS: Typed<u64> = Typed::integer("keys", "20", 1..=1_000_000, "symbols to make up");
const WINDOW: Typed<Duration> = Typed::duration(
    "window",
    "1m",
    "1000h",
    "how far back a symbol's peak is looked for",
);
const SLIDE: Typed<Duration> = Typed::duration(
    "slide",
    "5s",
    "1000h",
    "the time from one window to the next",
);
const DROP: Typed<f64> = Typed::real(
    "drop",
    "0.01",
    0.0..=1.0,
    "the fall from the peak that raises an alert",
);
const IDLE: Typed<Duration> = Typed::duration(
    "idle",
    "2s",
    "1000h",
    "how far a silent input may hold the other back",
);

const ROUND_LOT: u64 = 100;
/// Prices count ten-thousandths.
const PLACES: u32 = 4;

#[derive(Clone, Serialize, Deserialize)]
struct Trade {
    time: i64,
    symbol: Key,
    price: u64,
    size: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Quote {
    time: i64,
    symbol: Key,
    bid: u64,
    ask: u64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Tick {
    Trade(Trade),
    Quote(Quote),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Prices {
    peak: u64,
    last: u64,
    volume: u64,
}

type Quoted = (Windowed<Key, Prices>, Option<Quote>);

#[derive(Clone, Serialize, Deserialize)]
struct Alert {
    time: i64,
    symbol: Key,
    prices: Prices,
    ask: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Audit {
    time: i64,
    symbol: Key,
    volume: u64,
    windows: u64,
    /// Of the windows so far, those whose last price was outside the quote, or that had none.
    off_quote: u64,
}

pub(super) struct Trading;

impl Application for Trading {
    fn name(&self) -> &'static str {
        "trading"
    }

    fn help(&self) -> &'static str {
        "a graph that watches trades for falling prices, and audits them against quotes"
    }

    fn params(&self) -> &'static [Param] {
        &[
            KEYS.param,
            WINDOW.param,
            SLIDE.param,
            DROP.param,
            IDLE.param,
        ]
    }

    fn describe(&self, graph: &Builder<'_>) {
        let params = graph.params();
        let span = |param: Typed<Duration>| milliseconds(param.get(params));
        let trades = graph.input::<Trade>("trades");
        let quotes = graph.input::<Quote>("quotes");
        let trades = trades.map("trade ticks", |trade| Tick::Trade(trade.clone()));
        let quotes = quotes.map("quote ticks", |quote| Tick::Quote(quote.clone()));
        let time =
            |(Tick::Trade(Trade { time, .. }) | Tick::Quote(Quote { time, .. })): &Tick| *time;
        let ticks = trades.merge("by time", [quotes], time, span(IDLE));

        let round_lots = ticks.flat_map("round lots", |tick| match tick {
            Tick::Trade(trade) if trade.size >= ROUND_LOT => Some(trade.clone()),
            _ => None,
        });
        let quotes = ticks.flat_map("best quotes", |tick| match tick {
            Tick::Quote(quote) => Some(quote.clone()),
            Tick::Trade(_) => None,
        });
        let window = Window::time(span(WINDOW), |trade: &Trade| trade.time).sliding(span(SLIDE));
        let prices = aggregate::custom(Prices::of, Prices::then);
        let windows = round_lots.window("window", window, |trade| trade.symbol.clone(), prices);
        let keys = (
            JoinKey::new(
                |window: &Windowed<Key, _>| window.key.clone(),
                |window| window.end,
            ),
            JoinKey::new(|quote: &Quote| quote.symbol.clone(), |quote| quote.time),
        );
        let quoted = windows.join_latest("quoted", quotes, span(WINDOW), keys);

        let alerts = quoted.operator("alert", |schema| PriceDrop {
            drop: DROP.get(params),
            quiet_until: schema.map("quiet_until"),
        });
        graph.output("alerts", alerts);
        let audits = quoted.operator("audit", |schema| Auditor(schema.map("audited")));
        graph.output("audits", audits);
    }

    /// Ten events a second, half of them quotes, which arrive 300 ms late. Prices walk at random.
    fn generator(&self, dataflow: &Dataflow, params: &Params) -> Result<Generator, GraphError> {
        let trades = dataflow.input("trades")?;
        let quotes = dataflow.input("quotes")?;
        let mut prices = vec![1_000_000u64; KEYS.get(params) as usize];
        Ok(Box::new(move |number, rng| {
            let index = rng.random_range(0..prices.len());
            let symbol = Key::from(&*format!("S{index}"));
            let price = prices[index].saturating_add_signed(rng.random_range(-30..=30) * 100);
            let price = price.max(10_000);
            let time = number as i64 * 100;
            if rng.random_bool(0.5) {
                return quotes.event(Quote {
                    time,
                    symbol,
                    bid: price - 2000,
                    ask: price + 2000,
                });
            }
            prices[index] = price;
            trades.event(Trade {
                time: time + 300,
                symbol,
                price,
                size: rng.random_range(1..=1000),
            })
        }))
    }
}

impl Prices {
    fn of(trade: &Trade) -> Self {
        Self {
            peak: trade.price,
            last: trade.price,
            volume: trade.size,
        }
    }

    fn then(&self, later: &Self) -> Self {
        Self {
            peak: self.peak.max(later.peak),
            last: later.last,
            volume: self.volume.saturating_add(later.volume),
        }
    }
}

/// Fires when a price is far enough under its peak, and not again while windows overlap that one.
struct PriceDrop {
    drop: f64,
    quiet_until: Map<Key, i64>,
}

impl Operator for PriceDrop {
    type Event = Quoted;
    type Output = Alert;

    fn process(
        &self,
        (window, quote): &Quoted,
        cx: &mut impl Context<Alert>,
    ) -> Result<(), Reject> {
        let Prices { peak, last, .. } = window.value;
        let fell = last as f64 <= peak as f64 * (1.0 - self.drop);
        if fell
            && (self.quiet_until.get(cx, &window.key)).is_none_or(|until| *until <= window.start)
        {
            self.quiet_until.put(cx, &window.key, window.end);
            cx.emit(Alert {
                time: window.end,
                symbol: window.key.clone(),
                prices: window.value,
                ask: quote.as_ref().map(|quote| quote.ask),
            });
        }
        Ok(())
    }
}

/// Holds each symbol's windows so far, and those of them that were off their quote.
struct Auditor(Map<Key, (u64, u64)>);

impl Operator for Auditor {
    type Event = Quoted;
    type Output = Audit;

    fn process(
        &self,
        (window, quote): &Quoted,
        cx: &mut impl Context<Audit>,
    ) -> Result<(), Reject> {
        let (windows, off_quote) = self.0.get(cx, &window.key).map_or((0, 0), |counts| *counts);
        let is_off = (quote.as_ref())
            .is_none_or(|quote| !(quote.bid..=quote.ask).contains(&window.value.last));
        let audit = Audit {
            time: window.end,
            symbol: window.key.clone(),
            volume: window.value.volume,
            windows: windows + 1,
            off_quote: off_quote + u64::from(is_off),
        };
        self.0
            .put(cx, &window.key, (audit.windows, audit.off_quote));
        cx.emit(audit);
        Ok(())
    }
}

const TIME: Field = Field::required("time");
const SYMBOL: Field = Field::required("symbol");

impl ToLine for Trade {
    const FIELDS: &[Field] = &[
        TIME,
        SYMBOL,
        Field::required("price"),
        Field::required("size"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        (write_time(line, self.time).text(self.symbol.as_str()))
            .units(self.price.into(), PLACES)
            .count(self.size);
    }
}

impl FromRow for Trade {
    fn read(row: &Row<'_>) -> Result<Self, BadRow> {
        Ok(Self {
            time: read_time(row, 0)?,
            symbol: row.key(1)?,
            price: read_units(row, 2, PLACES)?,
            size: read_units(row, 3, 0)?,
        })
    }

    fn time(&self) -> i64 {
        self.time
    }
}

impl ToLine for Quote {
    const FIELDS: &[Field] = &[TIME, SYMBOL, Field::required("bid"), Field::required("ask")];

    fn write(&self, line: &mut Line<'_>) {
        (write_time(line, self.time).text(self.symbol.as_str()))
            .units(self.bid.into(), PLACES)
            .units(self.ask.into(), PLACES);
    }
}

impl FromRow for Quote {
    fn read(row: &Row<'_>) -> Result<Self, BadRow> {
        Ok(Self {
            time: read_time(row, 0)?,
            symbol: row.key(1)?,
            bid: read_units(row, 2, PLACES)?,
            ask: read_units(row, 3, PLACES)?,
        })
    }

    fn time(&self) -> i64 {
        self.time
    }
}

impl ToLine for Alert {
    const FIELDS: &[Field] = &[
        TIME,
        SYMBOL,
        Field::required("price"),
        Field::required("peak"),
        Field::optional("ask"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        (write_time(line, self.time).text(self.symbol.as_str()))
            .units(self.prices.last.into(), PLACES)
            .units(self.prices.peak.into(), PLACES);
        match self.ask {
            Some(ask) => line.units(ask.into(), PLACES),
            None => line.text(""),
        };
    }
}

impl ToLine for Audit {
    const FIELDS: &[Field] = &[
        TIME,
        SYMBOL,
        Field::required("volume"),
        Field::required("windows"),
        Field::required("off_quote"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        (write_time(line, self.time).text(self.symbol.as_str()))
            .count(self.volume)
            .count(self.windows)
            .count(self.off_quote);
    }
}
