//! A `[[table]]`: LaTeX for the booktabs package, and its numbers as CSV.

use std::path::Path;

use indexmap::IndexMap;
use inorder_stm::measure::Better;

use super::chart::Sample;
use super::grouping::Grouping;
use super::names::Names;
use super::{notes, samples};
use crate::Fields;
use crate::analyse::summary::Summary;
use crate::error::{Error, Result};
use crate::fields::qualified;
use crate::spec::{Bold, Centre, Table};
use crate::store::results::Results;
use crate::store::{table::csv, write_atomically};
use crate::units::{self, Unit};

/// Of a point that is overloaded, and of one whose simulation is off.
const SIGNS: [&str; 2] = ["†", "‡"];
/// The most letters in a line of notes, so that they don't widen the table.
const NOTE_LETTERS: usize = 48;

#[derive(Default)]
pub struct PaperTable {
    /// The titles of the settings that name the rows, and each row's values of them.
    stub: Vec<String>,
    rows: Vec<Vec<String>>,
    groups: Vec<Group>,
    notes: Vec<String>,
    numbers: Vec<Fields>,
    warnings: Vec<String>,
}

/// The columns of one field: each one's title, and its cell in each row.
struct Group {
    title: String,
    columns: Vec<(String, Vec<Cell>)>,
}

#[derive(Default)]
struct Cell {
    /// The greater, the better.
    merit: Option<f64>,
    value: String,
    /// Its interval and marks.
    rest: String,
    is_bold: bool,
}

impl PaperTable {
    /// `summaries` are those that `results` shows.
    pub fn new(table: &Table, results: &Results, summaries: &[Summary]) -> Result<Self> {
        samples::with_chosen(&table.view, results, summaries, |chosen| {
            Self::of(table, results, chosen)
        })
        .map_err(|cause| Error::input(format!("table `{}`", table.view.name), cause))
    }

    fn of(
        Table { view, bold }: &Table,
        results: &Results,
        chosen: &[Summary],
    ) -> Result<Self, String> {
        let (names, measures) = (Names::new(view), &results.manifest.measures);
        let points = Vec::from_iter(chosen.iter().map(|summary| summary.point));
        let grouping = Grouping::new(view, &points)?;
        let rows: IndexMap<_, _> = (points
            .iter()
            .map(|&point| (grouping.series_label(point), point)))
        .collect();
        let bare = |name| qualified(name).map_or(name, |(_, bare)| bare);
        let title = |&name: &_| names.rename_field(name, &measures.get(bare(name)).title);
        let stub = |point: &Fields| {
            let shown =
                |&name: &_| Some(names.rename(&units::show(bare(name), point.setting(name)?)));
            Vec::from_iter(
                grouping
                    .series()
                    .iter()
                    .map(|name| shown(name).unwrap_or_default()),
            )
        };
        let mut table = Self {
            stub: grouping.series().iter().map(title).collect(),
            rows: rows.values().map(|point| stub(point)).collect(),
            ..Self::default()
        };
        for field in &view.y.0 {
            let declared = measures.get(field);
            let sample =
                |summary: &Summary| Some(Sample::new(0.0, summary.estimate(field)?, view.centre));
            let (title, unit) = match view.over {
                Some(_) => (
                    format!("{} ratio", units::stem(&declared.title)),
                    Unit::Plain,
                ),
                None => {
                    let mut runs = chosen.iter().flat_map(|summary| &summary.rows);
                    (
                        declared.title,
                        measures.unit(field, runs.find_map(|row| row.get(field))),
                    )
                }
            };
            let sizes = chosen
                .iter()
                .filter_map(sample)
                .map(|sample| sample.y.abs());
            let least = sizes.filter(|&size| size > 0.0).reduce(f64::min);
            let (scale, suffix) = units::scale(unit, least.unwrap_or(1.0));
            let sign = match declared.better {
                Better::Higher => Some(1.0),
                Better::Lower => Some(-1.0),
                Better::Neither => None,
            };
            if bold.is_some() && sign.is_none() {
                table.warnings.push(format!(
                    "`{field}` has no better direction, so none of it is bold"
                ));
            }
            let mut columns = Vec::new();
            for (column, members) in grouping.panels(&points) {
                let mut cells = Vec::from_iter(rows.keys().map(|_| Cell::default()));
                for summary in members.into_iter().map(|index| &chosen[index]) {
                    let row = rows.get_index_of(&grouping.series_label(summary.point));
                    let row = row.expect("every point has a row");
                    let (cell, found) = (&mut cells[row], sample(summary));
                    if let Some(Sample { y, interval, .. }) = found {
                        (cell.value, cell.rest) = written(y, interval, scale, view.centre);
                        cell.merit = (sign.zip(cell.value.parse::<f64>().ok()))
                            .map(|(sign, value)| sign * value);
                    }
                    cell.rest += &summary.doubts().written(SIGNS);
                    let (low, high) = found
                        .and_then(|found| found.interval)
                        .unwrap_or((f64::NAN, f64::NAN));
                    let line = Fields::new()
                        .with("row", table.rows[row].join(", "))
                        .with("column", names.rename(&column))
                        .with("field", field.as_str())
                        .with("value", found.map_or(f64::NAN, |found| found.y))
                        .with("low", low)
                        .with("high", high);
                    table.numbers.push(summary.doubts().add_to(line));
                }
                if *bold == Some(Bold::Column) {
                    embolden(cells.iter_mut().collect());
                }
                columns.push((names.rename(&column), cells));
            }
            for row in (0..rows.len()).filter(|_| *bold == Some(Bold::Row)) {
                embolden(
                    columns
                        .iter_mut()
                        .map(|(_, cells)| &mut cells[row])
                        .collect(),
                );
            }
            let title = heading(&names.rename_field(field, &title), suffix.trim());
            table.groups.push(Group { title, columns });
        }
        let (unsupported, chosen): (Vec<_>, Vec<_>) =
            chosen.iter().partition(|it| it.is_unsupported());
        table.notes.push(match view.centre {
            Centre::Mean => "Mean ± 95% interval.".to_owned(),
            Centre::Median => "Median (range of runs).".to_owned(),
        });
        let misses_target = |summary: &&Summary| {
            let mut reasons = summary
                .rows
                .iter()
                .filter_map(|row| row.outcome.fields.text("reason"));
            reasons.any(|reason| reason.contains("latency_target"))
        };
        let legend = [
            (
                chosen.iter().any(|it| it.is_overloaded()),
                SIGNS[0],
                "Overloaded.",
            ),
            (chosen.iter().any(|it| it.is_off()), SIGNS[1], notes::OFF),
            (
                unsupported.iter().any(misses_target),
                "–",
                "No rate keeps the latency target.",
            ),
            (!unsupported.iter().all(misses_target), "–", "Cannot run."),
        ];
        let legend = legend.into_iter().filter(|(applies, ..)| *applies);
        (table.notes).extend(legend.map(|(_, sign, text)| format!("{sign} {text}")));
        (table.notes).extend(notes::caveats(view, &chosen, results, false));
        (table.warnings).extend(
            names
                .finish()
                .0
                .into_iter()
                .filter(|_| !results.is_abridged()),
        );
        Ok(table)
    }

