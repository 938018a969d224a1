use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, Event, GraphError};
use inorder_stm::Report;
use inorder_stm::params::{Param, ParamError, Params, Typed};
use parking_lot::Mutex;

use super::{Application, BoundGraph, HandRun};
use crate::replay::workload::{digest, file_path, reading_of, unusable};
use crate::replay::{ReplayError, Replayed};
use crate::run::TimeLoop;
use crate::trace::{Reading, Trace};
use crate::workload::invalid;
use crate::{Instance, MAX_EVENTS, Plan, Survey, TimedByHand, Workload};

const MAP: Typed<&str> = Typed::text(
    "map",
    "",
    "the traces' columns, as FIELD=COLUMN or INPUT.FIELD=COLUMN with commas between",
);

/// An [`Application`] as a workload of the same name: on its generator's events or, given an
/// `INPUT_trace` for each input, on the rows of those files.
pub struct GraphWorkload {
    application: &'static dyn Application,
    /// One for each input that it has with its default parameters.
    traces: Vec<Typed<&'static str>>,
    params: &'static [Param],
    /// A sweep asks once a point, and most points read the files alike.
    surveys: Mutex<Vec<(String, Survey)>>,
}

fn trace_param(input: &str) -> String {
    input.replace(|letter: char| !letter.is_alphanumeric(), "_") + "_trace"
}

impl GraphWorkload {
    /// The workload of this application. Its declarations stay in memory for good.
    pub fn new(application: &'static dyn Application) -> Self {
        let own = application.params();
        let graph = BoundGraph::new(application, &Params::new(own));
        let help = "the file of that input's events, which are otherwise made up";
        let trace = |(input, _)| Typed::text(trace_param(input).leak(), "", help);
        let traces = Vec::from_iter(graph.iter().flat_map(BoundGraph::inputs).map(trace));
        let mut params = Vec::from_iter(traces.iter().map(|trace| trace.param));
        params.extend([&[MAP.param], Reading::SETTINGS].concat());
        params.retain(|param| own.iter().all(|own| own.name != param.name));
        Self {
            application,
            traces,
            params: [own, &params].concat().leak(),
            surveys: Mutex::default(),
        }
    }

    fn unusable(&self, error: GraphError) -> ParamError {
        ParamError::Unusable {
            name: "workload".to_owned(),
            cause: format!("graph `{}`: {error}", self.name()),
        }
    }

    /// Those that it has added to the application's.
    fn added(&self) -> &[Param] {
        &self.params[self.application.params().len()..]
    }

    fn is_traced(&self, params: &Params) -> bool {
        (self.traces.iter())
            .any(|trace| self.added().contains(&trace.param) && !trace.get(params).is_empty())
    }

    fn paths<'p>(
        &self,
        graph: &BoundGraph,
        params: &'p Params,
    ) -> Result<Vec<&'p str>, ParamError> {
        let path = |(input, _)| {
            let name = trace_param(input);
            let trace = self.traces.iter().find(|trace| trace.param.name == name);
            file_path(&name, trace.map_or("", |trace| trace.get(params)))
        };
        graph.inputs().map(path).collect()
    }

    /// Gives `take` up to `most` admitted events of the traces.
    fn read(
        &self,
        graph: &BoundGraph,
        params: &Params,
        most: usize,
        take: &mut (dyn FnMut(&Event) + Send),
    ) -> Result<Replayed, ParamError> {
        let mut reading = reading_of(params, self.added())?;
        let map = self.added().contains(&MAP.param).then(|| MAP.get(params));
        for pair in map.unwrap_or_default().split_terminator(',') {
            let (field, column) = pair
                .split_once('=')
                .ok_or_else(|| invalid(MAP.param.name, "FIELD=COLUMN", pair))?;
            reading.map.push((field.to_owned(), column.to_owned()));
        }
        let paths = self.paths(graph, params)?;
        let mut read = || -> Result<_, ReplayError> {
            let mut graph = graph.clone();
            graph.is_collected = true;
            let replay = graph.replay(graph.share_out(&reading)?)?;
            let traces = paths.iter().map(Trace::open).collect::<Result<_, _>>()?;
            (replay.open_all(traces)?).run(
                &mut std::io::sink(),
                &mut replay.schema().state(),
                &mut |job, _| {
                    let (mut chunk, mut left) = (job.chunk(), most);
                    while left > 0 && chunk.fill(left.min(4096)) {
                        chunk.events::<Event>().for_each(|(event, _)| take(event));
                        left -= chunk.len();
                        job.deliver(&chunk, &mut job.outputs(), Ok(()))?;
                    }
                    Ok(Report::default())
                },
            )
        };
        read().map_err(|error| unusable(self.traces[0].param.name, error))
    }
}

