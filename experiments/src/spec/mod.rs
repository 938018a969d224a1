//! Experiment files.

pub mod builtin;
mod claim;
mod figure;
mod filter;
mod look;
mod partners;
mod references;
mod sweep;
mod syntax;
mod table;

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use toml::Spanned;

pub use claim::{Basis, Check, Claim, Quantifier};
pub use figure::{Centre, Figure, FigureKind};
use filter::Entry;
pub use filter::{Filter, Levels, check_setting};
pub use look::{Colour, DASHES, Dash, LegendPlace, Look, Marker, Rule, Ticks};
pub use partners::{Partners, Scope};
pub use references::check_references;
pub use sweep::{Setting, Source, Sweep, overlay};
use syntax::{check_name, place};
pub use table::{Bold, Table};

use crate::Fields;
use crate::error::{At, Error, Result, unknown};
use crate::font::Font;
use crate::formula::{Formula, is_formula};

/// Ends the name of a figure that spans two columns.
pub const WIDE_SUFFIX: &str = "-wide";
/// The folder's own tables, which nothing of the same name may replace.
pub const OWN_TABLES: [&str; 2] = ["runs", "summary"];
const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 1 << 20;

type Section = IndexMap<String, Spanned<Entry>>;

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    /// Where it came from, as messages name it.
    pub origin: String,
    pub text: String,
    pub file: File,
    /// The font files that it names, by those names.
    pub fonts: IndexMap<String, Font>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(rename = "format")]
    _format: u32,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub description: String,
    pub trial: Option<Spanned<String>>,
    workload: Option<Spanned<Levels>>,
    executors: Option<Spanned<Levels>>,
    repeats: Option<Spanned<Levels>>,
    seed: Option<Spanned<Levels>>,
    timeout: Option<Spanned<Levels>>,
    precision: Option<Spanned<Levels>>,
    max_repeats: Option<Spanned<Levels>>,
    precision_of: Option<Spanned<Levels>>,
    /// Whether the latency of overloaded runs counts.
    #[serde(default)]
    pub overload: bool,
    /// Settings of which each point is shown at its fastest value.
    #[serde(default)]
    pub tune: Levels,
    /// These three hold for every figure that has none of its own.
    font: Option<String>,
    font_size: Option<f64>,
    #[serde(default)]
    pub styles: IndexMap<String, Look>,
    #[serde(default)]
    derived: IndexMap<String, Spanned<Formula>>,
    #[serde(default)]
    fixed: Section,
    #[serde(default)]
    sweep: Section,
    #[serde(default)]
    quick: Section,
    #[serde(default, rename = "part")]
    parts: Vec<Spanned<Part>>,
    #[serde(default, rename = "figure")]
    pub figures: Vec<Spanned<Figure>>,
    #[serde(default, rename = "table")]
    pub tables: Vec<Spanned<Table>>,
    #[serde(default, rename = "claim")]
    pub claims: Vec<Spanned<Claim>>,
}

/// One of several sweeps in a file. Its settings override the file's.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    name: String,
    workload: Option<Spanned<Levels>>,
    executors: Option<Spanned<Levels>>,
    #[serde(default)]
    fixed: Section,
    #[serde(default)]
    sweep: Section,
    #[serde(default)]
    quick: Section,
}

impl Spec {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let file = std::fs::File::open(path).at(path)?;
        if file
            .take(LARGEST_FILE + 1)
            .read_to_string(&mut text)
            .at(path)? as u64
            > LARGEST_FILE
        {
            return Err(Error::input(
                path.display(),
                "an experiment file holds at most 1 MiB",
            ));
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let spec = Self::parse(&name, &path.display().to_string(), &text)?;
        spec.with_fonts_from(path.parent().unwrap_or(Path::new("")))
    }

    /// Reads the font files that it names, by paths that start from `folder`.
    pub fn with_fonts_from(mut self, folder: &Path) -> Result<Self> {
        for name in self.font_names() {
            let path = folder.join(&name);
            let font = Font::read(&path).map_err(|cause| {
                Error::input(&self.origin, format!("font {}: {cause}", path.display()))
            })?;
            self.fonts.insert(name, font);
        }
        Ok(self)
    }

    pub fn font_names(&self) -> IndexSet<String> {
        self.figures()
            .filter_map(|figure| figure.font.clone())
            .collect()
    }

