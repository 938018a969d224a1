//! Each kind of node, as a loop over the columns at its ports. All that knows the values' types is here.

use std::marker::PhantomData;

use inorder_stm::drive::{AtOnce, DynContext, Subtransactions};
use inorder_stm::stream::Stamp;
use inorder_stm::{Access, Operator, StateValue};

use super::causes::Causes;
use super::evaluate::{Row, Taken, Task, mix};
use super::value::Column;
use crate::graph::time::{Footprint, Foresight, Moment, Origin, Paced, Side, Timely, Turn, erased};

pub(super) trait Step: Send + Sync {
    /// Only a stateful node needs a scope.
    fn run(&self, task: &Task<'_>, out: &mut Column, scope: Option<&mut Subtransactions<'_>>);

    /// Likewise, on keys that it has to itself.
    fn run_at_once(&self, task: &Task<'_>, out: &mut Column, cx: &mut AtOnce<'_>) {
        cx.settle(!self.rejects_before_writing());
        self.run_scoped(task, out, &mut erased(cx));
    }

    /// Likewise, as the whole of an event.
    fn run_scoped(&self, task: &Task<'_>, out: &mut Column, cx: &mut DynContext<'_, ()>) {
        Subtransactions::promising(self.rejects_before_writing(), cx, |scope| {
            out.truncate(0);
            self.run(task, out, Some(scope));
        });
    }

    /// Notes what its values touch, and emits what needs no state.
    fn foresee<'s>(
        &'s self,
        task: &Task<'_>,
        out: &mut Column,
        _: &mut Footprint<'s, '_>,
    ) -> Foresight {
        self.run(task, out, None);
        Foresight::Passes
    }

    fn trace(&self, _: &Task<'_>, _: &mut Column, _: &mut Causes) {}

    fn rejects_before_writing(&self) -> bool {
        true
    }

    fn as_timely(&self) -> Option<&dyn Paced> {
        None
    }
}

/// Filters, maps, unions and outputs. The function takes a run of values at a time.
pub(super) struct Stateless<T, U, F>(pub F, pub PhantomData<fn(&T) -> U>);

impl<T: 'static, U: 'static, F: Fn(&[T], &mut Vec<U>) + Send + Sync> Step for Stateless<T, U, F> {
    fn run(&self, task: &Task<'_>, out: &mut Column, _: Option<&mut Subtransactions<'_>>) {
        let (first, out) = (task.input(0).values(), &mut out.emitter());
        for step in task.steps(false) {
            let values = if step.port == 0 {
                first
            } else {
                task.input(step.port).values()
            };
            out.begin(step.origin, step.lineage);
            self.0(&values[step.places], out.values);
            out.seal();
        }
    }
}

/// Passes on the values of all its ports.
pub(super) fn union<T: StateValue>() -> impl Step {
    Stateless(
        |values: &[T], out: &mut Vec<T>| out.extend_from_slice(values),
        PhantomData,
    )
}

/// Any operator. Each step is a transaction of its own.
pub(super) struct Custom<O>(pub O);

impl<O: Operator<Event: 'static, Output: StateValue> + Send> Step for Custom<O> {
    fn run(&self, task: &Task<'_>, out: &mut Column, scope: Option<&mut Subtransactions<'_>>) {
        let (scope, out) = (scope.expect("it has state"), &mut out.emitter());
        // Whatever the other nodes promise, so that a broken promise is a panic however the graph runs.
        scope.promise(self.0.rejects_before_writing());
        let (events, last) = (task.input(0).values(), task.rows.len() - 1);
        let steps = (task.steps(false)).map(|step| {
            (
                Some(&events[step.places.start]),
                (*step.origin, step.lineage),
            )
        });
        let end = task.rows[last]
            .is_end
            .then(|| (None, task.step_of_time(last)));
        for (event, (origin, lineage)) in steps.chain(end) {
            out.begin(&origin, lineage);
            let stamp = task.stamp(origin.row as usize);
            let seed = mix(mix(task.topology.seed, stamp.event), lineage);
            let outputs = scope.confined(event.and_then(|event| self.0.owner(event)), |scope| {
                scope.run(stamp, seed, |cx| match event {
                    Some(event) => self.0.process(event, cx),
                    None => self.0.finish(cx),
                })
            });
            out.values.extend(outputs);
            out.seal();
        }
    }

    fn foresee<'s>(
        &'s self,
        task: &Task<'_>,
        _: &mut Column,
        footprint: &mut Footprint<'s, '_>,
    ) -> Foresight {
        let mut is_hinted = true;
        for event in task.input(0).values() {
            footprint.touch(self.0.owner(event), |hints| {
                is_hinted &= self.0.hints(event, hints)
            });
        }
        if is_hinted {
            Foresight::Emits
        } else {
            Foresight::Barrier
        }
    }

    fn rejects_before_writing(&self) -> bool {
        self.0.rejects_before_writing()
    }
}

