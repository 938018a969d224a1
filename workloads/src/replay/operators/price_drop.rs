use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Emitted;
use inorder_stm::{Context, Hints, Map, Operator, Owner, Queues, Reject, Schema};

use super::{KeptKey, LONGEST, longer_than_zero};
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Decimal, Key, Literal, Row, Time};
use crate::workload::invalid;

const SHARE_PLACES: u32 = 18;
const WHOLE: u64 = 10_u64.pow(SHARE_PLACES);

inorder_stm::params! { PARAMS = [
    WINDOW = duration("window", "10m", LONGEST, "how far back a peak counts"),
    DROP = text("drop", "0.01", "the fall to report, as a share of the peak from 0 to 1"),
] }

pub(super) struct PriceDrop {
    latest: Map<KeptKey, Time, Key>,
    /// The prices that no later one has reached, so the oldest is the highest.
    peaks: Queues<KeptKey, (Time, Decimal), Key>,
    window: Duration,
    /// In parts of [`WHOLE`].
    drop: u64,
}

impl PriceDrop {
    /// Whether `price` is below `peak` by at least `drop` × the peak's size.
    #[inline]
    fn has_dropped(&self, price: Decimal, peak: Decimal) -> bool {
        match peak > Decimal::default() {
            true => price.at_most_share_of(peak, WHOLE - self.drop, WHOLE),
            // Every share of 0 is 0, so a price that stays there must be ruled out by itself.
            false => price < peak && price.at_most_share_of(peak, WHOLE + self.drop, WHOLE),
        }
    }
}

impl Operator for PriceDrop {
    type Event = (Key, Time, Decimal);
    /// The key, the price and the peak.
    type Output = (Key, Decimal, Decimal);

    #[inline]
    fn process(
        &self,
        &(ref key, time, price): &Self::Event,
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject> {
        let advance = |latest: &mut Time| {
            *latest = time.max(*latest);
            *latest
        };
        let now = self.latest.upsert(cx, key, || time, advance);
        let start = now.minus(self.window);
        let mut peak = self.peaks.front(cx, key);
        while peak.as_ref().is_some_and(|peak| peak.0 <= start) {
            self.peaks.pop_front(cx, key);
            peak = self.peaks.front(cx, key);
        }
        if let Some(peak) = peak.filter(|peak| self.has_dropped(price, peak.1)) {
            cx.emit((key.clone(), price, peak.1));
            while self.peaks.pop_back(cx, key).is_some() {}
            return Ok(());
        }
        while self.peaks.back(cx, key).is_some_and(|it| it.1 <= price) {
            self.peaks.pop_back(cx, key);
        }
        self.peaks.push_back(cx, key, (now, price));
        Ok(())
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    #[inline]
    fn owner(&self, (key, ..): &(Key, Time, Decimal)) -> Option<Owner<'_>> {
        Some(self.latest.owner(key))
    }

    #[inline]
    fn hints(&self, (key, ..): &Self::Event, hints: &mut Hints) -> bool {
        self.latest.hint_write(hints, key);
        self.peaks.hint_write(hints, key);
        true
    }
}

impl RowOperator for PriceDrop {
    const NAME: &str = "price-drop";
    const HELP: &str = "reports a price that has fallen from its recent peak";
    const FIELDS: &[Field] = &[
        Field::required("time"),
        Field::required("price"),
        Field::optional("key").partitioning().naming_instruments(),
    ];
    const PARAMS: &[Param] = PARAMS;
    const HEADER: &str = "event,key,price,peak";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        let drop = DROP.get(params);
        let parts = Literal::parse(drop.as_bytes()).and_then(|share| share.unsigned(SHARE_PLACES));
        let expected = "a share from 0 to 1, with at most 18 decimal places";
        let parts = parts.ok().filter(|&parts| parts <= u128::from(WHOLE));
        let parts = parts.ok_or_else(|| invalid(DROP.param.name, expected, drop))?;
        Ok(Self {
            latest: schema.map("latest").borrowed(),
            peaks: Queues::new(schema, "peaks").borrowed(),
            window: longer_than_zero(WINDOW, params)?,
            drop: parts as u64,
        })
    }

    #[inline]
    fn read(&self, row: &Row<'_>) -> Result<Self::Event, BadRow> {
        Ok((row.key(2)?, row.time(0)?, row.decimal(1)?))
    }

    fn write(&self, output: &Emitted<Self::Output>, line: &mut Line<'_>) {
        let (key, price, peak) = &output.value;
        line.count(output.event)
            .text(key.as_str())
            .plain(price)
            .plain(peak);
    }
}