    /// The fields of `[derived]`, and then each formula that stands in a field's place.
    pub fn formulas(&self) -> IndexMap<String, Formula> {
        let named = (self.file.derived.iter())
            .map(|(name, formula)| (name.clone(), formula.get_ref().clone()));
        let in_rules = self.figures().flat_map(Figure::rule_fields);
        let in_place = (self
            .fields_in_use()
            .chain(in_rules)
            .filter(|text| is_formula(text)))
        .filter(|text| !self.file.derived.contains_key(*text))
        .filter_map(|text| Some((text.to_owned(), Formula::parse(text).ok()?)));
        named.chain(in_place).collect()
    }

    /// What its figures and tables show, and its claims judge.
    pub fn fields_in_use(&self) -> impl Iterator<Item = &str> {
        let checks =
            (self.file.claims.iter()).flat_map(|claim| claim.get_ref().checks_and_guards());
        (self.views().flat_map(|(_, _, view)| view.fields())).chain(checks.flat_map(Check::fields))
    }

    /// Whether a quick run has other settings than a full one.
    pub fn has_quick_settings(&self) -> bool {
        let of_parts = self.file.parts.iter().map(|part| &part.get_ref().quick);
        (of_parts.chain([&self.file.quick])).any(|quick| !quick.is_empty())
    }

