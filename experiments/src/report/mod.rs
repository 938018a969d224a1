//! Everything that is made from stored runs: tables, figures, verdicts and the page.

pub mod changes;
mod findings;
mod page;
mod table;
pub mod timeline;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use indexmap::IndexSet;
use rayon::prelude::*;

pub use table::{Column, SummaryTable};

use crate::Fields;
use crate::analyse::claims::{Judgement, Verdict};
use crate::analyse::summary::Summary;
use crate::error::{At, Conflict, Error, Result, unknown};
use crate::figure::{Drawing, PaperTable};
use crate::spec::{Figure, WIDE_SUFFIX};
use crate::store::results::Results;
use crate::store::{self, table::csv, write_atomically};

const PAGE: &str = "index.html";
const CLAIMS: &str = "claims.csv";
const FINDINGS: &str = "findings.csv";
/// The columns that every version's file starts with.
const CLAIMS_HEADER: &str =
    "experiment,claim,verdict,mode,extrapolated,quick,figure,statement,evidence";

/// An experiment with its verdicts, so that each is reached once.
struct Judged<'a> {
    results: &'a Results,
    judgements: Vec<Judgement<'a>>,
}

/// Makes `root`, and checks that the report can be written there without loss to anyone.
pub fn prepare_root(root: &Path) -> Result<()> {
    for (name, opening) in [
        (PAGE, page::OPENING),
        (CLAIMS, CLAIMS_HEADER),
        (FINDINGS, findings::HEADER),
    ] {
        let path = root.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                return Err(Error::input(root.display(), "it is not a folder"));
            }
            contents => {
                if !contents.at(&path)?.starts_with(opening.as_bytes()) {
                    return Err(Conflict::ForeignReport.at(&path));
                }
            }
        }
    }
    store::make_folder(root)?;
    tempfile::tempfile_in(root).at(root)?;
    store::experiments_in(root)?
        .iter()
        .try_for_each(|folder| store::load(folder).map(drop))
}

/// Writes one experiment's tables and figures, and gives any warnings about the figures.
pub fn write_experiment(folder: &Path, results: &Results) -> Result<Vec<String>> {
    let summaries = results.summaries();
    let runs: Vec<_> = summaries
        .iter()
        .flat_map(|summary| &summary.rows)
        .map(|row| row.flat())
        .collect();
    write_atomically(&folder.join(store::RUNS), csv(&runs))?;
    write_atomically(
        &folder.join("summary.csv"),
        csv(&Vec::from_iter(results.best().iter().map(Summary::flat))),
    )?;
    write_atomically(&folder.join("summary.tex"), summary_table(results).latex())?;
    store::keep_fonts(folder, &results.spec)?;
    let summaries = results.shown();
    let draw = |figure: &Figure| {
        let drawing = Drawing::new(figure, results, &summaries)?;
        Ok((drawing.save(folder, &figure.name)?, drawing))
    };
    let file = &results.spec.file;
    let drawn = file.figures.par_iter().map(|figure| draw(figure.get_ref()));
    let (mut of_views, drawn): (Vec<_>, Vec<_>) = drawn.collect::<Result<_>>()?;
    for table in file.tables.iter().map(|table| table.get_ref()) {
        of_views.push(PaperTable::new(table, results, &summaries)?.save(folder, &table.view.name)?);
    }
    let mut warnings = stale_figures(folder, results)?;
    for ((kind, _, Figure { name, .. }), own) in results.spec.views().zip(of_views) {
        warnings.extend(own.iter().map(|text| format!("{kind} `{name}`: {text}")));
    }
    let series = || drawn.iter().flat_map(Drawing::series_names);
    let unused = (results.spec.file.styles.keys())
        .filter(|&key| series().all(|name| name != key) && !results.is_abridged());
    warnings.extend(unused.map(|key| {
        format!(
            "`styles` matches nothing: {}",
            unknown("series", key, series())
        )
    }));
    Ok(warnings)
}

/// They stay, since a paper may include them, but they no longer follow the runs.
fn stale_figures(folder: &Path, results: &Results) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for entry in fs::read_dir(folder).at(folder)? {
        let file = entry.at(folder)?.file_name();
        let name =
            (file.to_str()).and_then(|file| file.strip_suffix(".pdf")?.strip_suffix(WIDE_SUFFIX));
        if let Some(name) =
            name.filter(|&name| results.spec.figures().all(|figure| figure.name != name))
        {
            warnings.push(format!(
                "{} has the figure `{name}` of an earlier experiment file, which is not drawn again: remove it",
                folder.display()
            ));
        }
    }
    Ok(warnings)
}

/// Writes the page and the verdicts, for every experiment under `root`.
pub fn write_root(root: &Path) -> Result<()> {
    let all = (store::experiments_in(root)?.par_iter())
        .map(|folder| store::load(folder))
        .collect::<Result<Vec<_>>>()?;
    let judged: Vec<_> = (all.par_iter())
        .map(|results| Judged {
            results,
            judgements: results.judgements(),
        })
        .collect();
    let findings = findings::findings(&judged);
    let write = |name: &str, header: &str, lines: Vec<Fields>| match lines.is_empty() {
        true => write_atomically(&root.join(name), format!("{header}\n")),
        false => write_atomically(&root.join(name), csv(&lines)),
    };
    let claims = judged.iter().flat_map(|judged| {
        (judged.judgements.iter()).map(|judgement| claim_line(judgement, judged.results))
    });
    write(CLAIMS, CLAIMS_HEADER, claims.collect())?;
    write(
        FINDINGS,
        findings::HEADER,
        findings.iter().map(findings::Finding::line).collect(),
    )?;
    write_atomically(&root.join(PAGE), page::page(&judged, &findings)?)?;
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
        .with("evidence", judgement.all_evidence())
        .with("builds", results.manifest.builds().count())
        .with("kind", judgement.kind)
}

/// A line for each claim, for the terminal, and beneath it each check that doesn't hold.
pub fn verdict_lines(all: &[Results]) -> String {
    let mut judged = Vec::new();
    for results in all {
        for judgement in results.judgements() {
            let name = format!("{}/{}", results.name(), judgement.claim.id);
            judged.push((name, caveats(&judgement, results), judgement));
        }
    }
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

/// A published claim's kind of verdict, and what any verdict rests on, if that is less than a full measurement.
fn caveats(judgement: &Judgement, results: &Results) -> String {
    let is_published = judgement.claim.source.is_some();
    let caveats = [
        Some(judgement.kind).filter(|kind| is_published && !kind.is_empty()),
        judgement.simulated.then(|| judgement.mode()),
        judgement.extrapolated.then_some("extrapolated"),
        results.manifest.quick.then_some("quick run"),
        results.manifest.has_debug_build().then_some("debug build"),
        (!results.manifest.other_builds.is_empty()).then_some("mixed builds"),
    ];
    match Vec::from_iter(caveats.into_iter().flatten())
        .join(", ")
        .as_str()
    {
        "" => String::new(),
        listed => format!("({listed})"),
    }
}

/// The fields that the experiment's figures and claims use.
fn summary_table(results: &Results) -> SummaryTable {
    let fields: IndexSet<_> = ["throughput"]
        .into_iter()
        .chain(results.spec.fields_in_use())
        .collect();
    let columns = Vec::from_iter(fields.into_iter().map(Column::WithInterval));
    SummaryTable::new(&results.best(), &columns, &results.manifest.measures)
}
