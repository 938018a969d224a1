use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Owner, Reject, Schema, Work};
use rand::RngExt;

use super::{Generator, KeyLaw, MAX_KEYS, WORK, blend, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "100", 1..=MAX_KEYS, "how many road segments there are"),
    skew("0.2"),
    WORK,
] }

/// A segment is free unless it is slower and fuller than this.
const FREE_FLOW_SPEED: f64 = 40.0;
const FREE_FLOW_VEHICLES: u64 = 50;

pub(super) const WORKLOAD: Generator = Generator {
    name: "toll-processing",
    help: "updates a road segment's speed or its count of vehicles, or prices a toll from both",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::of(plan);
    let mut schema = Schema::new();
    let road = Road::new(&mut schema, law.keys(), plan.work(WORK.param.name));
    Instance::generate(plan, schema, road, |_, rng| {
        let report = match rng.random_range(0..3) {
            0 => Report::Speed(rng.random_range(0..=80)),
            1 => Report::Vehicles(if rng.random() { 1 } else { -1 }),
            _ => Report::Toll,
        };
        (law.draw(rng), report)
    })
}

#[derive(Clone, Copy)]
enum Report {
    Speed(u8),
    Vehicles(i8),
    Toll,
}

struct Road {
    speeds: Array<f64>,
    vehicles: Array<u64>,
    work: Work,
}

impl Road {
    fn new(schema: &mut Schema, segments: usize, work: Work) -> Self {
        Self {
            speeds: schema.array("speeds", segments, FREE_FLOW_SPEED),
            vehicles: schema.array("vehicles", segments, FREE_FLOW_VEHICLES),
            work,
        }
    }
}

impl Operator for Road {
    type Event = (u32, Report);
    /// The new speed, the new count or the toll; and the work's result.
    type Output = (u64, u64);

    #[inline]
    fn process(
        &self,
        &(segment, report): &Self::Event,
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject> {
        let segment = segment as usize;
        let (answer, seen) = match report {
            Report::Speed(speed) => {
                let smoothed = *self.speeds.get(cx, segment) * 0.875 + f64::from(speed) * 0.125;
                self.speeds.put(cx, segment, smoothed);
                (smoothed as u64, smoothed.to_bits())
            }
            Report::Vehicles(change) => {
                let vehicles = self
                    .vehicles
                    .get(cx, segment)
                    .saturating_add_signed(change.into());
                self.vehicles.put(cx, segment, vehicles);
                (vehicles, vehicles)
            }
            Report::Toll => {
                let (speed, vehicles) = (
                    *self.speeds.get(cx, segment),
                    *self.vehicles.get(cx, segment),
                );
                let excess = vehicles.saturating_sub(FREE_FLOW_VEHICLES);
                let toll = if speed < FREE_FLOW_SPEED {
                    2 * excess * excess
                } else {
                    0
                };
                (toll, blend(speed.to_bits(), vehicles))
            }
        };
        let result = cx.work(self.work, seen);
        cx.emit((answer, result));
        Ok(())
    }

    #[inline]
    fn owner(&self, &(segment, _): &(u32, Report)) -> Option<Owner<'_>> {
        Some(self.speeds.owner(segment as usize))
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    #[inline]
    fn hints(&self, &(segment, report): &Self::Event, hints: &mut Hints) -> bool {
        let segment = segment as usize;
        match report {
            Report::Speed(_) => self.speeds.hint_write(hints, segment),
            Report::Vehicles(_) => self.vehicles.hint_write(hints, segment),
            Report::Toll => {
                self.speeds.hint_read(hints, segment);
                self.vehicles.hint_read(hints, segment);
            }
        }
        true
    }
}

#[test]
fn only_a_slow_and_full_segment_has_a_toll() {
    let mut schema = Schema::new();
    let road = Road::new(&mut schema, 1, Work::default());
    let events = [
        Report::Vehicles(3),
        Report::Toll,
        Report::Speed(0),
        Report::Toll,
    ]
    .map(|report| (0, report));
    let outputs = super::outputs_of(&road, &schema, &events);
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|output| output.0)),
        [53, 0, 35, 18]
    );
}
