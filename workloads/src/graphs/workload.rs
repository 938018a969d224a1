use std::time::Duration;

use inorder_stages::dataflow::GraphError;
use inorder_stm::params::{Param, ParamError, Params};

use super::{Application, BoundGraph};
use crate::{Instance, Plan, Survey, Workload};

/// An [`Application`] as a workload of the same name, on its generator's events.
pub struct GraphWorkload<'a>(&'a dyn Application);

impl<'a> GraphWorkload<'a> {
    /// The workload of this application.
    pub fn new(application: &'a dyn Application) -> Self {
        Self(application)
    }

    fn unusable(&self, error: GraphError) -> ParamError {
        ParamError::Unusable {
            name: "workload".to_owned(),
            cause: format!("graph `{}`: {error}", self.0.name()),
        }
    }
}

impl Workload for GraphWorkload<'_> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn help(&self) -> &'static str {
        self.0.help()
    }

    fn own_params(&self) -> &'static [Param] {
        self.0.params()
    }

    fn event_cost(&self, params: &Params) -> Duration {
        const STEP: Duration = Duration::from_nanos(100);
        let nodes =
            BoundGraph::new(self.0, params).map_or(1, |graph| graph.dataflow().outline().len());
        STEP * nodes as u32
    }

    /// It has no file. But this is asked before anything runs, so a bad graph is refused here.
    fn survey(&self, params: &Params) -> Result<Option<Survey>, ParamError> {
        let graph = BoundGraph::new(self.0, params).map_err(|error| self.unusable(error))?;
        let generator = self.0.generator(graph.dataflow(), params);
        generator
            .map(|_| None)
            .map_err(|error| self.unusable(error))
    }

    fn generate(&self, plan: &Plan) -> Result<Instance, ParamError> {
        let unusable = |error| self.unusable(error);
        let graph = BoundGraph::seeded(self.0, &plan.params, plan.seed, plan.calibration);
        let dataflow = graph.map_err(unusable)?.dataflow().clone();
        let generator = (self.0.generator(&dataflow, &plan.params)).map_err(unusable)?;
        Instance::generate(plan, dataflow.schema().clone(), dataflow, generator)
    }
}
