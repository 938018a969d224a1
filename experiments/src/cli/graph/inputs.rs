//! A graph and its traces, as a command line names them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inorder_executors::dataflow::GraphError;
use inorder_executors::recovery::Identity;
use inorder_stm::State;
use inorder_stm::params::{Param, Params};
use inorder_workloads::Execute;
use inorder_workloads::graphs::{Application, BoundGraph, GraphReplayed, OpenedGraph};
use inorder_workloads::replay::Options;
use inorder_workloads::trace::Trace;

use crate::cli::identity;
use crate::cli::reading::{Reading, report};
use crate::error::{Error, Result};
use crate::graph_jobs;

pub fn refusal(application: &dyn Application) -> impl Fn(GraphError) -> Error {
    let name = application.name();
    move |cause| Error::input(format!("graph `{name}`"), cause)
}

pub struct Inputs {
    pub application: &'static dyn Application,
    pub graph: BoundGraph,
    pub params: Params,
    /// One for each input, in their order.
    pub files: Vec<(PathBuf, Options)>,
}

impl Inputs {
    /// `params` hold `others` too.
    pub fn new(
        application: &'static dyn Application,
        files: &[PathBuf],
        reading: &Reading,
        others: &[Param],
    ) -> Result<Self> {
        let params = reading.params(application.params().iter().chain(others))?;
        let graph = BoundGraph::new(application, &params).map_err(refusal(application))?;
        let paths = assign(&graph, files)
            .map_err(|cause| Error::input(format!("graph `{}`", application.name()), cause))?;
        let mut files = Vec::new();
        let mut unused = reading.mapping()?;
        for ((name, reader), path) in graph.inputs().zip(paths) {
            let mut options = reading.options_for(reader, params.clone())?;
            let own = |field: &str| {
                let has = |known: &str| known.eq_ignore_ascii_case(field);
                match field
                    .strip_prefix(name)
                    .and_then(|rest| rest.strip_prefix('.'))
                {
                    Some(field) => Some(field.to_owned()),
                    None => (reader.fields().iter().any(|known| has(known.name)))
                        .then(|| field.to_owned()),
                }
            };
            unused.retain(|(field, _)| own(field).is_none());
            let map = std::mem::take(&mut options.map).into_iter();
            options.map = map
                .filter_map(|(field, column)| Some((own(&field)?, column)))
                .collect();
            files.push((path, options));
        }
        if let Some((field, _)) = unused.first() {
            let cause =
                format!("no input has a field `{field}`; write FIELD=COLUMN or INPUT.FIELD=COLUMN");
            return Err(Error::input("--map", cause));
        }
        Ok(Self {
            application,
            graph,
            params,
            files,
        })
    }

    pub fn reorder(&mut self, lateness: Option<Duration>, buffer: usize) {
        for (_, options) in &mut self.files {
            options.reorder = lateness;
            options.reorder_buffer = buffer;
        }
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.files.iter().map(|(path, _)| &**path).collect()
    }

    /// With how each input is read, and a hash of it.
    pub fn identity(&self) -> Result<Identity> {
        let mut whole = graph_jobs::identity(self.application, &self.params, &self.graph);
        for ((name, reader), (path, options)) in self.graph.inputs().zip(&self.files) {
            for (what, value) in identity::of_replay(reader, options, path)?.readings() {
                whole = whole.with_reading(&format!("{what} of `{name}`"), value, value);
            }
        }
        Ok(whole)
    }

    /// Reads each file as far as its header, and gives them to `with`.
    pub fn open<R>(&self, with: impl FnOnce(OpenedGraph<'_>) -> Result<R>) -> Result<R> {
        let names = self.graph.inputs().map(|(name, _)| name);
        let open = |(name, (path, options)): (&str, &(PathBuf, Options))| {
            let trace = Trace::open(path)
                .map_err(|fault| Error::input(format!("input `{name}`"), fault))?;
            Ok((trace, options.clone()))
        };
        let traces = names.zip(&self.files).map(open).collect::<Result<_>>()?;
        self.graph.open(traces, with)
    }

    pub fn state(&self) -> State {
        self.graph.dataflow().schema().state()
    }

    pub fn run(
        &self,
        out: &mut (dyn Write + Send),
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<GraphReplayed> {
        self.open(|opened| Ok(opened.run(out, state, execute)?))
    }

    /// Says what was left out, and what may have been misread.
    pub fn report(&self, replayed: &GraphReplayed, state: &State) {
        for ((name, _), input) in self.graph.inputs().zip(&replayed.inputs) {
            if !input.notices.is_empty() {
                eprintln!("input `{name}`:");
                report(input);
            }
        }
        if let late @ 1.. = self.graph.dataflow().late(state) {
            eprintln!(
                "warning: {late} values came too late for their windows, and were left out; --reorder would sort each file"
            );
        }
    }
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
