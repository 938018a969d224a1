use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Emitted;
use inorder_stm::{Context, Hints, Map, Operator, Queues, Reject, Schema};

use super::{LONGEST, window};
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Decimal, Key, Literal, Row, Time};
use crate::workload::invalid;

const SHARE_PLACES: u32 = 18;
const WHOLE: u64 = 10_u64.pow(SHARE_PLACES);

pub(super) struct PriceDrop {
    latest: Map<Key, Time>,
    /// The prices that no later one has reached, so the oldest is the highest.
    peaks: Queues<Key, (Time, Decimal)>,
    window: Duration,
    /// 1 − drop, in parts of [`WHOLE`].
    kept: u64,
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
        let now = self
            .latest
            .get(cx, key)
            .map_or(time, |latest| time.max(*latest));
        self.latest.put(cx, key, now);
        let start = now.minus(self.window);
        let mut peak = self.peaks.front(cx, key);
        while peak.as_ref().is_some_and(|peak| peak.0 <= start) {
            self.peaks.pop_front(cx, key);
            peak = self.peaks.front(cx, key);
        }
        if let Some(peak) = peak.filter(|peak| price.at_most_share_of(peak.1, self.kept, WHOLE)) {
            cx.emit((key.clone(), price, peak.1));
            while self.peaks.pop_back(cx, key).is_some() {}
            return Ok(());
        }
        while self
            .peaks
            .back(cx, key)
            .is_some_and(|newest| newest.1 <= price)
        {
            self.peaks.pop_back(cx, key);
        }
        self.peaks.push_back(cx, key, (now, price));
        Ok(())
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
        Field::optional("key"),
    ];
    const PARAMS: &[Param] = &[
        Param::duration("window", "10m", LONGEST, "how far back a peak counts"),
        Param::text(
            "drop",
            "0.01",
            "the fall to report, as a share of the peak from 0 to 1",
        ),
    ];
    const HEADER: &str = "event,key,price,peak";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        let drop = params.text("drop");
        let parts = Literal::parse(drop.as_bytes()).and_then(|share| share.unsigned(SHARE_PLACES));
        let kept = (parts
            .ok()
            .and_then(|parts| WHOLE.checked_sub(parts.try_into().ok()?)))
        .ok_or_else(|| {
            invalid(
                "drop",
                "a share from 0 to 1, with at most 18 decimal places",
                drop,
            )
        })?;
        Ok(Self {
            latest: schema.map("latest"),
            peaks: Queues::new(schema, "peaks"),
            window: window(params)?,
            kept,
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
