//! What a figure plots, as a table, for those who would rather draw it with other tools.

use super::chart::{Chart, Marks, Panel, Series};
use crate::row::{OVERLOADED, SIMULATION_OFF};
use crate::store::table;
use crate::{Fields, Value};

const COLUMNS: [&str; 10] = [
    "panel",
    "field",
    "series",
    "x",
    "y",
    "value",
    "low",
    "high",
    OVERLOADED,
    SIMULATION_OFF,
];

/// A line for each mark. Only a heat map's cells have a `value`.
pub fn csv(chart: &Chart) -> Vec<u8> {
    let lines = chart.panels.iter().flat_map(lines);
    let cells = lines.map(|line| table::cells(&line, COLUMNS.into_iter()));
    table::encode([COLUMNS.map(str::to_owned).into()].into_iter().chain(cells))
}

fn lines(panel: &Panel) -> Vec<Fields> {
    let line = |x: f64, y: Value, interval: Option<(f64, f64)>| {
        let category = panel.x.categories.get(x as usize);
        let (low, high) = interval.unwrap_or((f64::NAN, f64::NAN));
        Fields::new()
            .with("panel", panel.title.as_str())
            .with("field", panel.field.as_str())
            .with(
                "x",
                category.map_or(Value::Real(x), |name| name.as_str().into()),
            )
            .with("y", y)
            .with("low", low)
            .with("high", high)
    };
    let of_series = |series: &Series| {
        let drawn = (series.samples.iter()).map(|sample| (sample.x, sample.y, sample.interval));
        let has_no_value = |x: &f64| series.samples.iter().all(|sample| sample.x != *x);
        let withheld = (series.marked.iter().map(|(x, _)| *x).filter(has_no_value))
            .map(|x| (x, f64::NAN, None));
        Vec::from_iter(drawn.chain(withheld).map(|(x, y, interval)| {
            let line = line(x, y.into(), interval).with("series", series.name.as_str());
            series.doubts_at(x).add_to(line)
        }))
    };
    match &panel.marks {
        Marks::Lines(all) | Marks::Curves(all) | Marks::Stacked(all) => {
            all.iter().flat_map(of_series).collect()
        }
        Marks::Bars { series, bound } => {
            (series.iter().chain([bound])).flat_map(of_series).collect()
        }
        Marks::Heat { cells, .. } => (cells.iter())
            .map(|cell| {
                let line = line(
                    cell.column as f64,
                    panel.y.categories[cell.row].as_str().into(),
                    cell.interval,
                );
                cell.doubts.add_to(line.with("value", cell.value))
            })
            .collect(),
        Marks::Spans(_) => Vec::new(),
    }
}
