//! Which stored rows a new sweep may stand beside.

use std::collections::HashSet;

use super::Manifest;
use crate::error::Difference;
use crate::fields::varying;
use crate::store::results::Results;
use crate::{Fields, Trial};

/// The differences that the user has chosen to live with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keep {
    pub other_builds: bool,
    pub other_points: bool,
}

/// Lets `wanted` take over from `stored`, whose points it brings up to date.
pub fn resume(
    stored: &mut Results,
    wanted: &mut Manifest,
    trial: &dyn Trial,
    keep: Keep,
) -> Result<(), Difference> {
    if let Some(difference) = stored.manifest.difference_from(wanted, keep.other_builds) {
        return Err(difference);
    }
    if stored.manifest.provenance.build.id != wanted.provenance.build.id {
        stored.adopt_new_settings(trial);
    }
    let planned: HashSet<_> = wanted.points.iter().map(Fields::key).collect();
    let strays: Vec<_> = (stored.rows.iter().map(|row| &row.point))
        .filter(|point| !planned.contains(&point.key()))
        .collect();
    if let Some(stray) = strays.first().filter(|_| !keep.other_points) {
        let differences = (wanted.points.iter()).map(|point| {
            (
                point.contender() != stray.contender(),
                varying([point, stray]),
            )
        });
        let nearest = differences.min_by_key(|(is_rival, names)| (*is_rival, names.len()));
        let (_, fewest) = nearest.unwrap_or_default();
        return Err(Difference::Settings(stray.describe(&fewest)));
    }
    for (name, value) in wanted.calibration.iter() {
        if let Some(old) = stored
            .manifest
            .calibration
            .get(name)
            .filter(|&old| old != value)
        {
            return Err(Difference::Fact(
                "calibration",
                format!("{name}={old}"),
                value.to_string(),
            ));
        }
    }
    wanted.calibration.extend(&stored.manifest.calibration);
    wanted.absorb(&stored.manifest, strays);
    Ok(())
}