    pub fn parse(name: &str, origin: &str, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u32>,
        }
        let located = |error| syntax::explain(origin, text, &error);
        let format = toml::from_str::<Versioned>(text).map_err(located)?.format;
        let checked = match format {
            Some(FORMAT) => check_name(name),
            Some(other) => Err(format!(
                "it has format {other}, and this version reads format {FORMAT}"
            )),
            None => Err(format!(
                "an experiment file starts with `format = {FORMAT}`"
            )),
        };
        checked.map_err(|cause| Error::input(origin, cause))?;
        let mut file: File = toml::from_str(text).map_err(located)?;
        for figure in file.figures.iter_mut().map(Spanned::get_mut) {
            figure.font = figure.font.take().or(file.font.clone());
            figure.font_size = figure.font_size.or(file.font_size);
        }
        let spec = Self {
            name: name.to_owned(),
            origin: origin.to_owned(),
            text: text.to_owned(),
            file,
            fonts: IndexMap::new(),
        };
        spec.check()?;
        Ok(spec)
    }

    pub fn error(&self, span: Range<usize>, cause: impl std::fmt::Display) -> Error {
        Error::input(place(&self.origin, &self.text, Some(span)), cause)
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.file.figures.iter().map(Spanned::get_ref)
    }

    /// Each figure, and each table's choice of points, with its kind and its place in the file.
    pub fn views(&self) -> impl Iterator<Item = (&'static str, Range<usize>, &Figure)> {
        let figures = (self.file.figures.iter()).map(|it| ("figure", it.span(), it.get_ref()));
        let tables = (self.file.tables.iter()).map(|it| ("table", it.span(), &it.get_ref().view));
        figures.chain(tables)
    }

    /// A point without the settings that are tuned.
    pub fn untuned(&self, point: &Fields) -> Fields {
        let mut rest = point.clone();
        for name in (self.file.tune.0.iter()).filter(|name| point.setting(name).is_some()) {
            rest.remove(crate::fields::qualified(name).map_or(name, |(_, bare)| bare));
        }
        rest
    }

    /// The points that figures, tables and claims can speak of.
    pub fn shown_points(&self, points: &[Fields]) -> Vec<Fields> {
        let shown = points.iter().map(|point| self.untuned(point));
        let distinct: IndexMap<_, _> = shown.map(|point| (point.key(), point)).collect();
        distinct.into_values().collect()
    }

    fn check(&self) -> Result<()> {
        let mut taken = IndexSet::new();
        let mut take = |kind: &'static str, name: &str, span| match taken
            .insert((kind, name.to_lowercase()))
        {
            true => Ok(()),
            false => Err(self.error(span, format!("another {kind} is already called `{name}`"))),
        };
        for part in &self.file.parts {
            take("part", &part.get_ref().name, part.span())?;
        }
        for (kind, span, view) in self.views() {
            let name = &view.name;
            let shape = match kind {
                "figure" => view.check_shape(),
                _ if OWN_TABLES.contains(&name.to_lowercase().as_str()) => {
                    Err("the folder has a table of that name".to_owned())
                }
                _ => Ok(()),
            };
            (check_name(name).and(shape))
                .map_err(|cause| self.error(span.clone(), format!("{kind} `{name}`: {cause}")))?;
            // Both write NAME.csv.
            take("figure or table", name, span.clone())?;
            take("figure or table", &format!("{name}{WIDE_SUFFIX}"), span)?;
        }
        for spanned in &self.file.claims {
            let claim = spanned.get_ref();
            take("claim", &claim.id, spanned.span())?;
            if claim.checks.is_empty() {
                return Err(self.error(spanned.span(), "a claim needs at least one check"));
            }
            if claim
                .checks_and_guards()
                .any(|check| check.over.is_some() && check.minus.is_some())
            {
                return Err(self.error(spanned.span(), "a check takes `over` or `minus`, not both"));
            }
            let figures = || self.figures().map(|figure| figure.name.as_str());
            if let Some(name) = claim
                .figure
                .as_ref()
                .filter(|name| !figures().any(|known| known == *name))
            {
                return Err(self.error(spanned.span(), unknown("figure", name, figures())));
            }
        }
        Ok(())
    }

    fn setting(&self, levels: Levels, span: Range<usize>) -> Setting {
        Setting {
            levels: levels.0,
            place: place(&self.origin, &self.text, Some(span)),
            source: Source::File,
        }
    }

    fn settings(&self, table: &Section) -> Vec<(String, Setting)> {
        let of_entry = |(key, entry): (&String, &Spanned<Entry>)| {
            let settings = entry.get_ref().settings(key).into_iter();
            Vec::from_iter(
                settings.map(|(name, levels)| (name, self.setting(levels, entry.span()))),
            )
        };
        table.iter().flat_map(of_entry).collect()
    }

    /// The settings of one level of the file, each of which may be given once.
    fn layer(
        &self,
        named: &[(&str, &Option<Spanned<Levels>>)],
        fixed: &Section,
        swept: &Section,
    ) -> Result<Sweep> {
        let fixed = self.settings(fixed);
        if let Some((name, setting)) = fixed.iter().find(|(_, setting)| setting.levels.len() > 1) {
            return Err(Error::input(
                &setting.place,
                format!("`{name}` has several values; move it to [sweep]"),
            ));
        }
        let named = named.iter().filter_map(|(name, levels)| {
            let levels = levels.as_ref()?;
            Some((
                name.to_string(),
                self.setting(levels.get_ref().clone(), levels.span()),
            ))
        });
        let mut sweep = Sweep::new();
        for (name, setting) in named.chain(fixed).chain(self.settings(swept)) {
            if sweep.contains_key(&name) {
                return Err(Error::input(
                    setting.place,
                    format!("`{name}` is set twice"),
                ));
            }
            sweep.insert(name, setting);
        }
        Ok(sweep)
    }

    /// One sweep for each part, or a single one if there are no parts.
    pub fn sweeps(&self, quick: bool) -> Result<Vec<Sweep>> {
        let file = &self.file;
        let quickened = |mut sweep: Sweep, table: &Section| {
            if quick {
                overlay(&mut sweep, self.settings(table).into_iter().collect());
            }
            sweep
        };
        let named = [
            ("workload", &file.workload),
            ("executor", &file.executors),
            ("repeats", &file.repeats),
            ("seed", &file.seed),
            ("timeout", &file.timeout),
            ("precision", &file.precision),
            ("max_repeats", &file.max_repeats),
            ("precision_of", &file.precision_of),
        ];
        let shared = quickened(self.layer(&named, &file.fixed, &file.sweep)?, &file.quick);
        if file.parts.is_empty() {
            return Ok(vec![shared]);
        }
        let of_part = |spanned: &Spanned<Part>| {
            let part = spanned.get_ref();
            let own = self.layer(
                &[("workload", &part.workload), ("executor", &part.executors)],
                &part.fixed,
                &part.sweep,
            )?;
            let mut sweep = shared.clone();
            overlay(&mut sweep, quickened(own, &part.quick));
            sweep.insert(
                "part".to_owned(),
                self.setting(Levels(vec![part.name.clone()]), spanned.span()),
            );
            Ok(sweep)
        };
        file.parts.iter().map(of_part).collect()
    }
}
