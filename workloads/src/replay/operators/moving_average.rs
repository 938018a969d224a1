use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params, Typed, Value, parse_duration};
use inorder_stm::stream::Emitted;
use inorder_stm::{Context, Hints, Map, Operator, Queues, Reject, Schema};
use serde::{Deserialize, Serialize};

use super::exact_sum::{ExactSum, Term};
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Key, Row, Time};
use crate::workload::invalid;

const VALUE: usize = 0;
const KEY: usize = 1;
const TIME: usize = 2;

const WINDOW: Typed<&str> = Typed::text("window", "10", "a number of values, or a duration");

pub(super) struct MovingAverage {
    totals: Map<Key, Total>,
    windows: Queues<Key, (Option<Time>, Term)>,
    extent: Extent,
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
    fn process(
        &self,
        Reading { key, time, value }: &Reading,
        cx: &mut impl Context<Mean>,
    ) -> Result<(), Reject> {
        let mut total = self
            .totals
            .get(cx, key)
            .as_deref()
            .cloned()
            .unwrap_or_default();
        total.latest = total.latest.max(*time);
        while match self.extent {
            Extent::Values(most) => total.count >= most,
            Extent::Span(span) => {
                let start = total.latest.map(|now| now.minus(span));
                self.windows
                    .front(cx, key)
                    .is_some_and(|oldest| oldest.0 <= start)
            }
        } && let Some(oldest) = self.windows.pop_front(cx, key)
        {
            total.sum.subtract(oldest.1);
            total.count -= 1;
        }
        self.windows.push_back(cx, key, (total.latest, *value));
        total.sum.add(*value);
        total.count += 1;
        cx.emit((key.clone(), total.sum.clone(), total.count));
        self.totals.put(cx, key, total);
        Ok(())
    }

    #[inline]
    fn hints(&self, reading: &Reading, hints: &mut Hints) -> bool {
        self.totals.hint_write(hints, &reading.key);
        self.windows.hint_write(hints, &reading.key);
        true
    }
}

impl RowOperator for MovingAverage {
    const NAME: &str = "moving-average";
    const HELP: &str = "averages each key's latest values";
    const FIELDS: &[Field] = &[
        Field::required("value"),
        Field::optional("key"),
        Field::optional("time"),
    ];
    const PARAMS: &[Param] = &[WINDOW.param];
    const HEADER: &str = "event,key,average";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        let window = WINDOW.get(params);
        let extent = match (
            Param::integer("window", "1", 1..=u64::MAX, "").parse(window),
            parse_duration(window),
        ) {
            (Ok(Value::Integer(count)), _) => Extent::Values(count),
            (_, Some(span)) if !span.is_zero() => Extent::Span(span),
            _ => {
                return Err(invalid(
                    WINDOW.param.name,
                    "a number of values from 1, or a duration with its unit",
                    window,
                ));
            }
        };
        Ok(Self {
            totals: schema.map("totals"),
            windows: Queues::new(schema, "windows"),
            extent,
        })
    }

    fn needs(&self, field: usize) -> bool {
        field == TIME && matches!(self.extent, Extent::Span(_))
    }

    #[inline]
    fn read(&self, row: &Row<'_>) -> Result<Reading, BadRow> {
        Ok(Reading {
            value: row
                .decimal(VALUE)
                .map(Term::Decimal)
                .or_else(|_| row.float(VALUE).map(Term::Float))?,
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
