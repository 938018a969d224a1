//! What a figure or table must say on its face.

use super::marks::SIGNS;
use crate::analyse::summary::Summary;
use crate::row::{SIMULATION_ERROR, is_simulated, untimed_method};
use crate::spec::{Figure, FigureKind};
use crate::stats::Estimate;
use crate::store::results::Results;

pub const OFF: &str = "Simulation over 25% off.";

/// Explains a figure's signs, or says how many points would have one where curves leave no room.
pub fn doubts(figure: &Figure, chosen: &[&Summary]) -> Vec<String> {
    let is_withheld = (chosen.iter().flat_map(|summary| &summary.rows))
        .any(|row| figure.fields().any(|field| row.withholds(field)));
    let overloaded = match is_withheld {
        true => "Overloaded, so left out.",
        false => "Overloaded.",
    };
    let count = |is: fn(&Summary) -> bool| chosen.iter().filter(|summary| is(summary)).count();
    let all = [
        (count(|it| it.is_overloaded()), overloaded),
        (count(|it| it.is_off()), OFF),
    ];
    let note = |((count, text), sign)| match figure.kind {
        _ if count == 0 => None,
        FigureKind::Lines | FigureKind::Bars | FigureKind::Heatmap => {
            Some(format!("{sign} {text}"))
        }
        _ => Some(format!("{count} of {} points: {text}", chosen.len())),
    };
    all.into_iter().zip(SIGNS).filter_map(note).collect()
}

pub fn caveats(
    view: &Figure,
    chosen: &[&Summary],
    results: &Results,
    is_shaded: bool,
) -> Vec<String> {
    let any = |test: &dyn Fn(&Summary) -> bool| chosen.iter().any(|summary| test(summary));
    let (cores, manifest) = (results.cores(), &results.manifest);
    let simulated = any(&|summary| is_simulated(summary.point));
    let measured = any(&|summary| !is_simulated(summary.point));
    let crowded = |summary: &Summary| {
        !is_simulated(summary.point) && summary.point.number("threads") > Some(cores as f64)
    };
    let failed: usize = (chosen.iter().map(|summary| summary.failures().count())).sum();
    let errors = chosen.iter().flat_map(|it| it.ok_rows());
    let errors = errors.filter_map(|row| row.outcome.fields.number(SIMULATION_ERROR));
    let errors = Estimate::of(&Vec::from_iter(errors)).map(|all| all.range);
    let error = errors.map(
        |range| match <[f64; 2]>::from(range).map(|it| format!("{it:.2}")) {
            [least, most] if least == most => least,
            [least, most] => format!("{least} to {most}"),
        },
    );
    let error = error.map(|error| format!("Simulated over measured throughput: {error}."));
    let untimed = chosen.iter().find_map(|it| untimed_method(it.point));
    let untimed = untimed.map(|method| format!("Code is free in it ({method})."));
    let shaded = if is_shaded { " (shaded)" } else { "" };
    let tuned = results.spec.file.tune.0.join(" or ");
    let is_tuned = |summary: &Summary| summary.rows.iter().any(|row| row.point != *summary.point);
    [
        (
            view.note.is_some(),
            view.note.as_deref().unwrap_or_default(),
        ),
        (
            !tuned.is_empty() && any(&is_tuned),
            &format!("Each at its best {tuned}."),
        ),
        (chosen.is_empty(), "No point can run."),
        (simulated && !measured, "Simulated."),
        (simulated && measured, "Partly simulated."),
        (untimed.is_some(), untimed.as_deref().unwrap_or_default()),
        (error.is_some(), error.as_deref().unwrap_or_default()),
        (
            any(&|summary| summary.is_extrapolated()),
            &format!("Extrapolated beyond {cores} workers{shaded}."),
        ),
        (any(&crowded), &format!("Measured on {cores} cores.")),
        (
            any(&|summary| summary.precise == Some(false)),
            "Some points are short of the precision asked for.",
        ),
        (failed > 0, &format!("Failed runs left out: {failed}.")),
        (
            any(&|summary| summary.rows.is_empty()),
            "Some points have not run.",
        ),
        (manifest.has_debug_build(), "Debug build."),
        (manifest.quick, "Quick run."),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.to_owned())
    .collect()
}
