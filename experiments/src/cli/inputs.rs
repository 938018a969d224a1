//! An operator or a graph and its traces, as a command line names them.

use std::path::{Path, PathBuf};

use inorder_executors::dataflow::GraphError;
use inorder_executors::recovery::Identity;
use inorder_stm::State;
use inorder_stm::params::{Param, Params};
use inorder_trace::{Reading, Trace};
use inorder_workloads::graphs::{Application, BoundGraph};
use inorder_workloads::replay::{Opened, Options, Replay, ReplayError, ReplayOperator, Replayed};

use super::{identity, reading};
use crate::error::{Error, Result, unknown};
use crate::{Registry, graph_jobs};

pub fn refusal(application: &dyn Application) -> impl Fn(GraphError) -> Error {
    let name = application.name();
    move |cause| Error::input(format!("graph `{name}`"), cause)
}

fn has(application: &dyn Application, param: &Param) -> bool {
    (application.params().iter()).any(|own| own.name == param.name)
}

#[derive(Clone)]
enum Program {
    Operator(ReplayOperator),
    Graph(&'static dyn Application, BoundGraph),
}

pub struct Inputs {
    program: Program,
    pub params: Params,
    /// One for each input, in their order.
    files: Vec<(PathBuf, Reading)>,
    pub replay: Replay,
}

impl Inputs {
    /// `params` hold `others` too.
    pub fn new(
        registry: &Registry,
        files: &[PathBuf],
        flags: &reading::Reading,
        others: &[Param],
        pace: Option<f64>,
    ) -> Result<Self> {
        let mut reading = flags.stated()?;
        reading.pace = pace;
        if let Some(application) = registry.find_graph(&flags.operator) {
            let earlier = application.earlier().map_or(&[][..], Application::params);
            let retired = earlier.iter().filter(|old| !has(application, old));
            let params = flags.params(retired.chain(application.params()).chain(others))?;
            let graph = BoundGraph::new(application, &params).map_err(refusal(application))?;
            let graph = graph.with_idle(flags.idle);
            let paths = assign(&graph, files)
                .map_err(|cause| Error::input(format!("graph `{}`", application.name()), cause))?;
            let files = paths.into_iter().zip(graph.share_out(&reading)?).collect();
            return Self::of(Program::Graph(application, graph), params, files);
        }
        let names = registry.operators.iter().map(|operator| operator.name());
        let names = names.chain(registry.graphs.iter().map(|graph| graph.name()));
        let operator = (registry.find_operator(&flags.operator)).ok_or_else(|| {
            Error::input("--operator", unknown("operator", &flags.operator, names))
        })?;
        if let Some(surplus) = files.get(1) {
            let cause = "only a graph takes several files";
            return Err(Error::input(surplus.display(), cause));
        } else if flags.idle.is_some() {
            let cause = "only a graph has inputs that wait for each other";
            return Err(Error::input("--idle", cause));
        }
        let params = flags.params(operator.params().iter().chain(others))?;
        let files = vec![(files[0].clone(), reading)];
        Self::of(Program::Operator(*operator), params, files)
    }

    fn of(program: Program, params: Params, files: Vec<(PathBuf, Reading)>) -> Result<Self> {
        let replay = match &program {
            Program::Graph(_, graph) => {
                graph.replay(files.iter().map(|(_, reading)| reading.clone()))
            }
            Program::Operator(operator) => {
                let mut options = Options::new(operator);
                (options.params, options.reading) = (params.clone(), files[0].1.clone());
                Replay::new(operator, options)
            }
        }?;
        Ok(Self {
            program,
            params,
            files,
            replay,
        })
    }

    pub fn graph(&self) -> Option<&BoundGraph> {
        match &self.program {
            Program::Graph(_, graph) => Some(graph),
            Program::Operator(_) => None,
        }
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.files.iter().map(|(path, _)| &**path).collect()
    }

    pub fn state(&self) -> State {
        self.replay.schema().state()
    }

