//! The flags that say how to read a trace, which `replay` and `replica feed` share.

use std::time::Duration;

use clap::Args;
use inorder_stm::params::{Param, Params, parse_duration};
use inorder_workloads::replay::{self, Options, Replayed, parse_delimiter};
use inorder_workloads::trace::TimeUnit;

use super::options::assignment;
use crate::Registry;
use crate::error::{Error, Result, unknown};

/// The operator, and how to read its rows.
#[derive(Args)]
pub struct Reading {
    /// The operator or graph; `inorder list` shows each with its fields
    #[arg(long, value_name = "O")]
    pub(super) operator: String,
    /// A field's column, by name or by number from 1; A+B joins two, and a.b is a path into JSON [default: the column of its own name]
    #[arg(long, value_name = "FIELD=COLUMN[,…]")]
    map: Vec<String>,
    /// Sets a parameter of the operator or the executor
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// What separates cells: one character, `tab`, or `space` for any run of blanks [default: comma, semicolon, tab or pipe, as found]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// A quote is an ordinary character
    #[arg(long)]
    no_quotes: bool,
    /// Numbers are written like 1234,5
    #[arg(long)]
    decimal_comma: bool,
    /// What a time that is written as a number counts; `serial` is a spreadsheet's days
    #[arg(long, value_name = "s|ms|us|ns|serial", default_value = "s")]
    time_unit: TimeUnit,
    /// A strptime layout for times, such as '%d/%m/%Y %H:%M:%S'
    #[arg(long, value_name = "F")]
    time_format: Option<String>,
    /// Leaves out and counts unreadable rows, which otherwise stop the run
    #[arg(long)]
    skip_bad_rows: bool,
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("write a duration with its unit, such as 500ms or 6s")
}

impl Reading {
    /// The operator and its options, whose `params` hold `others` too.
    pub fn options(
        &self,
        registry: &Registry,
        others: &[Param],
    ) -> Result<(replay::ReplayOperator, Options)> {
        if registry.find_graph(&self.operator).is_some() {
            let cause = format!("`{}` is a graph; use `inorder graph`", self.operator);
            return Err(Error::input("--operator", cause));
        }
        let names = registry.operators.iter().map(|operator| operator.name());
        let names = names.chain(registry.graphs.iter().map(|graph| graph.name()));
        let operator = (registry
            .operators
            .iter()
            .find(|operator| operator.name() == self.operator))
        .ok_or_else(|| Error::input("--operator", unknown("operator", &self.operator, names)))?;
        let params = self.params(operator.params().iter().chain(others))?;
        Ok((*operator, self.options_for(operator, params)?))
    }

    /// These parameters, with the values of `--set`.
    pub fn params<'p>(&self, declared: impl IntoIterator<Item = &'p Param>) -> Result<Params> {
        let mut params = Params::new(declared);
        for (at, (name, value)) in self.set.iter().enumerate() {
            if self.set[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::input("--set", format!("`{name}` is set twice")));
            }
            params
                .set(name, value)
                .map_err(|cause| Error::input("--set", cause))?;
        }
        Ok(params)
    }

    pub fn options_for(
        &self,
        operator: &replay::ReplayOperator,
        params: Params,
    ) -> Result<Options> {
        let mut options = Options::new(operator);
        options.params = params;
        options.map = self.mapping()?;
        options.has_header = !self.no_header;
        options.delimiter = self.delimiter;
        options.quotes = !self.no_quotes;
        options.decimal_comma = self.decimal_comma;
        options.time_unit = self.time_unit;
        options.time_format = self.time_format.clone();
        options.skip_bad_rows = self.skip_bad_rows;
        Ok(options)
    }

    pub fn mapping(&self) -> Result<Vec<(String, String)>> {
        let mut map: Vec<(String, String)> = Vec::new();
        for piece in self
            .map
            .iter()
            .flat_map(|list| list.trim_end_matches(',').split(','))
        {
            match (assignment(piece), map.last_mut()) {
                (Ok(pair), _) => map.push(pair),
                // A column's name may hold a comma.
                (Err(_), Some((_, column))) => *column += &format!(",{piece}"),
                (Err(_), None) => {
                    return Err(Error::input(
                        "--map",
                        format!("write FIELD=COLUMN, not `{piece}`"),
                    ));
                }
            }
        }
        Ok(map)
    }
}

/// Says what was left out of a trace, and what may have been misread.
pub fn report(replayed: &Replayed) {
    for notice in &replayed.notices {
        let label = if notice.is_warning { "warning: " } else { "" };
        eprintln!("{label}{}", notice.message);
    }
}
