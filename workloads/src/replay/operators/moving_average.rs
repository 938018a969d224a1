use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params, Typed, Value, parse_duration};
use inorder_stm::stream::Emitted;
use inorder_stm::{
    Context, Error, Hints, Loader, Map, Operator, Owner, Queues, Reject, Saved, Saver, Schema,
    State,
};
use serde::{Deserialize, Serialize};

use super::KeptKey;
use super::exact_sum::{ExactSum, Term};
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Key, Row, Time};
use crate::workload::invalid;

const VALUE: usize = 0;
const KEY: usize = 1;
const TIME: usize = 2;

const WINDOW: Typed<&str> = Typed::text("window", "10", "a number of values, or a duration");

pub(super) struct MovingAverage {
    tables: Tables,
    extent: Extent,
}

type Sample = (Option<Time>, Term);

#[derive(Clone)]
struct Tables {
    /// Many keys of a real trace occur once, so a key gets its total with its second value.
    totals: Map<KeptKey, Total, Key>,
    windows: Queues<KeptKey, Sample, Key>,
}

impl Tables {
    fn new(schema: &mut Schema) -> Self {
        let declare = |schema: &mut Schema| Self {
            totals: schema.map("totals").borrowed(),
            windows: Queues::new(schema, "windows").borrowed(),
        };
        let names = ["totals", "windows", "windows.elements"];
        schema.stored_as(&names, declare, Self::save, Self::restore)
    }

    /// Checkpoints hold a total for every key.
    fn save(&self, state: &State, saver: &mut Saver<'_>) {
        self.windows.for_each(state, |key, samples| {
            match self.totals.peek(state, &key.as_str().into()) {
                Some(total) => saver.entry(0, key, &*total),
                None => saver.entry(0, key, &Total::of(*samples[0])),
            }
            saver.entry(1, key, &(0_u64, samples.len()));
            for (place, sample) in samples.iter().enumerate() {
                saver.entry(2, &(key, place), &**sample);
            }
        });
    }

    fn restore(&self, saved: &Saved<'_>, cx: &mut Loader<'_>) -> Result<(), Error> {
        for (key, total) in saved.entries::<Key, Total>(0)? {
            self.totals.upsert(cx, &key, || total, |_| ());
        }
        let mut samples = saved.entries::<(Key, u64), Sample>(2)?;
        samples.sort_by_key(|&((_, place), _)| place);
        for ((key, _), sample) in samples {
            self.windows.push_back(cx, &key, sample);
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Extent {
    Values(u64),
    Span(Duration),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total {
    sum: ExactSum,
    count: u64,
    latest: Option<Time>,
}

impl Total {
    fn of((time, value): Sample) -> Self {
        let mut total = Self {
            latest: time,
            ..Self::default()
        };
        total.add(value);
        total
    }

    fn add(&mut self, value: Term) {
        self.sum.add(value);
        self.count += 1;
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reading {
    key: Key,
    time: Option<Time>,
    value: Term,
}

/// A key, a sum and a count. Dividing is left to the encoder, which runs in parallel.
type Mean = (Key, ExactSum, u64);

impl Operator for MovingAverage {
    type Event = Reading;
    type Output = Mean;

    #[inline]
    fn process(&self, reading: &Reading, cx: &mut impl Context<Mean>) -> Result<(), Reject> {
        let Reading { key, time, value } = reading;
        let Tables { totals, windows } = &self.tables;
        let known = (totals.read(cx, key, Total::clone))
            .or_else(|| windows.front(cx, key).map(|only| Total::of(*only)));
        let is_first = known.is_none();
        let mut total = known.unwrap_or_default();
        total.latest = total.latest.max(*time);
        while match self.extent {
            Extent::Values(most) => total.count >= most,
            Extent::Span(span) => {
                let start = total.latest.map(|now| now.minus(span));
                windows.front(cx, key).is_some_and(|it| it.0 <= start)
            }
        } && let Some(oldest) = windows.pop_front(cx, key)
        {
            total.sum.subtract(oldest.1);
            total.count -= 1;
        }
        windows.push_back(cx, key, (total.latest, *value));
        total.add(*value);
        cx.emit((key.clone(), total.sum.clone(), total.count));
        if !is_first {
            totals.upsert(cx, key, Total::default, |kept| *kept = total);
        }
        Ok(())
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    #[inline]
    fn owner(&self, reading: &Reading) -> Option<Owner<'_>> {
        Some(self.tables.totals.owner(&reading.key))
    }

    #[inline]
    fn hints(&self, reading: &Reading, hints: &mut Hints) -> bool {
        self.tables.totals.hint_write(hints, &reading.key);
        self.tables.windows.hint_write(hints, &reading.key);
        true
    }
}

impl RowOperator for MovingAverage {
    const NAME: &str = "moving-average";
    const HELP: &str = "averages each key's latest values";
    const FIELDS: &[Field] = &[
        Field::required("value"),
        Field::optional("key").partitioning(),
        Field::optional("time"),
    ];
    const PARAMS: &[Param] = &[WINDOW.param];
    const HEADER: &str = "event,key,average";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        let window = WINDOW.get(params);
        let count = Param::integer("window", "1", 1..=u64::MAX, "").parse(window);
        let expected = "a number of values from 1, or a duration with its unit";
        let extent = match (count, parse_duration(window)) {
            (Ok(Value::Integer(count)), _) => Extent::Values(count),
            (_, Some(span)) if !span.is_zero() => Extent::Span(span),
            _ => return Err(invalid(WINDOW.param.name, expected, window)),
        };
        Ok(Self {
            tables: Tables::new(schema),
            extent,
        })
    }

    fn needs(&self, field: usize) -> bool {
        field == TIME && matches!(self.extent, Extent::Span(_))
    }

    #[inline]
    fn read(&self, row: &Row<'_>) -> Result<Reading, BadRow> {
        let exact = row.decimal(VALUE).map(Term::Decimal);
        Ok(Reading {
            value: exact.or_else(|_| row.float(VALUE).map(Term::Float))?,
            key: row.key(KEY)?,
            time: self.needs(TIME).then(|| row.time(TIME)).transpose()?,
        })
    }

    fn write(&self, output: &Emitted<Mean>, line: &mut Line<'_>) {
        let (key, sum, count) = &output.value;
        let average = sum.divided_by(*count);
        line.count(output.event).text(key.as_str());
        match average == 0.0 || (1e-9..1e21).contains(&average.abs()) {
            true => line.plain(average),
            false => line.plain(format_args!("{average:e}")),
        };
    }
}
