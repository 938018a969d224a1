use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params, Typed};
use inorder_stm::stream::Emitted;
use inorder_stm::{Context, Map, Operator, Owner, Reject, Schema};
use serde::{Deserialize, Serialize};

use super::LONGEST;
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Key, Row, Time};

const GAP: Typed<Duration> =
    Typed::duration("gap", "30m", LONGEST, "a longer pause starts a new visit");

pub(super) struct Visits {
    visitors: Map<Key, Visitor>,
    gap: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Visitor {
    latest: Time,
    visit: u64,
    hits: u64,
}

impl Operator for Visits {
    type Event = (Key, Time);
    /// The key, its visit and that visit's hits.
    type Output = (Key, u64, u64);

    #[inline]
    fn process(
        &self,
        &(ref key, time): &(Key, Time),
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject> {
        let visitor = match self.visitors.get(cx, key).map(|visitor| *visitor) {
            Some(known) if time.minus(self.gap) <= known.latest => Visitor {
                latest: known.latest.max(time),
                hits: known.hits + 1,
                ..known
            },
            before => Visitor {
                latest: time,
                visit: before.map_or(1, |before| before.visit + 1),
                hits: 1,
            },
        };
        self.visitors.put(cx, key, visitor);
        cx.emit((key.clone(), visitor.visit, visitor.hits));
        Ok(())
    }

    #[inline]
    fn owner(&self, (key, _): &(Key, Time)) -> Option<Owner<'_>> {
        Some(self.visitors.owner(key))
    }
}

impl RowOperator for Visits {
    const NAME: &str = "visits";
    const HELP: &str = "splits each key's events into visits, and counts their hits";
    const FIELDS: &[Field] = &[
        Field::required("key").partitioning(),
        Field::required("time"),
    ];
    const PARAMS: &[Param] = &[GAP.param];
    const HEADER: &str = "event,key,visit,hits";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        Ok(Self {
            visitors: schema.map("visitors"),
            gap: GAP.get(params),
        })
    }

    #[inline]
    fn read(&self, row: &Row<'_>) -> Result<(Key, Time), BadRow> {
        Ok((row.key(0)?, row.time(1)?))
    }

    #[inline]
    fn write(&self, output: &Emitted<Self::Output>, line: &mut Line<'_>) {
        let (key, visit, hits) = &output.value;
        line.count(output.event)
            .text(key.as_str())
            .count(*visit)
            .count(*hits);
    }
}
