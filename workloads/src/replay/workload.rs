//! A trace as a workload: its events are read into memory first, so only the operator is timed.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params, Typed};
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3;

use super::{Options, Replay, ReplayError, ReplayOperator};
use crate::trace::{Reading, Remedy, Trace};
use crate::workload::invalid;
use crate::{Instance, MAX_EVENTS, Plan, Survey, Workload};

const TRACE: Typed<&str> = Typed::text("trace", "", "the file whose rows are the events");
const WORK: Typed<Duration> = Typed::duration("work", "0", "1s", "computation added to each event");

/// What the [workload](ReplayOperator::workload) of every operator takes, beside the operator's own
/// parameters and a `FIELD_column` for each field.
pub fn trace_params() -> Vec<Param> {
    [&[TRACE.param], Reading::SETTINGS, &[WORK.param]].concat()
}

struct TraceWorkload {
    operator: ReplayOperator,
    /// One for each field, whose name is its default.
    columns: Vec<Typed<&'static str>>,
    params: &'static [Param],
    /// A sweep asks once a point, and most points read the file alike.
    surveys: Mutex<Vec<(String, Survey)>>,
}

impl ReplayOperator {
    /// A workload of the same name, whose events are the rows of the file that its parameter
    /// `trace` names. Its declarations stay in memory for good.
    pub fn workload(self) -> impl Workload {
        let mut fields = Vec::from_iter(self.fields().iter().map(|field| field.name));
        fields.extend((!fields.contains(&"time")).then_some("time"));
        let help = "its name, or its number from 1";
        let column = |field| Typed::text(format!("{field}_column").leak(), field, help);
        let columns = Vec::from_iter(fields.into_iter().map(column));
        let is_own = |name| self.params().iter().any(|own| own.name == name);
        let mut params = trace_params();
        params.retain(|param| !is_own(param.name));
        params.extend(columns.iter().map(|column| column.param));
        params.extend(self.params());
        TraceWorkload {
            operator: self,
            columns,
            params: params.leak(),
            surveys: Mutex::default(),
        }
    }
}

impl TraceWorkload {
    fn read<T>(
        &self,
        params: &Params,
        read: impl FnOnce(&Replay, Trace) -> Result<T, ReplayError>,
    ) -> Result<T, ParamError> {
        let path = file_path(TRACE.param.name, TRACE.get(params))?;
        let mut options = Options::new(&self.operator);
        options.params = params.clone();
        options.reading = reading_of(params, self.params)?;
        for column in &self.columns {
            let (field, name) = (column.param.default, column.get(params));
            if field != name {
                options.reading.map.push((field.into(), name.into()));
            }
        }
        Replay::new(&self.operator, options)
            .and_then(|replay| read(&replay, Trace::open(path)?))
            .map_err(|error| unusable(TRACE.param.name, error))
    }
}

/// Every run reads it again, which a pipe would not allow.
pub(crate) fn file_path<'p>(name: &str, path: &'p str) -> Result<&'p str, ParamError> {
    let is_file = std::path::Path::new(path).is_file();
    (is_file.then_some(path)).ok_or_else(|| invalid(name, "the path of a file", path))
}

/// What `params` state in those of the settings for reading that are `declared`.
pub(crate) fn reading_of(params: &Params, declared: &[Param]) -> Result<Reading, ParamError> {
    let mut reading = Reading::default();
    for setting in (Reading::SETTINGS.iter()).filter(|own| declared.contains(own)) {
        let value = params.get(setting.name).map(ToString::to_string);
        reading.set(setting.name, value.as_deref().unwrap_or(setting.default))?;
    }
    Ok(reading)
}

/// A failure to read the file that the parameter `name` gives.
pub(crate) fn unusable(name: &str, error: ReplayError) -> ParamError {
    let cause = match error {
        ReplayError::Param(error) => return error,
        ReplayError::Trace(fault) => fault.placed().worded(Remedy::as_setting),
        other => other.to_string(),
    };
    let name = name.to_owned();
    ParamError::Unusable { name, cause }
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
        self.read(&plan.params, |replay, trace| replay.open(trace)?.load(plan))
    }

    fn survey(&self, params: &Params) -> Result<Option<Survey>, ParamError> {
        let deciding = self.params.iter().filter(|it| it.name != WORK.param.name);
        let values = Vec::from_iter(deciding.map(|param| params.get(param.name)));
        let key = format!("{values:?}");
        let mut surveys = self.surveys.lock();
        if let Some((_, known)) = surveys.iter().find(|(known, _)| *known == key) {
            return Ok(Some(*known));
        }
        let path = TRACE.get(params);
        let survey = self.read(params, |replay, trace| {
            let events = replay.open(trace)?.count(MAX_EVENTS + 1)?;
            let digest = digest(path)?;
            Ok(Survey { events, digest })
        })?;
        if !(1..=MAX_EVENTS).contains(&survey.events) {
            let expected = "a file of 1 to 100 million usable rows, as a run holds them in memory";
            return Err(invalid(TRACE.param.name, expected, path));
        }
        surveys.push((key, survey));
        Ok(Some(survey))
    }
}

pub(crate) fn digest(path: &str) -> std::io::Result<u64> {
    let mut file = BufReader::new(File::open(path)?);
    let mut digest = Xxh3::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        digest.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(digest.digest())
}