    fn columns(&self) -> impl Iterator<Item = &(String, Vec<Cell>)> {
        self.groups.iter().flat_map(|group| &group.columns)
    }

    fn latex(&self) -> String {
        let line =
            |stub: Vec<String>, cells: Vec<String>| [stub, cells].concat().join(" & ") + " \\\\\n";
        let texts = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| latex_text(text)));
        let over = |columns: usize, text: &str| {
            format!("\\multicolumn{{{}}}{{c}}{{{}}}", columns, latex_text(text))
        };
        let (stub, count) = (self.stub.len(), self.columns().count());
        let mut text = format!(
            "\\begin{{tabular}}{{{}{}}}\n\\toprule\n",
            "l".repeat(stub),
            "r".repeat(count)
        );
        let titles = Vec::from_iter(
            self.groups
                .iter()
                .map(|group| over(group.columns.len(), &group.title)),
        );
        if self.columns().all(|(title, _)| title.is_empty()) {
            text += &line(texts(&self.stub), titles);
        } else {
            text += &line(vec![String::new(); stub], titles);
            let width = count / self.groups.len();
            for first in (stub + 1..).step_by(width).take(self.groups.len()) {
                text += &format!("\\cmidrule(lr){{{first}-{}}}\n", first + width - 1);
            }
            text += &line(
                texts(&self.stub),
                self.columns().map(|(title, _)| over(1, title)).collect(),
            );
        }
        text += "\\midrule\n";
        for (row, names) in self.rows.iter().enumerate() {
            let cell = |(_, cells): &(String, Vec<Cell>)| {
                let Cell {
                    value,
                    rest,
                    is_bold,
                    ..
                } = &cells[row];
                let value = match (value.replace('-', "$-$"), is_bold) {
                    (value, _) if value.is_empty() => "--".to_owned(),
                    (value, true) => format!("\\textbf{{{value}}}"),
                    (value, false) => value,
                };
                let small = |text: &str| latex_text(text).replace(' ', "\\,");
                // Every interval takes the room of the widest, so that the values line up.
                let widest = cells
                    .iter()
                    .map(|cell| &*cell.rest)
                    .max_by_key(|it| it.len());
                match (small(rest), small(widest.unwrap_or_default())) {
                    (rest, widest) if rest == widest => format!("{value}{{\\footnotesize{rest}}}"),
                    (rest, widest) => {
                        format!("{value}{{\\footnotesize\\rlap{{{rest}}}\\phantom{{{widest}}}}}")
                    }
                }
            };
            text += &line(texts(names), self.columns().map(cell).collect());
        }
        text += "\\bottomrule\n";
        let mut lines = vec![String::new()];
        for word in self.notes.iter().flat_map(|note| note.split(' ')) {
            match lines
                .last_mut()
                .filter(|last| last.len() + word.len() < NOTE_LETTERS)
            {
                Some(last) => *last += &format!("{word} "),
                None => lines.push(format!("{word} ")),
            }
        }
        for note in texts(&lines) {
            let width = (stub + count).max(1);
            text +=
                &format!("\\multicolumn{{{width}}}{{l}}{{\\footnotesize {note}}} \\\\[-0.4ex]\n");
        }
        text + "\\end{tabular}\n"
    }

    /// Writes its files, and gives any warnings about it.
    pub fn save(self, folder: &Path, name: &str) -> Result<Vec<String>> {
        write_atomically(&folder.join(format!("{name}.tex")), self.latex())?;
        write_atomically(&folder.join(format!("{name}.csv")), csv(&self.numbers))?;
        Ok(self.warnings)
    }
}

