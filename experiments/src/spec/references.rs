//! Checks a file's figures and claims against its sweep, before anything runs.

use indexmap::IndexSet;

use super::{Filter, Spec};
use crate::Fields;
use crate::error::{Result, unknown};
use crate::figure::Grouping;

/// Checks that a file's figures and claims speak of these points, and of fields in `measures`.
pub fn check_references(
    spec: &Spec,
    points: &[Fields],
    measures: &[String],
    cores: usize,
) -> Result<()> {
    let settings: IndexSet<&str> = points.iter().flat_map(Fields::names).collect();
    let mut fields = settings.clone();
    fields.extend(measures.iter().map(String::as_str));
    let all_in = |kind: &str, known: &IndexSet<&str>, names: &mut dyn Iterator<Item = &str>| {
        let stranger = names
            .filter(|name| !known.contains(name))
            .map(|name| unknown(kind, name, known.iter().copied()))
            .next();
        stranger.map_or(Ok(()), Err)
    };
    let choose = |filter: &Filter| {
        all_in("setting", &settings, &mut filter.names())?;
        filter.check_matches(points, cores)?;
        Ok::<_, String>(
            points
                .iter()
                .filter(|point| filter.accepts(point, cores))
                .collect::<Vec<_>>(),
        )
    };
    let check_points = |filter: &Filter, other: Option<&Filter>| {
        let chosen = choose(filter)?;
        other.map_or(Ok(()), |other| {
            all_in("setting", &settings, &mut other.names())?;
            (chosen.iter())
                .try_for_each(|point| other.partners(point, points.iter(), cores).map(drop))
        })
    };
    let check_paced = |filter: &Filter, mut fields: Vec<&str>| {
        let unpaced =
            |point: &&Fields| point.get("workload").is_some() && point.get("rate").is_none();
        fields.retain(|field| field.starts_with("latency_"));
        match fields.first() {
            Some(field) if choose(filter)?.iter().all(unpaced) => {
                Err(format!("`{field}` is measured only with a `rate`"))
            }
            _ => Ok(()),
        }
    };
    for spanned in &spec.file.figures {
        let figure = spanned.get_ref();
        (all_in("setting", &settings, &mut figure.settings()))
            .and_then(|()| all_in("field", &fields, &mut figure.fields()))
            .and_then(|()| check_points(&figure.filter, figure.over.as_ref()))
            .and_then(|()| check_paced(&figure.filter, figure.fields().collect()))
            .map_err(|cause| {
                spec.error(spanned.span(), format!("figure `{}`: {cause}", figure.name))
            })?;
    }
    for spanned in &spec.file.claims {
        let claim = spanned.get_ref();
        let checked = claim.checks.iter().try_for_each(|check| {
            all_in("field", &fields, &mut [check.field.as_str()].into_iter())?;
            check_points(&check.filter, check.other())?;
            check_paced(&check.filter, vec![&check.field])
        });
        checked.map_err(|cause| {
            spec.error(spanned.span(), format!("claim `{}`: {cause}", claim.id))
        })?;
    }
    Ok(())
}

/// Checks that no figure has too many panels or series to draw.
pub fn check_figure_sizes(spec: &Spec, points: &[Fields], cores: usize) -> Result<()> {
    spec.file.figures.iter().try_for_each(|spanned| {
        let figure = spanned.get_ref();
        let chosen: Vec<_> = points
            .iter()
            .filter(|point| figure.filter.accepts(point, cores))
            .collect();
        let grouped = Grouping::new(figure, &chosen).map(drop);
        grouped.map_err(|cause| {
            spec.error(spanned.span(), format!("figure `{}`: {cause}", figure.name))
        })
    })
}
