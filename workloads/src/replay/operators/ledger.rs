use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Emitted;
use inorder_stm::{Context, Hints, Map, Operator, Reject, Schema};
use serde::{Deserialize, Serialize};

use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Key, Literal, Row};
use crate::workload::invalid;

inorder_stm::params! { PARAMS = [
    INITIAL = text("initial", "0", "every account's opening balance"),
    SCALE = integer("scale", "0", 0..=38, "decimal places of amounts and balances"),
] }

pub(super) struct Ledger {
    balances: Map<Key, u128>,
    initial: u128,
    scale: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Transfer {
    from: Key,
    to: Key,
    amount: u128,
}

/// Whether the transfer was accepted, and the two balances after it.
type Receipt = (bool, u128, u128);

impl Operator for Ledger {
    type Event = Transfer;
    type Output = Receipt;

    #[inline]
    fn process(&self, transfer: &Transfer, cx: &mut impl Context<Receipt>) -> Result<(), Reject> {
        let (Transfer { from, to, amount }, initial) = (transfer, self.initial);
        let sender = self.balances.get(cx, from).map_or(initial, |held| *held);
        if from == to {
            cx.emit((sender >= *amount, sender, sender));
            return Ok(());
        }
        let receiver = self.balances.get(cx, to).map_or(initial, |held| *held);
        let after = sender
            .checked_sub(*amount)
            .zip(receiver.checked_add(*amount));
        if let Some((sender, receiver)) = after {
            self.balances.put(cx, from, sender);
            self.balances.put(cx, to, receiver);
        }
        let (sender, receiver) = after.unwrap_or((sender, receiver));
        cx.emit((after.is_some(), sender, receiver));
        Ok(())
    }

    #[inline]
    fn hints(&self, transfer: &Transfer, hints: &mut Hints) -> bool {
        self.balances.hint_write(hints, &transfer.from);
        self.balances.hint_write(hints, &transfer.to);
        true
    }
}

impl RowOperator for Ledger {
    const NAME: &str = "ledger";
    const HELP: &str = "moves amounts between accounts, and refuses overdrafts";
    const FIELDS: &[Field] = &[
        Field::required("from").partitioning(),
        Field::required("to").partitioning(),
        Field::required("amount"),
    ];
    const BY_TIME: bool = true;
    const PARAMS: &[Param] = PARAMS;
    const HEADER: &str = "event,accepted,from_balance,to_balance";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        let initial = INITIAL.get(params);
        let scale = SCALE.get(params) as u32;
        let units = Literal::parse(initial.replace('_', "").as_bytes())
            .and_then(|number| number.unsigned(scale));
        let expected = format!(
            "an amount from 0 that fits 128 bits, with at most {scale} decimal places (`scale`)"
        );
        let initial = units.map_err(|_| invalid(INITIAL.param.name, &expected, initial))?;
        Ok(Self {
            balances: schema.map("balances"),
            initial,
            scale,
        })
    }

    #[inline]
    fn read(&self, row: &Row<'_>) -> Result<Transfer, BadRow> {
        Ok(Transfer {
            from: row.key(0)?,
            to: row.key(1)?,
            amount: row.units(2, self.scale)?,
        })
    }

    #[inline]
    fn write(&self, output: &Emitted<Receipt>, line: &mut Line<'_>) {
        let (accepted, from, to) = output.value;
        line.count(output.event)
            .flag(accepted)
            .units(from, self.scale)
            .units(to, self.scale);
    }
}