    /// For a stored job. One that was begun under earlier rules for reading goes on under those.
    pub fn for_job(self, stored: impl FnOnce() -> Result<Option<Identity>>) -> Result<Self> {
        let earlier = self.files.iter().map(|(path, reading)| {
            let reading =
                (reading.under_first_rules()).filter(|_| identity::is_rereadable(path))?;
            Some((path.clone(), reading))
        });
        let earlier: Option<Vec<_>> = earlier.collect();
        let opens = |files: &Vec<_>| {
            let inputs = Self::of(self.program.clone(), self.params.clone(), files.clone());
            inputs.is_ok_and(|inputs| inputs.open().is_ok())
        };
        // Only files that can be read are worth waiting for a server.
        let may_resume =
            self.graph().is_some() && self.paths().into_iter().all(identity::is_rereadable);
        let stored = match may_resume || earlier.as_ref().is_some_and(opens) {
            true => stored()?,
            false => None,
        };
        let mut program = self.program;
        if let (Program::Graph(application, graph), Some(stored)) = (&mut program, &stored) {
            *application = graph_jobs::version_of(*application, stored);
            *graph = graph_jobs::bind(*application, &self.params, stored)?;
            graph_jobs::warn(graph, stored);
        }
        if let Some(files) =
            earlier.filter(|_| stored.is_some_and(|job| identity::has_first_rules(&job)))
        {
            eprintln!(
                "an earlier release began this job, so rows are read as they were then: in the file's order, and with nothing doubted"
            );
            return Self::of(program, self.params, files);
        }
        let mut files = self.files;
        for (_, reading) in &mut files {
            reading.check_first = true;
        }
        Self::of(program, self.params, files)
    }

    /// With how each input is read, and a hash of it.
    pub fn identity(&self) -> Result<Identity> {
        let (mut whole, names) = match &self.program {
            Program::Operator(operator) => (
                identity::of_operator(operator, &self.params),
                vec![String::new()],
            ),
            Program::Graph(application, graph) => (
                graph_jobs::identity(*application, &self.params, graph),
                graph
                    .inputs()
                    .map(|(name, _)| format!(" of `{name}`"))
                    .collect(),
            ),
        };
        if let version @ 2.. = self.files[0].1.rules_version() {
            whole = whole.with_reading(identity::RULES, version, 1);
        }
        for (of_input, (path, reading)) in names.iter().zip(&self.files) {
            for (what, value, default) in identity::of_input(reading, path)? {
                whole = whole.with_reading(&format!("{what}{of_input}"), value, default);
            }
        }
        Ok(whole)
    }

    pub fn traces(&self) -> Result<Vec<Trace>> {
        if let Program::Graph(application, _) = self.program {
            let earlier = Params::new(application.earlier().map_or(&[][..], Application::params));
            let is_retired = |name| application.params().iter().all(|own| own.name != name);
            let is_set = |(name, usual): &(&str, _)| self.params.get(name) != Some(*usual);
            if let Some((name, _)) = earlier
                .iter()
                .filter(is_set)
                .find(|&(name, _)| is_retired(name))
            {
                let cause =
                    format!("`{name}` is only for stored jobs of an earlier version of the graph");
                return Err(Error::input("--set", cause));
            }
        }
        let names = self.graph().into_iter().flat_map(|graph| graph.inputs());
        let mut names = names.map(|(name, _)| name);
        let open = |(path, _): &(PathBuf, Reading)| match (Trace::open(path), names.next()) {
            (Err(fault), Some(name)) => Err(Error::input(format!("input `{name}`"), fault)),
            (opened, _) => Ok(opened.map_err(ReplayError::from)?),
        };
        self.files.iter().map(open).collect()
    }

    pub fn open(&self) -> Result<Opened<'_>> {
        Ok(self.replay.open_all(self.traces()?)?)
    }
}

/// Says what was left out of the traces, and what was out of order.
pub fn report(replayed: &Replayed) {
    (replayed.notices.iter()).for_each(|notice| eprintln!("{}", notice.message));
}

/// The file of each input. They come in the inputs' order, or as `INPUT=FILE`.
fn assign(graph: &BoundGraph, files: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    let names = Vec::from_iter(graph.inputs().map(|(name, _)| name));
    let mut paths = vec![None; names.len()];
    let mut unnamed = Vec::new();
    for file in files {
        let named = (file.to_str().and_then(|text| text.split_once('=')))
            .and_then(|(name, path)| Some((names.iter().position(|known| *known == name)?, path)));
        match named {
            Some((input, path)) if paths[input].is_none() => {
                paths[input] = Some(PathBuf::from(path))
            }
            Some((input, _)) => return Err(format!("input `{}` is given two files", names[input])),
            None => unnamed.push(file.clone()),
        }
    }
    let usage = format!("give one file for each of {}", names.join(", "));
    let mut unnamed = unnamed.into_iter();
    let paths = (paths.into_iter().zip(&names))
        .map(|(path, name)| {
            (path.or_else(|| unnamed.next()))
                .ok_or_else(|| format!("input `{name}` has no file; {usage}"))
        })
        .collect::<Result<Vec<_>, _>>()?;
    if let Some(surplus) = unnamed.next() {
        return Err(format!("{} is a file too many; {usage}", surplus.display()));
    } else if paths.iter().filter(|path| path.as_os_str() == "-").count() > 1 {
        return Err("only one input can be standard input".to_owned());
    }
    Ok(paths)
}
