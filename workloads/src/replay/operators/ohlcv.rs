//! All bars close together, when the latest time leaves their window. So one window is open at a
//! time, and an event that opens no bar writes only its own key's.

use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Emitted;
use inorder_stm::{Context, Hints, Map, Operator, OrderedMap, Ref, Reject, Schema, State};
use serde::{Deserialize, Serialize};

use super::bar::Bar;
use super::{KeptKey, LONGEST, longer_than_zero};
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Decimal, Message, Remedy, Row, Time, Zone};

const TIME: usize = 0;
const PRICE: usize = 1;
const SIZE: usize = 2;
const KEY: usize = 3;

inorder_stm::params! { PARAMS = [
    WINDOW = duration("window", "1m", LONGEST, "the length of a bar"),
    OFFSET = duration("offset", "0", LONGEST, "how long after midnight bars start; with window=7d, 4d is a Monday"),
    SIZES = choice("sizes", &["unsigned", "absolute", "net"], "whether a negative size is a bad row, adds to the volume, or is taken from it"),
] }

/// What a negative size means. Some feeds mark a sale that way, and others a cancelled trade.
#[derive(Clone, Copy)]
enum Sizes {
    Unsigned,
    Absolute,
    Net,
}

pub(super) struct Ohlcv {
    /// The start of the open window.
    start: Map<(), Time>,
    /// One group, as any event may close them all.
    bars: Bars,
    late: Map<(), u64>,
    window: Duration,
    offset: Duration,
    zone: Option<Zone>,
    sizes: Sizes,
}

type Bars = OrderedMap<(), KeptKey, Bar>;

/// Checkpoints hold the bars, and a queue of their keys.
fn declare_bars(schema: &mut Schema) -> Bars {
    schema.stored_as(
        &["bars", "keys", "keys.elements"],
        |schema| OrderedMap::new(schema, "bars"),
        |bars: &Bars, state, saver| {
            let mut keys = Vec::new();
            bars.for_each(state, |(), key, bar| {
                saver.entry(0, key, bar);
                keys.push(key.clone());
            });
            keys.sort_unstable();
            if !keys.is_empty() {
                saver.entry(1, &(), &(0_u64, keys.len()));
            }
            (0_u64..)
                .zip(keys)
                .for_each(|(place, key)| saver.entry(2, &place, &key));
        },
        |bars, saved, cx| {
            for (key, bar) in saved.entries(0)? {
                bars.upsert(cx, &(), &key, || bar, |_| ());
            }
            Ok(())
        },
    )
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trade {
    key: KeptKey,
    /// Of its window.
    start: Time,
    price: Decimal,
    size: Decimal,
}

type Closed = (KeptKey, Time, Bar);

impl Ohlcv {
    #[inline]
    fn start_of(&self, time: Time) -> Time {
        match &self.zone {
            Some(zone) => zone.window_start(time, self.window, self.offset),
            None => time.minus(self.offset).floor(self.window).plus(self.offset),
        }
    }

    #[inline]
    fn size(&self, row: &Row<'_>) -> Result<Decimal, BadRow> {
        let size = row.decimal(SIZE)?;
        match self.sizes {
            _ if size >= Decimal::default() => Ok(size),
            Sizes::Absolute => Ok(-size),
            Sizes::Net => Ok(size),
            Sizes::Unsigned => Err(row.refuse(SIZE, negative_size())),
        }
    }

    fn close_all(&self, start: Time, cx: &mut impl Context<Closed>) {
        while let Some(key) = self.bars.first_key(cx, &())
            && let Some(bar) = self.bars.remove(cx, &(), &key)
        {
            cx.emit((key, start, Ref::into_owned(bar)));
        }
    }
}

fn negative_size() -> Message {
    let name = SIZES.param.name;
    let sizes = |value| Remedy::Set { name, value };
    Message::from("is a negative size: if the sign marks a sale, give ")
        + sizes("absolute")
        + "; to take such sizes from the volume, "
        + sizes("net")
}

impl Operator for Ohlcv {
    type Event = Trade;
    type Output = Closed;

    #[inline]
    fn process(&self, trade: &Trade, cx: &mut impl Context<Closed>) -> Result<(), Reject> {
        let (key, start, price) = (&trade.key, trade.start, trade.price);
        let open = self.start.get(cx, &()).map(|start| *start);
        if Some(start) < open {
            self.late.add(cx, &(), 1);
            return Ok(());
        }
        if Some(start) > open {
            open.into_iter().for_each(|open| self.close_all(open, cx));
            self.start.put(cx, &(), start);
        }
        let add = |bar: &mut Bar| bar.add(price, trade.size);
        self.bars
            .upsert(cx, &(), key, || Bar::opening_at(price), add);
        Ok(())
    }

    #[inline]
    fn hints(&self, _: &Trade, hints: &mut Hints) -> bool {
        self.start.hint_write(hints, &());
        self.bars.hint_write(hints, &());
        self.late.hint_write(hints, &());
        true
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    fn finish(&self, cx: &mut impl Context<Closed>) -> Result<(), Reject> {
        if let Some(start) = self.start.get(cx, &()) {
            self.close_all(*start, cx);
        }
        Ok(())
    }
}

impl RowOperator for Ohlcv {
    const NAME: &str = "ohlcv";
    const HELP: &str = "makes open, high, low, close and volume bars of trades";
    const FIELDS: &[Field] = &[
        Field::required("time"),
        Field::required("price"),
        Field::required("size"),
        Field::optional("key").partitioning().naming_instruments(),
    ];
    const PARAMS: &[Param] = PARAMS;
    const HEADER: &str = "key,start,open,high,low,close,volume";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        Ok(Self {
            start: schema.map("start"),
            bars: declare_bars(schema),
            late: schema.map("late"),
            window: longer_than_zero(WINDOW, params)?,
            offset: OFFSET.get(params),
            zone: None,
            sizes: match SIZES.get(params) {
                "absolute" => Sizes::Absolute,
                "net" => Sizes::Net,
                _ => Sizes::Unsigned,
            },
        })
    }

    fn set_zone(&mut self, zone: &Zone) {
        self.zone = Some(zone.clone());
    }

    #[inline]
    fn read(&self, row: &Row<'_>) -> Result<Trade, BadRow> {
        Ok(Trade {
            start: self.start_of(row.time(TIME)?),
            price: row.decimal(PRICE)?,
            size: self.size(row)?,
            key: row.key(KEY)?.as_str().into(),
        })
    }

    fn write(&self, output: &Emitted<Closed>, line: &mut Line<'_>) {
        let (key, start, bar) = &output.value;
        line.text(key.as_str()).plain(start);
        for number in bar.numbers() {
            line.plain(number);
        }
    }

    fn late(&self, state: &State) -> u64 {
        self.late.peek(state, &()).map_or(0, |late| *late)
    }

    fn is_late(&self, time: Time, latest: Time) -> bool {
        time < self.start_of(latest)
    }
}