impl Workload for GraphWorkload {
    fn name(&self) -> &'static str {
        self.application.name()
    }

    fn help(&self) -> &'static str {
        self.application.help()
    }

    fn own_params(&self) -> &'static [Param] {
        self.params
    }

    fn event_cost(&self, params: &Params) -> Duration {
        const STEP: Duration = Duration::from_nanos(50);
        let graph = BoundGraph::new(self.application, params);
        STEP * graph.map_or(1, |graph| graph.dataflow().outline().len()) as u32
    }

    /// This is asked before anything runs, so a bad graph is refused here.
    fn survey(&self, params: &Params) -> Result<Option<Survey>, ParamError> {
        let graph =
            BoundGraph::new(self.application, params).map_err(|error| self.unusable(error))?;
        if !self.is_traced(params) {
            let generator = self.application.generator(graph.dataflow(), params);
            return generator
                .map(|_| None)
                .map_err(|error| self.unusable(error));
        }
        let key = format!(
            "{:?}",
            Vec::from_iter(self.added().iter().map(|param| params.get(param.name)))
        );
        let mut surveys = self.surveys.lock();
        if let Some((_, known)) = surveys.iter().find(|(known, _)| *known == key) {
            return Ok(Some(*known));
        }
        let name = self.traces[0].param.name;
        let events = self
            .read(&graph, params, MAX_EVENTS + 1, &mut |_| ())?
            .events as usize;
        if !(1..=MAX_EVENTS).contains(&events) {
            return Err(invalid(
                name,
                "files of 1 to 100 million usable rows, as a run holds them in memory",
                events,
            ));
        }
        let mut survey = Survey { events, digest: 0 };
        for path in self.paths(&graph, params)? {
            survey.digest = survey.digest.rotate_left(1)
                ^ digest(path).map_err(|error| unusable(name, error.into()))?;
        }
        surveys.push((key, survey));
        Ok(Some(survey))
    }

    fn generate(&self, plan: &Plan) -> Result<Instance, ParamError> {
        let (application, unusable) = (self.application, |error| self.unusable(error));
        let graph = BoundGraph::seeded(application, &plan.params, plan.seed, plan.calibration)
            .map_err(unusable)?;
        let dataflow = graph.dataflow().clone();
        let (mut events, mut reading) = (Vec::new(), None);
        if self.is_traced(&plan.params) {
            reading = Some(self.read(&graph, &plan.params, plan.events, &mut |event| {
                events.push(event.clone())
            })?);
        } else {
            let generator = application
                .generator(&dataflow, &plan.params)
                .map_err(unusable)?;
            events = Instance::draw_events(plan, generator)?;
            dataflow.admit_in_order(&mut events);
        }
        // A loop takes its events to be in order.
        let is_in_order = reading.as_ref().is_none_or(|read| read.out_of_order == 0);
        let own_plan = plan.clone();
        let by_hand: TimeLoop<Dataflow> = Box::new(move |dataflow, events, reference| {
            let run = is_in_order.then(|| {
                HandRun::of((dataflow, &own_plan, events), |run| {
                    application.run_by_hand(run)
                })
            });
            run?.map(|(elapsed_ns, outputs)| TimedByHand::judge(elapsed_ns, &outputs, reference))
        });
        let schema = dataflow.schema().clone();
        let instance = Instance::new(
            plan,
            schema,
            dataflow,
            events,
            (Some(by_hand), Some(Dataflow::causes)),
        )?;
        Ok(reading.into_iter().fold(instance, Instance::read_as))
    }
}
