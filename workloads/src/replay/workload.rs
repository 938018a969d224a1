//! A trace as a workload: its events are read into memory first, so only the operator is timed.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use inorder_stm::params::{Param, ParamError, Params, parse_duration};
use inorder_stm::{Context, Hints, Operator, Reject, Work};
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3;

use super::{Options, Replay, ReplayError, ReplayOperator};
use crate::trace::Trace;
use crate::workload::invalid;
use crate::{Instance, MAX_EVENTS, Plan, Survey, Workload};

const WORK: Param = Param::duration("work", "0", "1s", "computation added to each event");

/// What the [workload](ReplayOperator::workload) of every operator takes, beside the operator's own
/// parameters and a `FIELD_column` for each field.
pub const TRACE_PARAMS: &[Param] = &[
    Param::text("trace", "", "the file whose rows are the events"),
    Param::flag("header", true, "whether the columns have names"),
    Param::choice(
        "delimiter",
        &["auto", "comma", "semicolon", "tab"],
        "what separates cells",
    ),
    Param::choice(
        "time_unit",
        &["s", "ms", "us", "ns", "serial"],
        "what a time that is a number counts",
    ),
    Param::flag("decimal_comma", false, "numbers are written like 1234,5"),
    Param::text("time_format", "auto", "a strptime layout for times"),
    Param::flag("skip_bad_rows", false, "leaves out unreadable rows"),
    Param::text(
        "reorder",
        "off",
        "sorts events by time, and leaves out those later than this duration",
    ),
    WORK,
];

pub(super) struct TraceWorkload {
    operator: ReplayOperator,
    /// One for each field, whose name is its default.
    columns: Vec<Param>,
    params: &'static [Param],
    /// A sweep asks once a point, and most points read the file alike.
    surveys: Mutex<Vec<(String, Survey)>>,
}

impl TraceWorkload {
    pub(super) fn new(operator: ReplayOperator) -> Self {
        let mut fields = Vec::from_iter(operator.fields().iter().map(|field| field.name));
        fields.extend((!fields.contains(&"time")).then_some("time"));
        let column = |field| {
            Param::text(
                format!("{field}_column").leak(),
                field,
                "its name, or its number from 1",
            )
        };
        let columns: Vec<_> = fields.into_iter().map(column).collect();
        let is_own = |name| operator.params().iter().any(|own| own.name == name);
        let mut params = TRACE_PARAMS.to_vec();
        params.retain(|param| *param != WORK || !is_own(WORK.name));
        let params = [&params, &columns, operator.params()].concat().leak();
        Self {
            operator,
            columns,
            params,
            surveys: Mutex::default(),
        }
    }

    fn options(&self, params: &Params) -> Result<Options, ParamError> {
        let unless = |name, default| Some(params.text(name)).filter(|text| *text != default);
        let mapped = |column: &Param| {
            Some((
                column.default.to_owned(),
                unless(column.name, column.default)?.to_owned(),
            ))
        };
        let lateness = |text| {
            parse_duration(text)
                .ok_or_else(|| invalid("reorder", "`off` or a duration with its unit", text))
        };
        Ok(Options {
            params: params.clone(),
            map: self.columns.iter().filter_map(mapped).collect(),
            has_header: params.flag("header"),
            decimal_comma: params.flag("decimal_comma"),
            delimiter: match params.text("delimiter") {
                "comma" => Some(b','),
                "semicolon" => Some(b';'),
                "tab" => Some(b'\t'),
                _ => None,
            },
            time_unit: params.text("time_unit").parse().unwrap_or_default(),
            time_format: unless("time_format", "auto").map(str::to_owned),
            skip_bad_rows: params.flag("skip_bad_rows"),
            reorder: unless("reorder", "off").map(lateness).transpose()?,
            ..Options::new(&self.operator)
        })
    }

