//! Values that wait for a port whose values don't keep step with the watermark.

use inorder_stm::{Access, OrderedMap, Ref, Schema, StateValue};

use crate::graph::time::{Date, Turn, erased};

/// By time, then with the results of windows first, and by port.
pub(super) struct Held<T>(OrderedMap<(), (i64, bool, usize), Vec<T>>);

impl<T: StateValue> Held<T> {
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        Self(schema.added_later(|schema| OrderedMap::new(schema, &format!("{name}.held"))))
    }

    pub fn add(&self, cx: &mut impl Access, value: T, time: i64, turn: Turn<'_>) {
        let place = (time, !turn.date.is_end, turn.port);
        (self.0).upsert(&mut erased(cx), &(), &place, Vec::new, |values| {
            values.push(value)
        });
    }

    /// Takes the first values, if their time is at most `last`.
    pub fn pop(&self, cx: &mut impl Access, last: i64) -> Option<(Date, Vec<T>)> {
        let cx = &mut erased(cx);
        let place = self.0.first_key(cx, &()).filter(|place| place.0 <= last)?;
        let date = Date {
            is_end: !place.1,
            ..Date::at(place.0)
        };
        Some((date, Ref::into_owned(self.0.remove(cx, &(), &place)?)))
    }
}
