//! Checks a file's figures and claims against its sweep, before anything runs.

use indexmap::IndexSet;

use super::filter::check_setting;
use super::{Filter, Partners, Scope, Spec};
use crate::Fields;
use crate::error::{Error, Result, unknown};
use crate::formula::{Formula, is_formula};

/// Checks that a file's figures and claims speak of these points, and of fields in `measures`.
pub fn check_references(
    spec: &Spec,
    points: &[Fields],
    measures: &[&str],
    scope: Scope,
) -> Result<()> {
    for name in &spec.file.tune.0 {
        check_setting(name, &Vec::from_iter(points))
            .map_err(|cause| Error::input(&spec.origin, format!("`tune`: {cause}")))?;
    }
    let tuned = points.iter().flat_map(Fields::names);
    let points = &spec.shown_points(points);
    let mut known = Known {
        points,
        borrowed: points.iter().collect(),
        fields: tuned.chain(measures.iter().copied()).collect(),
        scope,
    };
    for (name, spanned) in &spec.file.derived {
        let refuse = |cause| spec.error(spanned.span(), format!("derived field `{name}`: {cause}"));
        (spanned.get_ref().fields().into_iter())
            .try_for_each(|field| known.name(field))
            .map_err(refuse)?;
        if !known.fields.insert(name) {
            return Err(refuse("runs already have a field of that name".to_owned()));
        }
    }
    for (kind, span, view) in spec.views() {
        let mut fields = view.fields().chain(view.rule_fields());
        (view
            .settings()
            .try_for_each(|name| check_setting(name, &known.borrowed)))
        .and_then(|()| fields.try_for_each(|field| known.field(field)))
        .and_then(|()| known.choice(&view.filter, view.over.as_ref(), view.fields()))
        .map_err(|cause| spec.error(span, format!("{kind} `{}`: {cause}", view.name)))?;
    }
    for spanned in &spec.file.claims {
        let claim = spanned.get_ref();
        let checked = claim.checks_and_guards().try_for_each(|check| {
            check.fields().try_for_each(|field| known.field(field))?;
            known.choice(&check.filter, check.other(), check.fields())
        });
        checked.map_err(|cause| {
            spec.error(spanned.span(), format!("claim `{}`: {cause}", claim.id))
        })?;
    }
    Ok(())
}

/// What a file may speak of.
struct Known<'a> {
    points: &'a [Fields],
    borrowed: Vec<&'a Fields>,
    fields: IndexSet<&'a str>,
    scope: Scope<'a>,
}

impl Known<'_> {
    fn name(&self, name: &str) -> Result<(), String> {
        match self.fields.contains(name)
            || self
                .points
                .iter()
                .any(|point| point.setting(name).is_some())
        {
            true => Ok(()),
            false => Err(unknown("field", name, self.fields.iter().copied())),
        }
    }

    /// A name, or a formula of names.
    fn field(&self, text: &str) -> Result<(), String> {
        match self.name(text) {
            Err(_) if is_formula(text) => {
                (Formula::parse(text)?.fields().into_iter()).try_for_each(|name| self.name(name))
            }
            checked => checked,
        }
    }

    /// Checks that `filter` chooses points, which have partners and can have `fields`.
    fn choice<'f>(
        &self,
        filter: &Filter,
        other: Option<&Filter>,
        mut fields: impl Iterator<Item = &'f str>,
    ) -> Result<(), String> {
        let mut named = filter
            .names()
            .chain(other.into_iter().flat_map(Filter::names));
        named.try_for_each(|name| check_setting(name, &self.borrowed))?;
        filter.check_matches(&self.borrowed, self.scope.cores)?;
        let chosen =
            || (self.points.iter()).filter(|point| filter.accepts(point, self.scope.cores));
        if let Some(other) = other {
            let mut partners = Partners::new(other, self.points.iter(), self.scope);
            chosen().try_for_each(|point| partners.of(point).map(drop))?;
        }
        let is_unpaced =
            |point: &Fields| point.get("workload").is_some() && point.get("rate").is_none();
        let is_searched = |point: &Fields| point.text("rate").is_some();
        fields.try_for_each(|field| match field {
            "max_rate" | "offered_rate"
                if chosen().all(|point| point.get("workload").is_some() && !is_searched(point)) =>
            {
                Err(format!(
                    "`{field}` is measured only with a `rate` of max, or a share of it"
                ))
            }
            _ if field.starts_with("latency_") && chosen().all(is_unpaced) => {
                Err(format!("`{field}` is measured only with a `rate`"))
            }
            _ => Ok(()),
        })
    }
}
