//! The speed of work and the simulation costs that a run uses, as the fields that results record.

use std::sync::LazyLock;

use inorder_stm::Calibration;
use inorder_stm::params::Param;
use inorder_stm::runtime::{Costs, cache_line_round_trip_ns};

use crate::Fields;
use crate::row::is_simulated;

const STEPS: &str = "steps_per_us";
const COST: &str = "cost_";
const HAND_OVER: &str = "cost_hand_over_ns";
const LEAST_HAND_OVER: &str = "least_hand_over_ns";
const MOST_HAND_OVER: &str = "most_hand_over_ns";
/// The range of any calibrated number. Beyond it a run would take no time, or for ever.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 1e-3..=1e7;
/// The host's costs are measured this often, and are unstable if hand-overs differ by this factor.
const MEASUREMENTS: usize = 5;
const UNSTABLE: f64 = 1.5;

pub const MOST_SIMULATED_WORKERS: usize = 256;

pub const COSTS: &str = "costs";
const HOST: &str = "host";
pub const COSTS_PARAM: Param = Param::choice(
    COSTS,
    &[HOST, "near", "far", "graviton3", "xeon-8375c", "epyc-7742"],
    "the machine whose cores a simulation models: this one, cores that share a cache or don't, or a real one",
);

/// The median measurement, with the range of them all.
static HOST_COSTS: LazyLock<Fields> = LazyLock::new(|| {
    let mut all = [(); MEASUREMENTS].map(|()| Costs::measure(Calibration::host()));
    all.sort_by(|a, b| a.hand_over_ns.total_cmp(&b.hand_over_ns));
    cost_fields(&all[MEASUREMENTS / 2])
        .with(LEAST_HAND_OVER, all[0].hand_over_ns)
        .with(MOST_HAND_OVER, all[MEASUREMENTS - 1].hand_over_ns)
});

/// `near` and `far` are rounded from measurements on an AMD EPYC guest, whose cores were at times near
/// and at times far apart. The real machines' hand-overs are the one-way latencies published at
/// github.com/nviennot/core-to-core-latency. Stored rows name these sets, so a changed figure needs a new name.
fn named_costs(point: &Fields) -> Option<Costs> {
    let mut costs = Costs::default();
    (costs.hand_over_ns, costs.groups, costs.sockets) =
        match point.text(COSTS).filter(|_| is_simulated(point))? {
            "near" => (37.0, None, None),
            "far" => (160.0, None, None),
            "graviton3" => (46.0, None, None),
            "xeon-8375c" => (51.0, None, Some((32, 108.0))),
            "epyc-7742" => (25.0, Some((4, 184.0)), Some((64, 266.0))),
            _ => return None,
        };
    (costs.lock_ns, costs.wake_ns) = (5.4, 27_000.0);
    Some(costs)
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
    named_costs(point).map_or_else(
        || host.clone(),
        |costs| cost_fields(&costs).with(STEPS, 685.0),
    )
}

/// Measures what `points` need and `known` lacks.
pub fn fill_for(points: &[Fields], known: &mut Fields) {
    if points.iter().any(|point| named_costs(point).is_none()) {
        fill(known, points.iter().any(needs_host_costs));
    }
}

pub fn fill(known: &mut Fields, simulates: bool) {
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

/// `calibration` is [that of the point](of_point).
pub fn costs(point: &Fields, calibration: &Fields) -> Costs {
    let costs: Fields = calibration
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(COST)?, value.clone())))
        .collect();
    let costs = costs.with("step_ns", 1000.0 / work(calibration).steps_per_us());
    let mut costs: Costs = serde_json::from_str(&costs.json()).expect("`fill` set every cost");
    if let Some(named) = named_costs(point) {
        (costs.groups, costs.sockets) = (named.groups, named.sockets);
    }
    costs
}

/// What the check of a simulated point uses. Synthetic work must really take its time at this moment.
/// A named machine's hand-over gives way to this one's, but the host's stands: if the cores have moved
/// since it was measured, the point is off by that.
pub fn for_a_check(point: &Fields, calibration: &Fields) -> Fields {
    let mut now = (calibration.clone()).with(STEPS, Calibration::measure().steps_per_us());
    if let Some(round_trip_ns) = named_costs(point).and_then(|_| cache_line_round_trip_ns()) {
        now.set(HAND_OVER, round_trip_ns / 2.0);
    }
    now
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
