//! An application's graph for some parameters, with the ways to read and write its ends.

use std::sync::Arc;
use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, Description, Event, GraphError, Output};
use inorder_stm::Calibration;
use inorder_stm::params::Params;
use inorder_stm::stream::{Emitted, Encoder};

use super::{Application, Builder, FromRow, ToLine};
use crate::replay::{Field, Line, ReplayError};
use crate::trace::{BadRow, Reading, Row};

/// Makes the event of a row.
pub(super) type ReadRow = Box<dyn Fn(&Row<'_>) -> Result<Event, BadRow> + Send + Sync>;

#[derive(Clone)]
pub(super) struct InputPort {
    pub name: String,
    pub fields: &'static [Field],
    pub reader: fn(&Dataflow, &str) -> ReadRow,
    write: fn(&Event, &mut Line<'_>),
}

impl InputPort {
    pub fn of<T: FromRow>(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            fields: T::FIELDS,
            reader: |dataflow, name| {
                let input = dataflow.input::<T>(name).expect("the port made this input");
                Box::new(move |row| T::read(row).map(|value| input.event(value)))
            },
            write: |event, line| (event.get::<T>().into_iter()).for_each(|value| value.write(line)),
        }
    }
}

pub(super) struct OutputPort {
    name: String,
    fields: &'static [Field],
    write: fn(&Output, &mut Line<'_>),
}

impl OutputPort {
    pub fn of<T: ToLine>(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            fields: T::FIELDS,
            write: |output, line| {
                (output.get::<T>().into_iter()).for_each(|value| value.write(line))
            },
        }
    }
}

/// The graph of an [`Application`] for some parameters. That trait has an example.
///
/// Its outputs are one table. With several, a row names its output, and fills only the columns
/// `OUTPUT.FIELD` of that one.
#[derive(Clone)]
pub struct BoundGraph {
    dataflow: Dataflow,
    pub(super) inputs: Vec<InputPort>,
    outputs: Arc<[OutputPort]>,
    pub(super) idle: Option<Duration>,
    pub(super) is_untimed: bool,
    /// Whether its events are read for a workload, which holds them and all outputs anyway.
    pub(super) is_collected: bool,
}

impl BoundGraph {
    /// Describes and checks the graph. `params` hold at least the application's.
    pub fn new(application: &dyn Application, params: &Params) -> Result<Self, GraphError> {
        Self::seeded(application, params, 0, None)
    }

    pub(super) fn seeded(
        application: &dyn Application,
        params: &Params,
        seed: u64,
        calibration: Option<Calibration>,
    ) -> Result<Self, GraphError> {
        let builder = Builder {
            description: Description::new(),
            params,
            calibration,
            inputs: Default::default(),
            outputs: Default::default(),
        };
        builder.description.set_seed(seed);
        application.describe(&builder);
        let dataflow = builder.description.build()?;
        let outputs = builder.outputs.into_inner();
        let is_unwritten = |name: &&str| outputs.iter().all(|port| port.name != *name);
        if let Some(name) = dataflow.output_names().find(is_unwritten) {
            return Err(GraphError::Invalid {
                node: name.to_owned(),
                cause: "an application adds its outputs with `Builder::output`".to_owned(),
            });
        }
        Ok(Self {
            dataflow,
            inputs: builder.inputs.into_inner(),
            outputs: outputs.into(),
            idle: None,
            is_untimed: false,
            is_collected: false,
        })
    }

    /// For a stored job that was begun before rows carried a watermark. Its windows, joins and
    /// merges have clocks in their state, and go on by those.
    #[must_use]
    pub fn without_watermarks(mut self) -> Self {
        self.is_untimed = true;
        self
    }

    /// A reading for each input, with the mappings of `FIELD` and `INPUT.FIELD` that are its own.
    pub fn share_out(&self, all: &Reading) -> Result<Vec<Reading>, ReplayError> {
        let own = |(input, fields): (&str, &[Field]), field: &str| {
            let is_known = (fields.iter()).any(|known| known.name.eq_ignore_ascii_case(field));
            let rest = (field.strip_prefix(input)).and_then(|rest| rest.strip_prefix('.'));
            rest.or(is_known.then_some(field)).map(str::to_owned)
        };
        let is_unused =
            |(field, _): &&(String, String)| self.inputs().all(|input| own(input, field).is_none());
        if let Some((field, _)) = all.map.iter().find(is_unused) {
            return Err(ReplayError::Map(format!(
                "no input has a field `{field}`; write FIELD=COLUMN or INPUT.FIELD=COLUMN"
            )));
        }
        let reading = |input| {
            let mut reading = all.clone();
            let map = (all.map.iter())
                .filter_map(|(field, column)| Some((own(input, field)?, column.clone())));
            reading.map = map.collect();
            reading
        };
        Ok(self.inputs().map(reading).collect())
    }

    /// The graph itself.
    pub fn dataflow(&self) -> &Dataflow {
        &self.dataflow
    }

    /// Each input's name and fields.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = (&str, &'static [Field])> {
        self.inputs.iter().map(|port| (&*port.name, port.fields))
    }

    /// For each input, the first line of a trace of it.
    pub fn input_headers(&self) -> Vec<Vec<u8>> {
        let header = |port: &InputPort| {
            let mut text = Vec::new();
            let fields = port.fields.iter();
            Line::append(&mut text, |line| {
                fields.for_each(|field| _ = line.text(field.name))
            });
            text
        };
        self.inputs.iter().map(header).collect()
    }

    /// Appends an event to the text of its input, among `texts` in the order of the inputs, as a
    /// line that a replay reads back.
    pub fn write_event(&self, event: &Event, texts: &mut [Vec<u8>]) {
        let name = self.dataflow.input_of(event);
        for (port, text) in self.inputs.iter().zip(texts) {
            if port.name == name {
                Line::append(text, |line| (port.write)(event, line));
            }
        }
    }

    /// The output's first line, without its end.
    pub fn header(&self) -> String {
        let mut header = Vec::new();
        Line::append(&mut header, |line| {
            line.text("event");
            if let [only] = &*self.outputs {
                return (only.fields.iter()).for_each(|field| _ = line.text(field.name));
            }
            line.text("output");
            for port in &*self.outputs {
                for field in port.fields {
                    line.text(&format!("{}.{}", port.name, field.name));
                }
            }
        });
        String::from_utf8_lossy(header.trim_ascii_end()).into_owned()
    }

    /// Writes outputs as lines. One of the end of the stream has an empty `event`.
    pub fn encoder(&self) -> Encoder<Output> {
        let dataflow = self.dataflow.clone();
        let ports = Arc::clone(&self.outputs);
        let write = move |output: &Emitted<Output>, line: &mut Line<'_>| {
            match output.value.event().unwrap_or(output.event) {
                u64::MAX => line.text(""),
                event => line.count(event),
            };
            let name = dataflow.name_of(&output.value);
            if ports.len() > 1 {
                line.text(name);
            }
            for port in &*ports {
                match port.name == name {
                    true => (port.write)(&output.value, line),
                    false => port.fields.iter().for_each(|_| _ = line.text("")),
                }
            }
        };
        Box::new(move |outputs, bytes| {
            (outputs.iter()).for_each(|output| Line::append(bytes, |line| write(output, line)));
        })
    }
}
