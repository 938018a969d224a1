//! Experiment files.

pub mod builtin;
mod claim;
mod figure;
mod filter;
mod references;

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use toml::Spanned;

pub use claim::{Basis, Check, Claim, Quantifier};
pub use figure::{Centre, Figure, FigureKind};
pub use filter::{Filter, Levels};
pub use references::{check_figure_sizes, check_references};

use crate::error::{At, Error, Result, unknown};
use crate::figure::WIDE_SUFFIX;
use crate::plan::{Setting, Sweep};

const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 1 << 20;

type Table = IndexMap<String, Spanned<Levels>>;

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    /// Where it came from, as messages name it.
    pub origin: String,
    pub text: String,
    pub file: File,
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
    #[serde(default)]
    fixed: Table,
    #[serde(default)]
    sweep: Table,
    #[serde(default)]
    quick: Table,
    #[serde(default, rename = "part")]
    parts: Vec<Spanned<Part>>,
    #[serde(default, rename = "figure")]
    pub figures: Vec<Spanned<Figure>>,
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
    fixed: Table,
    #[serde(default)]
    sweep: Table,
    #[serde(default)]
    quick: Table,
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
        Self::parse(&name, &path.display().to_string(), &text)
    }

    pub fn parse(name: &str, origin: &str, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u32>,
        }
        let located = |error: toml::de::Error| {
            // Quoting the line shows up characters that look like others.
            let line = (error.span().and_then(|span| text.get(..span.start)))
                .and_then(|before| text.lines().nth(before.matches('\n').count()));
            let quoted = line.map_or(String::new(), |line| {
                format!(", in {:?}", String::from_iter(line.chars().take(80)))
            });
            Error::input(
                place(origin, text, error.span()),
                format!("{}{quoted}", error.message().trim()),
            )
        };
        match toml::from_str::<Versioned>(text).map_err(located)?.format {
            Some(FORMAT) => {}
            Some(other) => {
                return Err(Error::input(
                    origin,
                    format!("it has format {other}, and this version reads format {FORMAT}"),
                ));
            }
            None => {
                return Err(Error::input(
                    origin,
                    format!("an experiment file starts with `format = {FORMAT}`"),
                ));
            }
        }
        check_name(name).map_err(|cause| Error::input(origin, cause))?;
        let file = toml::from_str(text).map_err(located)?;
        let spec = Self {
            name: name.to_owned(),
            origin: origin.to_owned(),
            text: text.to_owned(),
            file,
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
        for spanned in &self.file.figures {
            let (figure, name) = (spanned.get_ref(), &spanned.get_ref().name);
            let checked = check_name(name).and_then(|()| figure.check_shape());
            checked
                .map_err(|cause| self.error(spanned.span(), format!("figure `{name}`: {cause}")))?;
            take("figure", name, spanned.span())?;
            take("figure", &format!("{name}{WIDE_SUFFIX}"), spanned.span())?;
        }
        for spanned in &self.file.claims {
            let claim = spanned.get_ref();
            take("claim", &claim.id, spanned.span())?;
            if claim.checks.is_empty() {
                return Err(self.error(spanned.span(), "a claim needs at least one check"));
            }
            if (claim.checks.iter()).any(|check| check.over.is_some() && check.minus.is_some()) {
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

    fn setting(&self, levels: &Spanned<Levels>) -> Setting {
        Setting {
            levels: levels.get_ref().0.clone(),
            place: place(&self.origin, &self.text, Some(levels.span())),
            optional: false,
        }
    }

    /// The settings of one level of the file, each of which may be given once.
    fn layer(
        &self,
        named: &[(&str, &Option<Spanned<Levels>>)],
        fixed: &Table,
        swept: &Table,
    ) -> Result<Sweep> {
        if let Some((name, levels)) = fixed
            .iter()
            .find(|(_, levels)| levels.get_ref().0.len() > 1)
        {
            return Err(self.error(
                levels.span(),
                format!("`{name}` has several values; move it to [sweep]"),
            ));
        }
        let named = named
            .iter()
            .filter_map(|(name, levels)| Some((*name, levels.as_ref()?)));
        let mut sweep = Sweep::new();
        for (name, levels) in named.chain(
            fixed
                .iter()
                .chain(swept)
                .map(|(name, levels)| (name.as_str(), levels)),
        ) {
            if sweep
                .insert(name.to_owned(), self.setting(levels))
                .is_some()
            {
                return Err(self.error(levels.span(), format!("`{name}` is set twice")));
            }
        }
        Ok(sweep)
    }

    /// One sweep for each part, or a single one if there are no parts.
    pub fn sweeps(&self, quick: bool) -> Result<Vec<Sweep>> {
        let file = &self.file;
        let quickened = |mut sweep: Sweep, table: &Table| {
            sweep.extend(
                table
                    .iter()
                    .filter(|_| quick)
                    .map(|(name, levels)| (name.clone(), self.setting(levels))),
            );
            sweep
        };
        let named = [
            ("workload", &file.workload),
            ("executor", &file.executors),
            ("repeats", &file.repeats),
            ("seed", &file.seed),
            ("timeout", &file.timeout),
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
            sweep.extend(quickened(own, &part.quick));
            sweep.insert(
                "part".to_owned(),
                self.setting(&Spanned::new(
                    spanned.span(),
                    Levels(vec![part.name.clone()]),
                )),
            );
            Ok(sweep)
        };
        file.parts.iter().map(of_part).collect()
    }
}

fn place(origin: &str, text: &str, span: Option<Range<usize>>) -> String {
    match span.and_then(|span| text.get(..span.start)) {
        Some(before) => format!("{origin}:{}", before.matches('\n').count() + 1),
        None => origin.to_owned(),
    }
}

/// Names become files and folders, so they must not lead out of the results.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |letter: char| letter.is_alphanumeric() || " -_.()+".contains(letter);
    let good =
        (1..=100).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with('.');
    good.then_some(()).ok_or_else(|| {
        format!("`{name}` cannot name a file: use up to 100 letters, digits, spaces and -_.()+, with no dot first")
    })
}