/// A value in multiples of `scale`, and its interval.
fn written(
    value: f64,
    interval: Option<(f64, f64)>,
    scale: f64,
    centre: Centre,
) -> (String, String) {
    let (low, high) = interval.unwrap_or((value, value));
    let rounding = units::Rounding::new(value / scale, (high - low) / 2.0 / scale);
    let spread = match (rounding.margin(), centre) {
        (None, _) => String::new(),
        (Some(margin), Centre::Mean) => format!(" ± {margin}"),
        (Some(_), Centre::Median) => format!(
            " ({}–{})",
            rounding.write(low / scale),
            rounding.write(high / scale)
        ),
    };
    (rounding.write(value / scale), spread)
}

/// Cells that read the same are equally good.
fn embolden(cells: Vec<&mut Cell>) {
    let best = cells.iter().filter_map(|cell| cell.merit).reduce(f64::max);
    cells
        .into_iter()
        .for_each(|cell| cell.is_bold = best.is_some() && cell.merit == best);
}

/// A field's title with the unit of its cells, as in "Throughput (k events/s)".
fn heading(title: &str, unit: &str) -> String {
    match title.split_once(" (") {
        _ if unit.is_empty() => title.to_owned(),
        Some((stem, rest)) => format!("{stem} ({unit} {rest}"),
        None => format!("{title} ({unit})"),
    }
}

/// The command for a letter or a sign that pdflatex lacks in text.
fn in_mathematics(letter: char) -> Option<&'static str> {
    const NAMES: &str = "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu µmu \
        νnu ξxi πpi ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi \
        ΣSigma ΦPhi ΨPsi ΩOmega ≤leq ≥geq ≠neq ≈approx ×times ∞infty →rightarrow";
    let mut names = NAMES.split(' ').filter(|_| !letter.is_ascii());
    names.find_map(|name| name.strip_prefix(letter))
}

pub fn latex_text(text: &str) -> String {
    let escape = |letter| match letter {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{letter}"),
        // After `\\`, these would be read as its arguments.
        '[' | '*' => format!("{{{letter}}}"),
        '\\' => r"\textbackslash{}".to_owned(),
        '~' => r"\textasciitilde{}".to_owned(),
        '^' => r"\textasciicircum{}".to_owned(),
        '<' => r"\textless{}".to_owned(),
        '>' => r"\textgreater{}".to_owned(),
        '|' => r"\textbar{}".to_owned(),
        '±' => r"$\pm$".to_owned(),
        '†' => r"$^\dagger$".to_owned(),
        '‡' => r"$^\ddagger$".to_owned(),
        '–' => "--".to_owned(),
        '"' => r"\texttt{\char34}".to_owned(),
        _ if let Some(name) = in_mathematics(letter) => format!("$\\{name}$"),
        _ if letter.is_control() => " ".to_owned(),
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text_in_latex() {
        assert_eq!(super::latex_text("θ ≤ 1 µs"), r"$\theta$ $\leq$ 1 $\mu$s");
        assert_eq!(
            super::latex_text("[a_b] 5% \\input{x}\n"),
            r"{[}a\_b] 5\% \textbackslash{}input\{x\} "
        );
    }
}