/// A window, a join or a merge.
pub(super) struct BuiltIn<N>(pub N);

type Given<'t, N> = (
    Side<'t, [<N as Timely>::Left], [<N as Timely>::Right]>,
    Turn<'t>,
);

impl<N: Timely> BuiltIn<N> {
    /// Calls `take` on each run of a row, and then without one if time may have passed.
    #[inline(always)]
    fn walk(
        task: &Task<'_>,
        is_alone: bool,
        mut take: impl FnMut(&Moment<'_>, (&Origin, u64), Option<Given<'_, N>>),
    ) {
        let (frontier, ports) = (
            |port, watermark| task.frontier(port, watermark),
            task.ports(),
        );
        let (lefts, is_irregular) = (
            task.input(0).values(),
            ports.iter().any(|port| port.is_irregular),
        );
        let mut steps = task.steps(N::RIGHT_FIRST);
        let mut next = steps.next();
        for (
            row,
            &Row {
                ref timing, is_end, ..
            },
        ) in task.rows.iter().enumerate()
        {
            let is_own = |next: &mut Taken<'_>| usize::from(next.origin.row) == row;
            let has_values = next.as_mut().is_some_and(is_own);
            if !(has_values || timing.is_tick || is_end) {
                continue;
            }
            let moment = &Moment::new((timing, is_end, is_alone), ports, &frontier);
            while let Some(Taken {
                port,
                places,
                origin,
                lineage,
            }) = next.take_if(is_own)
            {
                let values = match port {
                    0 => Side::Left(&lefts[places]),
                    _ => Side::Right(&task.input(port).values()[places]),
                };
                let mut date = origin.date;
                date.follows &= !task.vertex.own_time;
                take(
                    moment,
                    (origin, lineage),
                    Some((values, Turn { moment, port, date })),
                );
                next = steps.next();
            }
            if timing.is_tick || is_end || is_irregular {
                let (origin, lineage) = task.step_of_time(row);
                take(moment, (&origin, lineage), None);
            }
        }
    }

    fn run_on(&self, task: &Task<'_>, out: &mut Column, is_alone: bool, cx: &mut impl Access) {
        let out = &mut out.emitter();
        Self::walk(
            task,
            is_alone,
            #[inline(always)]
            |moment, (origin, lineage), taken| {
                out.begin(origin, lineage);
                match taken {
                    Some((Side::Left(values), turn)) => self.0.take_all(values, turn, cx, out),
                    Some((Side::Right(values), turn)) => {
                        (values.iter())
                            .for_each(|value| self.0.take(Side::Right(value), turn, cx, out));
                    }
                    None => self.0.advance(moment, cx, out),
                }
                out.seal();
            },
        );
    }
}

impl<N: Timely> Step for BuiltIn<N> {
    fn run(&self, task: &Task<'_>, out: &mut Column, scope: Option<&mut Subtransactions<'_>>) {
        let scope = scope.expect("it has state");
        scope.run::<()>(Stamp::default(), 0, |cx| {
            self.run_on(task, out, false, cx);
            Ok(())
        });
    }

    fn run_at_once(&self, task: &Task<'_>, out: &mut Column, cx: &mut AtOnce<'_>) {
        cx.settle(false);
        self.run_on(task, out, cx.is_alone, cx);
    }

    fn foresee<'s>(
        &'s self,
        task: &Task<'_>,
        out: &mut Column,
        footprint: &mut Footprint<'s, '_>,
    ) -> Foresight {
        let mut worst = Foresight::Silent;
        Self::walk(task, false, |_, _, taken| {
            let Some((values, turn)) = taken else { return };
            let foresee = |value| self.0.foresee(value, turn, footprint);
            worst = values.each().map(foresee).fold(worst, Ord::max);
        });
        if worst == Foresight::Passes {
            union::<N::Output>().run(task, out, None);
        }
        worst
    }

    fn trace(&self, task: &Task<'_>, out: &mut Column, causes: &mut Causes) {
        causes.trace(&self.0, task, out);
    }

    fn as_timely(&self) -> Option<&dyn Paced> {
        Some(&self.0)
    }
}
