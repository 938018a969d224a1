//! Everything that is made from stored runs: tables, figures, verdicts and the page.

mod page;
mod table;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use indexmap::IndexSet;
use rayon::prelude::*;

pub use table::{Column, Table};

use crate::Fields;
use crate::analyse::claims::{Judgement, Verdict};
use crate::analyse::summary::Summary;
use crate::error::{At, Error, Result};
use crate::figure::{Drawing, WIDE_SUFFIX};
use crate::results::Results;
use crate::store::{self, table::csv, write_atomically};

const PAGE: &str = "index.html";
const CLAIMS: &str = "claims.csv";
const CLAIMS_HEADER: &str =
    "experiment,claim,verdict,mode,extrapolated,quick,figure,statement,evidence";

/// Makes `root`, and checks that the report can be written there without loss to anyone.
pub fn prepare_root(root: &Path) -> Result<()> {
    for (name, opening) in [(PAGE, page::OPENING), (CLAIMS, CLAIMS_HEADER)] {
        let path = root.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                return Err(Error::input(root.display(), "it is not a folder"));
            }
            contents => {
                if !contents.at(&path)?.starts_with(opening.as_bytes()) {
                    return Err(Error::input(
                        path.display(),
                        "inorder didn't write this file and won't replace it; choose another --out",
                    ));
                }
            }
        }
    }
    fs::create_dir_all(root)
        .and_then(|()| tempfile::tempfile_in(root))
        .at(root)?;
    store::experiments_in(root)?
        .iter()
        .try_for_each(|folder| store::load(folder).map(drop))
}

/// Writes one experiment's tables and figures.
pub fn write_experiment(folder: &Path, results: &Results) -> Result<()> {
    let summaries = results.summaries();
    let runs: Vec<_> = summaries
        .iter()
        .flat_map(|summary| &summary.rows)
        .map(|row| row.flat())
        .collect();
    write_atomically(&folder.join(store::RUNS), csv(&runs))?;
    write_atomically(
        &folder.join("summary.csv"),
        csv(&summaries.iter().map(Summary::flat).collect::<Vec<_>>()),
    )?;
    write_atomically(&folder.join("summary.tex"), summary_table(results).latex())?;
    warn_of_stale_figures(folder, results)?;
    let figures = &results.spec.file.figures;
    figures
        .par_iter()
        .map(|figure| figure.get_ref())
        .try_for_each(|figure| Drawing::new(figure, results)?.save(folder, &figure.name))
}

/// They stay, since a paper may include them, but they no longer follow the runs.
fn warn_of_stale_figures(folder: &Path, results: &Results) -> Result<()> {
    for entry in fs::read_dir(folder).at(folder)? {
        let file = entry.at(folder)?.file_name();
        let name =
            (file.to_str()).and_then(|file| file.strip_suffix(".pdf")?.strip_suffix(WIDE_SUFFIX));
        if let Some(name) =
            name.filter(|&name| results.spec.figures().all(|figure| figure.name != name))
        {
            eprintln!(
                "warning: {} has the figure `{name}` of an earlier experiment file, which is not drawn again: remove it",
                folder.display()
            );
        }
    }
    Ok(())
}

/// Writes the page and the verdicts, for every experiment under `root`.
pub fn write_root(root: &Path) -> Result<()> {
    let all = store::experiments_in(root)?
        .iter()
        .map(|folder| store::load(folder))
        .collect::<Result<Vec<_>>>()?;
    let mut lines = Vec::new();
    for results in &all {
        lines.extend(
            results
                .judgements()
                .iter()
                .map(|judgement| claim_line(judgement, results)),
        );
    }
    let claims = if lines.is_empty() {
        format!("{CLAIMS_HEADER}\n").into_bytes()
    } else {
        csv(&lines)
    };
    write_atomically(&root.join(CLAIMS), claims)?;
    write_atomically(&root.join(PAGE), page::page(&all)?)?;
    eprintln!("The report is {}", root.join(PAGE).display());
    Ok(())
}

fn claim_line(judgement: &Judgement, results: &Results) -> Fields {
    let claim = judgement.claim;
    let figure = claim
        .figure
        .as_ref()
        .map(|name| format!("{}/{name}.pdf", results.name()));
    Fields::new()
        .with("experiment", results.name())
        .with("claim", claim.id.as_str())
        .with("verdict", judgement.verdict.to_string())
        .with("mode", judgement.mode())
        .with("extrapolated", judgement.extrapolated)
        .with("quick", results.manifest.quick)
        .with("figure", figure.unwrap_or_default())
        .with("statement", claim.text.as_str())
        .with(
            "evidence",
            Vec::from_iter(judgement.evidence.iter().map(|(_, text)| text.as_str())).join("; "),
        )
}

/// A line for each claim, for the terminal, and beneath it each check that doesn't hold.
pub fn verdict_lines(all: &[Results]) -> String {
    let judged: Vec<_> = (all.iter())
        .flat_map(|results| {
            results
                .judgements()
                .into_iter()
                .map(move |judgement| (results, judgement))
        })
        .map(|(results, judgement)| {
            (
                format!("{}/{}", results.name(), judgement.claim.id),
                caveats(&judgement, results),
                judgement,
            )
        })
        .collect();
    let width = judged
        .iter()
        .map(|(name, ..)| name.len())
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for (name, caveats, judgement) in judged {
        text += format!(
            "{name:width$}  {:12}  {} {caveats}",
            judgement.verdict, judgement.claim.text
        )
        .trim_end();
        for (_, evidence) in
            (judgement.evidence.iter()).filter(|(verdict, _)| *verdict != Verdict::Holds)
        {
            text += &format!("\n    {evidence}");
        }
        text.push('\n');
    }
    text
}

/// What a verdict rests on, if that is less than a full measurement.
fn caveats(judgement: &Judgement, results: &Results) -> String {
    let caveats = [
        judgement.simulated.then(|| judgement.mode()),
        judgement.extrapolated.then_some("extrapolated"),
        results.manifest.quick.then_some("quick run"),
        results
            .manifest
            .provenance
            .build
            .debug
            .then_some("debug build"),
    ];
    match caveats
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
        .as_str()
    {
        "" => String::new(),
        listed => format!("({listed})"),
    }
}

/// The fields that the experiment's figures and claims use.
fn summary_table(results: &Results) -> Table {
    let drawn = results.spec.figures().flat_map(|figure| figure.fields());
    let judged = results
        .spec
        .file
        .claims
        .iter()
        .flat_map(|claim| &claim.get_ref().checks)
        .map(|check| check.field.as_str());
    let fields: IndexSet<_> = ["throughput"]
        .into_iter()
        .chain(drawn)
        .chain(judged)
        .collect();
    Table::new(
        &results.summaries(),
        &fields
            .into_iter()
            .map(Column::WithInterval)
            .collect::<Vec<_>>(),
        &results.manifest.measures,
    )
}
