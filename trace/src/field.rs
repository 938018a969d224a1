//! What an operator asks of each row.

/// Something that an operator reads from each row.
///
/// ```
/// use inorder_trace::Field;
///
/// const FIELDS: &[Field] = &[Field::required("time"), Field::optional("key").partitioning()];
/// assert!(FIELDS[1].optional);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name. Unless it is mapped, it takes the column of this name or of a usual other one.
    pub name: &'static str,
    /// Whether a trace may lack it.
    pub optional: bool,
    pub(crate) partitions: bool,
    pub(crate) names_instruments: bool,
}

impl Field {
    /// A field that every trace must have.
    pub const fn required(name: &'static str) -> Self {
        Self {
            name,
            optional: false,
            partitions: false,
            names_instruments: false,
        }
    }

    /// A field that a trace may lack.
    pub const fn optional(name: &'static str) -> Self {
        Self {
            optional: true,
            ..Self::required(name)
        }
    }

    /// Says that rows affect each other only if they share a key in such a field. A pipe's row
    /// then comes too late only if it is behind one of its own keys.
    #[must_use]
    pub const fn partitioning(self) -> Self {
        Self {
            partitions: true,
            ..self
        }
    }

    /// Says that the result is nonsense if this optional field is overlooked. A trace without it is
    /// then refused if an unused column of text could be meant.
    #[must_use]
    pub const fn naming_instruments(self) -> Self {
        Self {
            names_instruments: true,
            ..self
        }
    }
}

/// The other names that a field's column usually has. An earlier list wins over a later one.
pub(crate) fn usual_names(field: &str) -> &'static [&'static [&'static str]] {
    #[rustfmt::skip]
    let names: &[&[&str]] = match field {
        "key" | "symbol" => &[&["key"], &["symbol", "ticker", "sym", "instrument", "pair"]],
        "time" => &[
            &["timestamp", "time_stamp", "datetime", "date_time", "date/time", "ts", "event_time", "trade_time", "transaction_time"],
            &["date", "trade_date", "transaction_date", "booking_date", "created_at"],
        ],
        "size" => &[&["quantity", "qty", "shares"], &["volume"]],
        "from" => &[&["sender", "payer", "from_address", "from_account"]],
        "to" => &[&["receiver", "recipient", "payee", "to_address", "to_account"]],
        _ => &[],
    };
    names
}
