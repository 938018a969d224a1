//! `inorder graph stages`.

use std::io::{BufWriter, stdout};
use std::sync::Arc;

use clap::Args;
use inorder_executors::dataflow::Staging;
use inorder_executors::graph::Node;
use inorder_executors::stage::{Elastic, ThreadPool};
use inorder_executors::{Executor, Setup};
use inorder_stm::params::Params;
use inorder_stm::runtime::{MAX_THREADS, cores};

use super::Traces;
use crate::Registry;
use crate::cli::inputs::report;
use crate::cli::options::assignment;
use crate::error::{Error, Result};

#[derive(Args)]
pub struct Stages {
    #[command(flatten)]
    traces: Traces,
    /// Places a node: shared, fused, N threads, elastic:N or pool:N for up to N under that controller, or EXECUTOR:N
    #[arg(long, value_name = "NODE=HOW", value_parser = assignment)]
    place: Vec<(String, String)>,
    /// The threads of the shared pool [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    threads: Option<u16>,
}

fn placed<'e>(node: Node<'e>, how: &str, executors: &'e [Arc<dyn Executor>]) -> Option<Node<'e>> {
    let Some((what, threads)) = how.split_once(':') else {
        return match how {
            "shared" => Some(node),
            "fused" => Some(node.fused()),
            threads => Some(node.threads(threads.parse().ok()?)),
        };
    };
    let threads = threads.parse().ok()?;
    Some(match what {
        "elastic" => node.steered(threads, Elastic::default()),
        "pool" => node.steered(threads, ThreadPool::default()),
        name => {
            let executor = executors.iter().find(|known| known.name() == name)?;
            node.executor(
                &**executor,
                Setup::new(threads, Params::new(executor.params())),
            )
        }
    })
}

impl Stages {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let (inputs, graph) = self.traces.inputs(registry)?;
        let executors = registry.executors();
        let threads = self.threads.map_or_else(cores, usize::from);
        let mut staging = Staging::new(graph.dataflow(), threads);
        for (name, how) in &self.place {
            let node = placed(Node::named(name), how, &executors).ok_or_else(|| {
                let cause = format!("node `{name}`: write shared, fused, N, elastic:N, pool:N or EXECUTOR:N, not `{how}`");
                Error::input("--place", cause)
            })?;
            staging = (staging.place(node)).map_err(|cause| Error::input("--place", cause))?;
        }
        let mut staging = Some(staging);
        let mut state = inputs.state();
        let replayed = inputs.open()?.run(
            &mut BufWriter::new(stdout()),
            &mut state,
            &mut |job, state| {
                staging
                    .take()
                    .expect("a replay has one job")
                    .run(job, state)
            },
        )?;
        report(&replayed);
        Ok(())
    }
}
