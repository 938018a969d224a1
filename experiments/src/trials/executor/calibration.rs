//! This machine's speed of work and simulation costs, as the fields that results record.

use std::sync::LazyLock;

use inorder_stm::Calibration;
use inorder_stm::runtime::Costs;

use crate::Fields;

const STEPS: &str = "steps_per_us";
const COST: &str = "cost_";
/// The range of any calibrated number. Beyond it a run would take no time, or for ever.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 1e-3..=1e7;

static HOST_COSTS: LazyLock<Costs> = LazyLock::new(|| Costs::measure(Calibration::host()));

pub fn fill(known: &mut Fields, simulates: bool) {
    let mut host = Fields::new().with(STEPS, Calibration::host().steps_per_us());
    if simulates {
        host.extend(&cost_fields(&HOST_COSTS));
    }
    host.extend(known);
    *known = host;
}

pub fn full_calibration() -> Fields {
    let mut calibration = Fields::new();
    fill(&mut calibration, true);
    calibration
}

pub fn check_calibration(given: &Fields) -> Result<(), String> {
    let expected = cost_fields(&Costs::default()).with(STEPS, 1.0);
    let is_bad = |name: &&str| {
        given.get(name).is_some()
            && !given
                .number(name)
                .is_some_and(|number| PLAUSIBLE.contains(&number))
    };
    match expected.names().find(is_bad) {
        Some(name) => Err(format!(
            "`{name}` must be a number from {} to {}",
            PLAUSIBLE.start(),
            PLAUSIBLE.end()
        )),
        None => Ok(()),
    }
}

pub fn work(calibration: &Fields) -> Calibration {
    Calibration::from_steps_per_us(calibration.number(STEPS).expect("`fill` set it"))
}

pub fn costs(calibration: &Fields) -> Costs {
    let costs: Fields = calibration
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(COST)?, value.clone())))
        .collect();
    let costs = costs.with("step_ns", 1000.0 / work(calibration).steps_per_us());
    serde_json::from_str(&costs.json()).expect("`fill` set every cost")
}

fn cost_fields(costs: &Costs) -> Fields {
    let fields: Fields = serde_json::to_value(costs)
        .and_then(serde_json::from_value)
        .expect("costs are plain numbers");
    fields
        .iter()
        .filter(|(name, _)| *name != "step_ns")
        .map(|(name, value)| (format!("{COST}{name}"), value.clone()))
        .collect()
}
