//! The options of a replay, as the parameters of a workload.

use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params, Typed, Value, parse_duration};

use super::{Options, ReplayOperator, parse_delimiter};
use crate::trace::{Remedy, delimiter_name, shell_word};
use crate::workload::invalid;

type Text = Typed<&'static str>;

#[rustfmt::skip]
mod declared {
    use super::{Duration, Text, Typed};

    pub const TRACE: Text = Typed::text("trace", "", "the file whose rows are the events");
    pub const HEADER: Typed<bool> = Typed::flag("header", true, "whether the columns have names");
    pub const DELIMITER: Text = Typed::text("delimiter", "auto", "what separates cells: comma, semicolon, tab, pipe, space or a punctuation mark");
    pub const QUOTES: Typed<bool> = Typed::flag("quotes", true, "whether a quote at the start of a cell opens it");
    pub const TIME_UNIT: Text = Typed::choice("time_unit", &["s", "ms", "us", "ns", "serial"], "what a time that is a number counts");
    pub const DECIMAL_COMMA: Typed<bool> = Typed::flag("decimal_comma", false, "numbers are written like 1234,5");
    pub const TIME_FORMAT: Text = Typed::text("time_format", "auto", "a strptime layout for times");
    pub const SKIP_BAD_ROWS: Typed<bool> = Typed::flag("skip_bad_rows", false, "leaves out unreadable rows");
    pub const REORDER: Text = Typed::text("reorder", "off", "sorts events by time, and leaves out those later than this duration");
    pub const REORDER_BUFFER: Typed<u64> = Typed::integer("reorder_buffer", "5000000", 0..=u32::MAX as u64, "the most events that may wait for their turn");
    pub const WORK: Typed<Duration> = Typed::duration("work", "0", "1s", "computation added to each event");
}

use declared::*;
pub(super) use declared::{TRACE, WORK};

/// What the [workload](ReplayOperator::workload) of every operator takes, beside the operator's own
/// parameters and a `FIELD_column` for each field.
pub const TRACE_PARAMS: &[Param] = &[
    TRACE.param,
    HEADER.param,
    DELIMITER.param,
    QUOTES.param,
    TIME_UNIT.param,
    DECIMAL_COMMA.param,
    TIME_FORMAT.param,
    SKIP_BAD_ROWS.param,
    REORDER.param,
    REORDER_BUFFER.param,
    WORK.param,
];

fn column_setting(field: &str) -> String {
    format!("{field}_column")
}

/// The parameter that maps a field, whose name is its default. It stays in memory for good.
pub(super) fn column_of(field: &'static str) -> Text {
    let help = "its name, or its number from 1";
    Typed::text(column_setting(field).leak(), field, help)
}

pub(super) fn options(
    operator: &ReplayOperator,
    columns: &[Text],
    params: &Params,
) -> Result<Options, ParamError> {
    let given =
        |setting: &Text| Some(setting.get(params)).filter(|text| *text != setting.param.default);
    let mapped = |column: &Text| Some((column.param.default.to_owned(), given(column)?.to_owned()));
    let lateness = |text| {
        parse_duration(text).ok_or_else(|| {
            invalid(
                REORDER.param.name,
                "`off` or a duration with its unit",
                text,
            )
        })
    };
    let delimiter = |text| {
        let expected = "auto, comma, semicolon, tab, pipe, space or a punctuation mark";
        parse_delimiter(text).map_err(|_| invalid(DELIMITER.param.name, expected, text))
    };
    let is_chosen = |text: &&str| !text.eq_ignore_ascii_case(DELIMITER.param.default);
    Ok(Options {
        params: params.clone(),
        map: columns.iter().filter_map(mapped).collect(),
        has_header: HEADER.get(params),
        delimiter: given(&DELIMITER)
            .filter(is_chosen)
            .map(delimiter)
            .transpose()?,
        quotes: QUOTES.get(params),
        decimal_comma: DECIMAL_COMMA.get(params),
        time_unit: TIME_UNIT
            .get(params)
            .parse()
            .expect("each choice is a unit"),
        time_format: given(&TIME_FORMAT).map(str::to_owned),
        skip_bad_rows: SKIP_BAD_ROWS.get(params),
        reorder: given(&REORDER).map(lateness).transpose()?,
        reorder_buffer: REORDER_BUFFER.get(params) as usize,
        ..Options::new(operator)
    })
}

/// A remedy as `bench` and experiments take it, for [`Message::worded`](crate::trace::Message::worded).
pub fn as_setting(remedy: &Remedy) -> String {
    let setting = |name: &str, value: Option<String>| match value {
        Some(value) => format!("{name}={}", shell_word(&value)),
        None => format!("`{name}`"),
    };
    let flag = |flag: Typed<bool>, value: bool| setting(flag.param.name, Some(value.to_string()));
    match remedy {
        Remedy::Map { field, column } => setting(&column_setting(field), Some(column.clone())),
        Remedy::NoHeader => flag(HEADER, false),
        // A comma would separate the values of a list.
        Remedy::Delimiter(Some(b',')) => setting(DELIMITER.param.name, Some("comma".to_owned())),
        Remedy::Delimiter(byte) => setting(DELIMITER.param.name, byte.map(delimiter_name)),
        Remedy::NoQuotes => flag(QUOTES, false),
        Remedy::DecimalComma => flag(DECIMAL_COMMA, true),
        Remedy::TimeUnit(unit) => setting(TIME_UNIT.param.name, unit.map(|unit| unit.to_string())),
        Remedy::TimeFormat(layout) => setting(TIME_FORMAT.param.name, layout.clone()),
        Remedy::SkipBadRows => flag(SKIP_BAD_ROWS, true),
        Remedy::Reorder(span) => setting(
            REORDER.param.name,
            span.map(|span| Value::Duration(span).to_string()),
        ),
        Remedy::ReorderBuffer => setting(REORDER_BUFFER.param.name, None),
        Remedy::Set { name, value } => setting(name, Some((*value).to_owned())),
        Remedy::Convert(command) => {
            format!(
                "save the output of `{command}`, and give that file as `{}`",
                TRACE.param.name
            )
        }
    }
}
