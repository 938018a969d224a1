//! The speed of work and the simulation costs that a run uses, as the fields that results record.

use std::sync::LazyLock;

use inorder_stm::Calibration;
use inorder_stm::params::Param;
use inorder_stm::runtime::Costs;

use crate::Fields;
use crate::row::is_simulated;

const STEPS: &str = "steps_per_us";
const COST: &str = "cost_";
const HAND_OVER: &str = "cost_hand_over_ns";
const MISS: &str = "cost_miss_ns";
const LEAST_HAND_OVER: &str = "least_hand_over_ns";
const MOST_HAND_OVER: &str = "most_hand_over_ns";
/// The range of any calibrated number. Beyond it a run would take no time, or for ever.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 1e-3..=1e7;
/// The host's costs are measured this often, and are unstable if hand-overs differ by this factor.
const MEASUREMENTS: usize = 5;
const UNSTABLE: f64 = 1.5;

pub const MOST_SIMULATED_WORKERS: usize = 256;

pub const COSTS: &str = "costs";
pub const HOST: &str = "host";
pub const COSTS_PARAM: Param = Param::choice(
    COSTS,
    &["near", "far", HOST],
    "what a simulation charges: fixed costs for cores that share a cache or don't, or this machine's",
);

/// The median measurement, with the range of them all.
static HOST_COSTS: LazyLock<Fields> = LazyLock::new(|| {
    let mut all = [(); MEASUREMENTS].map(|()| Costs::measure(Calibration::host()));
    all.sort_by(|a, b| a.hand_over_ns.total_cmp(&b.hand_over_ns));
    cost_fields(&all[MEASUREMENTS / 2])
        .with(LEAST_HAND_OVER, all[0].hand_over_ns)
        .with(MOST_HAND_OVER, all[MEASUREMENTS - 1].hand_over_ns)
});

/// Rounded from measurements on an AMD EPYC guest, whose cores were at times near and at times
/// far apart. Stored rows name these sets, so a changed figure needs a new name.
fn named_costs(point: &Fields) -> Option<Fields> {
    let mut costs = Costs::default();
    costs.hand_over_ns = match point.text(COSTS).filter(|_| is_simulated(point))? {
        "near" => 37.0,
        "far" => 160.0,
        _ => return None,
    };
    costs.access_ns = 3.0;
    costs.logged_access_ns = 6.9;
    costs.validation_ns = 2.2;
    costs.call_ns = 44.0;
    costs.lookup_ns = 13.0;
    costs.lock_ns = 5.4;
    costs.wake_ns = 27_000.0;
    costs.unwind_ns = 1_500.0;
    costs.miss_ns = 50.0;
    let mut fields = Fields::new().with(STEPS, 685.0);
    fields.extend(&cost_fields(&costs));
    Some(fields)
}

/// Whether it is a workload's simulation, with no fixed set of costs.
pub fn needs_host_costs(point: &Fields) -> bool {
    is_simulated(point) && point.get("workload").is_some() && named_costs(point).is_none()
}

pub fn has_costs(calibration: &Fields) -> bool {
    calibration.names().any(|name| name.starts_with(COST))
}

/// What a run of `point` uses, given the sweep's calibration of the host.
pub fn of_point(point: &Fields, host: &Fields) -> Fields {
    named_costs(point).unwrap_or_else(|| host.clone())
}

/// Measures what `points` need and `known` lacks.
pub fn fill_for(points: &[Fields], known: &mut Fields) {
    if points.iter().any(|point| named_costs(point).is_none()) {
        fill(known, points.iter().any(needs_host_costs));
    }
}

pub fn fill(known: &mut Fields, simulates: bool) {
    // Format 1 began without it, and its simulations must not come to depend on this host.
    if has_costs(known) && known.get(MISS).is_none() {
        known.set(MISS, Costs::default().miss_ns);
    }
    let mut host = Fields::new().with(STEPS, Calibration::host().steps_per_us());
    if simulates && (cost_fields(&Costs::default()).names()).any(|name| known.get(name).is_none()) {
        host.extend(&HOST_COSTS);
        if known.get(HAND_OVER).is_some() {
            [LEAST_HAND_OVER, MOST_HAND_OVER]
                .into_iter()
                .for_each(|name| host.remove(name));
        }
    }
    host.extend(known);
    *known = host;
}

/// A warning, if the host's costs moved while they were measured.
pub fn instability(calibration: &Fields) -> Option<String> {
    let least = calibration.number(LEAST_HAND_OVER)?;
    let most = calibration.number(MOST_HAND_OVER)?;
    (most > UNSTABLE * least).then(|| {
        format!(
            "this machine's costs are unstable, with a hand-over between cores of {least:.0} to {most:.0} ns, so another calibration may rank executors otherwise: sweep `{COSTS}` over near and far"
        )
    })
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
