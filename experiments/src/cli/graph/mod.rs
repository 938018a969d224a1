//! `inorder graph`: the ways to run a graph that `bench` and `replay` don't cover.

#[cfg(feature = "nats")]
mod own_server;
#[cfg(feature = "nats")]
mod processes;
mod stages;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use inorder_stm::params::Params;
use inorder_workloads::MAX_EVENTS;
use inorder_workloads::graphs::{Application, BoundGraph};
use rand::SeedableRng;

use super::inputs::{Inputs, refusal};
use super::options::assignment;
use super::reading::Reading;
use crate::Registry;
use crate::error::{At, Error, Result, print, unknown};

#[derive(Args)]
pub struct Graph {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Prints a graph's nodes and groups, and the fields of its inputs
    Show {
        #[command(flatten)]
        named: Named,
        /// In Graphviz's DOT language
        #[arg(long)]
        dot: bool,
    },
    /// Writes made-up traces for a graph, one INPUT.csv for each input
    Sample {
        #[command(flatten)]
        named: Named,
        /// How many events, over all inputs
        #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(..=MAX_EVENTS as u64))]
        events: u64,
        /// Seeds the events
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// The folder. No file in it is replaced
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// Runs a graph over traces with each node as a stage, and prints its outputs as CSV
    Stages(Box<stages::Stages>),
    #[cfg(feature = "nats")]
    #[command(flatten)]
    Processes(Box<processes::Action>),
    #[cfg(not(feature = "nats"))]
    #[command(visible_aliases = ["up", "feed", "node", "read", "remove"])]
    Local(super::lacking::Lacking),
}

#[derive(Args)]
struct Named {
    /// The graph; `inorder list` shows each among the workloads
    graph: String,
    /// Sets a parameter of the graph
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

fn find(registry: &Registry, name: &str) -> Result<&'static dyn Application> {
    let names = registry.graphs.iter().map(|graph| graph.name());
    (registry.find_graph(name)).ok_or_else(|| Error::input("graph", unknown("graph", name, names)))
}

impl Named {
    fn bind(&self, registry: &Registry) -> Result<(&'static dyn Application, Params, BoundGraph)> {
        let application = find(registry, &self.graph)?;
        let mut params = Params::new(application.params());
        for (name, value) in &self.set {
            (params.set(name, value)).map_err(|cause| Error::input("--set", cause))?;
        }
        let graph = BoundGraph::new(application, &params).map_err(refusal(application))?;
        Ok((application, params, graph))
    }
}

/// A graph, which `--operator` names, and its traces.
#[derive(Args)]
pub struct Traces {
    /// One trace for each input: in the inputs' order, or as INPUT=FILE
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Traces {
    fn inputs(&self, registry: &Registry) -> Result<(Inputs, BoundGraph)> {
        find(registry, &self.reading.operator)?;
        let inputs = Inputs::new(registry, &self.files, &self.reading, &[], None)?;
        let graph = inputs
            .graph()
            .cloned()
            .expect("it was found among the graphs");
        Ok((inputs, graph))
    }
}

impl Graph {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        match &self.action {
            Action::Show { named, dot } => {
                let (_, _, graph) = named.bind(registry)?;
                print(if *dot {
                    graph.dataflow().dot()
                } else {
                    description(&graph)
                })
            }
            Action::Sample {
                named,
                events,
                seed,
                out,
            } => sample(named.bind(registry)?, *events as usize, *seed, out),
            Action::Stages(stages) => stages.execute(registry),
            #[cfg(feature = "nats")]
            Action::Processes(action) => action.execute(registry),
            #[cfg(not(feature = "nats"))]
            Action::Local(lacking) => lacking.refuse("graph", "nats"),
        }
    }
}

fn description(graph: &BoundGraph) -> String {
    let section = |title: &str, lines: Vec<String>| format!("{title}\n  {}\n", lines.join("\n  "));
    let inputs = graph.inputs().map(|(name, fields)| {
        let fields = Vec::from_iter(fields.iter().map(|field| field.name));
        format!("{name}: {}", fields.join(", "))
    });
    let groups = (1..).zip(graph.dataflow().group_names());
    [
        section("Inputs", inputs.collect()),
        section("Nodes", graph.dataflow().outline()),
        section(
            "Groups",
            groups
                .map(|(number, name)| format!("{number}: {name}"))
                .collect(),
        ),
        section("Output", vec![graph.header()]),
    ]
    .concat()
}

fn sample(
    (application, params, graph): (&dyn Application, Params, BoundGraph),
    events: usize,
    seed: u64,
    folder: &std::path::Path,
) -> Result<()> {
    const STEP: usize = 10_000;
    let mut generator =
        (application.generator(graph.dataflow(), &params)).map_err(refusal(application))?;
    let path_of = |(name, _): (&str, _)| {
        folder.join(format!(
            "{}.csv",
            name.replace(std::path::is_separator, "-")
        ))
    };
    let paths = Vec::from_iter(graph.inputs().map(path_of));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::input(
            taken.display(),
            "it exists; name another --out",
        ));
    }
    fs::create_dir_all(folder).at(folder)?;
    let mut files =
        (paths.iter().map(|path| File::create_new(path).at(path))).collect::<Result<Vec<_>>>()?;
    let mut rng = SeedableRng::seed_from_u64(seed);
    let mut texts = graph.input_headers();
    for first in (0..events.max(1)).step_by(STEP) {
        for number in first..events.min(first + STEP) {
            graph.write_event(&generator(number, &mut rng), &mut texts);
        }
        for ((file, text), path) in files.iter_mut().zip(&mut texts).zip(&paths) {
            (file.write_all(&std::mem::take(text)))
                .map_err(|cause| Error::Failed(format!("{}: {cause}", path.display())))?;
        }
    }
    paths
        .iter()
        .for_each(|path| eprintln!("wrote {}", path.display()));
    Ok(())
}
