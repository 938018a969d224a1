//! What an operator adds in order to take a trace.

use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Emitted;
use inorder_stm::{Operator, Schema, State, StateValue, Work};
use serde::Serialize;

use super::{Field, Line};
use crate::trace::{BadRow, Row, Time, Zone};

/// An operator that reads its events from rows and writes its outputs as lines.
///
/// ```
/// use inorder_stm::params::{ParamError, Params};
/// use inorder_stm::stream::Emitted;
/// use inorder_stm::{Context, Map, Operator, Reject, Schema};
/// use inorder_workloads::replay::{Field, Line, ReplayOperator, RowOperator};
/// use inorder_workloads::trace::{BadRow, Key, Row};
///
/// struct Firsts(Map<Key, ()>);
///
/// impl Operator for Firsts {
///     type Event = Key;
///     type Output = Key;
///     fn process(&self, key: &Key, cx: &mut impl Context<Key>) -> Result<(), Reject> {
///         if self.0.get(cx, key).is_none() {
///             self.0.put(cx, key, ());
///             cx.emit(key.clone());
///         }
///         Ok(())
///     }
/// }
///
/// impl RowOperator for Firsts {
///     const NAME: &str = "firsts";
///     const HELP: &str = "prints each key when it first appears";
///     const FIELDS: &[Field] = &[Field::required("key")];
///     const HEADER: &str = "event,key";
///
///     fn new(_: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
///         Ok(Self(schema.map("seen")))
///     }
///     fn read(&self, row: &Row<'_>) -> Result<Key, BadRow> {
///         row.key(0)
///     }
///     fn write(&self, output: &Emitted<Key>, line: &mut Line<'_>) {
///         line.count(output.event).text(output.value.as_str());
///     }
/// }
///
/// assert_eq!(ReplayOperator::of::<Firsts>().name(), "firsts");
/// ```
pub trait RowOperator:
    Operator<Event: StateValue, Output: Serialize> + Send + Sized + 'static
{
    /// The name that `--operator` takes.
    const NAME: &'static str;
    /// What it does, in a line.
    const HELP: &'static str;
    /// Its fields, which a [`Row`] knows by their position here. One named `time` is the
    /// event's time.
    const FIELDS: &'static [Field];
    /// Whether a column of times puts its rows in order, although it has no field `time`.
    const BY_TIME: bool = false;
    /// Its parameters.
    const PARAMS: &'static [Param] = &[];
    /// The output's first line.
    const HEADER: &'static str;
    /// Raise it when the operator's state or outputs change their meaning. A stored job of another
    /// version is then refused, and never resumed on the old state.
    const VERSION: u32 = 1;

    /// Declares its tables.
    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError>;

    /// Hears of the zone that the user gave, before it reads a row.
    fn set_zone(&mut self, _zone: &Zone) {}

    /// Whether its parameters make it need this optional field.
    fn needs(&self, _field: usize) -> bool {
        false
    }

    /// Makes an event of a row.
    fn read(&self, row: &Row<'_>) -> Result<Self::Event, BadRow>;

    /// Writes an output. Its `event` is the row's number.
    fn write(&self, output: &Emitted<Self::Output>, line: &mut Line<'_>);

    /// How many events it left out because they came too late.
    fn late(&self, _state: &State) -> u64 {
        0
    }

    /// Whether it leaves out an event at `time` that follows one at `latest`. The reader then
    /// stops at such a row, unless the user lets it be dropped.
    fn is_late(&self, _time: Time, _latest: Time) -> bool {
        false
    }

    /// Shares out the `work` of a trace that is used as a workload, so that `mean` falls on the
    /// average event. If it returns false, every event gets `mean` added.
    fn spread_work(_events: &mut [Self::Event], _mean: Work) -> bool {
        false
    }
}
