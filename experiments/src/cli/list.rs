use clap::{Args, ValueEnum};
use indexmap::IndexMap;
use inorder_stm::Promise;
use inorder_stm::measure::{Better, Measure};
use inorder_stm::params::Param;
use inorder_workloads::replay::{Field, trace_params};

use crate::error::{Result, print};
use crate::measures::table::GROUPS;
use crate::trials::executor::settings::{OF_A_RUN, OF_A_SIMULATION, UNSET};
use crate::{Registry, Trial};

#[derive(Args)]
pub struct List {
    /// For the terminal, or as a reference page
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Markdown,
}

struct Entry {
    name: String,
    help: String,
    params: Vec<Param>,
}

fn entry(name: &str, help: impl ToString, params: &[Param]) -> Entry {
    Entry {
        name: name.to_owned(),
        help: help.to_string(),
        params: params.to_vec(),
    }
}

impl List {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let trial = &registry.executor_trial;
        let executors = trial.executors.iter().map(|executor| {
            let order = match executor.promise() {
                Promise::InputOrder => "keeps order",
                Promise::Deterministic => {
                    "doesn't keep order, but gives the same result on every run"
                }
                _ => "doesn't keep order",
            };
            let hints = match executor.needs_hints() {
                true => "; needs hints",
                false => "",
            };
            let help = format!("{} ({order}{hints})", executor.help());
            entry(executor.name(), help, executor.params())
        });
        let operators = registry.operators.iter().map(|operator| {
            let field =
                |field: &Field| format!("{}{}", field.name, if field.optional { "?" } else { "" });
            let fields = Vec::from_iter(operator.fields().iter().map(field)).join(", ");
            let help = format!("{} (fields: {fields})", operator.help());
            entry(operator.name(), help, operator.params())
        });
        let on_a_trace = entry(
            "any of these",
            "is a workload too, with these settings and a FIELD_column for each field",
            &trace_params(),
        );
        let workloads = (trial.workloads.iter())
            .filter(|workload| registry.find_operator(workload.name()).is_none())
            .map(|workload| entry(workload.name(), workload.help(), workload.own_params()));
        let any = trial.workloads[0];
        let arrivals = any.params().split_off(any.own_params().len());
        let unset = UNSET.map(|(mut param, meaning)| {
            param.default = meaning;
            param
        });
        let of_runs = [&unset, OF_A_RUN, &OF_A_SIMULATION].concat();
        let shared = [
            entry("runs", "how each point is run", &of_runs),
            entry("arrivals", "when events come, given a rate", &arrivals),
        ];
        let trials = (registry.trials.iter().rev())
            .map(|trial| entry(trial.name(), trial.help(), &trial.params()));
        let experiments = (registry.experiments.iter()).map(|builtin| {
            let help = format!(
                "{} (collection {})",
                builtin.spec()?.file.title,
                builtin.group
            );
            Ok(entry(builtin.name, help, &[]))
        });
        #[cfg(feature = "server")]
        let models = (inorder_server::Model::ALL.iter())
            .map(|model| entry(model.name(), model.help(), &model.params()));
        let sections = [
            ("Executors", executors.collect::<Vec<_>>()),
            ("Workloads", workloads.collect()),
            ("Settings of every workload", shared.into()),
            ("Replay operators", operators.chain([on_a_trace]).collect()),
            #[cfg(feature = "server")]
            ("Server models", models.collect()),
            ("Other trials", trials.collect()),
            ("Fields", fields(registry)),
            ("Experiments", experiments.collect::<Result<_>>()?),
        ];
        let section = match self.format {
            Format::Text => text,
            Format::Markdown => markdown,
        };
        let sections = sections.map(|(title, entries)| section(title, &entries));
        print(sections.join("\n"))
    }
}

/// Every declared field, with its better direction.
fn fields(registry: &Registry) -> Vec<Entry> {
    let of_trials = (registry.trials.iter()).map(|trial| trial.declared_measures());
    let of_trials = of_trials.chain([registry.executor_trial.declared_measures()]);
    let built_in = GROUPS.iter().flat_map(|group| group.iter().copied());
    let all: IndexMap<_, _> = (built_in.chain(of_trials.flatten()))
        .map(|measure| (measure.name, measure))
        .collect();
    let field = |measure: &Measure| {
        let direction = match measure.better {
            Better::Higher => " (higher is better)",
            Better::Lower => " (lower is better)",
            Better::Neither => "",
        };
        entry(measure.name, format!("{}{direction}", measure.help), &[])
    };
    all.values().map(field).collect()
}

fn text(title: &str, entries: &[Entry]) -> String {
    let mut text = format!("{title}\n");
    for Entry { name, help, params } in entries {
        text += &format!("  {name:<18} {help}\n");
        for param @ Param { help, kind, .. } in params {
            let setting = format!("{}={}", param.name, param.default);
            text += &format!("      {setting:<24} {help} ({kind})\n");
        }
    }
    text
}

fn markdown(title: &str, entries: &[Entry]) -> String {
    let mut text = format!("## {title}\n");
    for Entry { name, help, params } in entries {
        text += &format!("\n`{name}`: {help}\n");
        if !params.is_empty() {
            text += "\n| parameter | default | values | meaning |\n| --- | --- | --- | --- |\n";
        }
        for param @ Param { help, kind, .. } in params {
            let (name, default) = (param.name, param.default);
            text += &format!("| `{name}` | {default} | {kind} | {help} |\n");
        }
    }
    text
}