    fn read<T>(
        &self,
        params: &Params,
        read: impl FnOnce(&Replay, Trace) -> Result<T, ReplayError>,
    ) -> Result<T, ParamError> {
        let path = params.text("trace");
        // Every run reads it again, which a pipe would not allow.
        if !std::path::Path::new(path).is_file() {
            return Err(invalid("trace", "the path of a file", path));
        }
        let replay = Replay::new(&self.operator, self.options(params)?);
        replay
            .and_then(|replay| read(&replay, Trace::open(path)?))
            .map_err(|error| match error {
                ReplayError::Param(error) => error,
                other => ParamError::Unusable {
                    name: "trace".to_owned(),
                    cause: in_terms_of_params(&other.to_string()),
                },
            })
    }
}

/// The reader's remedies name `replay`'s flags.
fn in_terms_of_params(message: &str) -> String {
    let flags = [
        ("--skip-bad-rows", "skip_bad_rows=true"),
        ("--no-header", "header=false"),
        ("--time-unit", "time_unit"),
        ("--time-format", "time_format"),
        ("--delimiter", "delimiter"),
        ("--decimal-comma", "decimal_comma=true"),
    ];
    let message = flags
        .iter()
        .fold(message.to_owned(), |message, (flag, param)| {
            message.replace(flag, param)
        });
    match message.split_once("--map ") {
        Some((before, after)) => format!("{before}{}", after.replacen('=', "_column=", 1)),
        None => message,
    }
}

impl Workload for TraceWorkload {
    fn name(&self) -> &'static str {
        self.operator.name()
    }

    fn help(&self) -> &'static str {
        self.operator.help()
    }

    fn own_params(&self) -> &'static [Param] {
        self.params
    }

    fn generate(&self, plan: &Plan) -> Result<Instance, ParamError> {
        self.read(&plan.params, |replay, trace| {
            replay.open(trace)?.feed.load(plan, replay.schema().clone())
        })
    }

    fn survey(&self, params: &Params) -> Result<Option<Survey>, ParamError> {
        let deciding = self.params.iter().filter(|param| param.name != WORK.name);
        let key = format!(
            "{:?}",
            Vec::from_iter(deciding.map(|param| params.get(param.name)))
        );
        let mut surveys = self.surveys.lock();
        if let Some((_, known)) = surveys.iter().find(|(known, _)| *known == key) {
            return Ok(Some(*known));
        }
        let path = params.text("trace");
        let survey = self.read(params, |replay, trace| {
            let events = replay.open(trace)?.feed.count(MAX_EVENTS)?;
            Ok(Survey {
                events,
                digest: digest(path)?,
            })
        })?;
        if survey.events == 0 {
            return Err(invalid(
                "trace",
                "a file with at least one usable row",
                path,
            ));
        }
        surveys.push((key, survey));
        Ok(Some(survey))
    }
}

fn digest(path: &str) -> std::io::Result<u64> {
    let (mut file, mut digest) = (BufReader::new(File::open(path)?), Xxh3::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        digest.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(digest.digest())
}

/// An operator made slower, to show what a trace's own conflicts allow at any granularity.
pub(super) struct Worked<O> {
    pub(super) operator: Arc<O>,
    pub(super) work: Work,
}

impl<O: Operator + Send> Operator for Worked<O> {
    type Event = O::Event;
    type Output = O::Output;

    #[inline]
    fn process(&self, event: &O::Event, cx: &mut impl Context<O::Output>) -> Result<(), Reject> {
        let outcome = self.operator.process(event, cx);
        // After the reads, so that a stale one wastes the work.
        black_box(cx.work(self.work, cx.event()));
        outcome
    }

    #[inline]
    fn hints(&self, event: &O::Event, hints: &mut Hints) -> bool {
        self.operator.hints(event, hints)
    }

    fn finish(&self, cx: &mut impl Context<O::Output>) -> Result<(), Reject> {
        self.operator.finish(cx)
    }
}
