//! What travels along an edge, with its type erased.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

use inorder_stm::StateValue;

use crate::graph::time::{Date, Emitter, Origin, Run};

const FOREIGN: &str = "an event of another graph";

trait AnyValue: Any + Send + Sync {
    fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()>;
}

impl<T: StateValue> AnyValue for T {
    fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(self, bytes).map(drop)
    }
}

trait Shared: Send + Sync {
    fn at(&self, place: usize) -> &dyn AnyValue;
}

impl<T: StateValue> Shared for [T; 1] {
    fn at(&self, _: usize) -> &dyn AnyValue {
        &self[0]
    }
}

impl<T: StateValue> Shared for Vec<T> {
    fn at(&self, place: usize) -> &dyn AnyValue {
        &self[place]
    }
}

/// One value, where it enters or leaves a graph or a group. Within them values lie in columns, and
/// those that leave a column together share an allocation.
#[derive(Clone)]
pub(super) struct Value(Arc<dyn Shared>, u32);

impl Value {
    pub fn new<T: StateValue>(value: T) -> Self {
        Self(Arc::new([value]), 0)
    }

    /// Another of its column.
    #[inline]
    pub fn at(&self, place: u32) -> Self {
        Self(Arc::clone(&self.0), place)
    }

    #[inline]
    pub fn get<T: 'static>(&self) -> Option<&T> {
        (self.0.at(self.1 as usize) as &dyn Any).downcast_ref()
    }

    pub fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()> {
        self.0.at(self.1 as usize).encode(bytes)
    }
}

/// The type of an edge's values.
#[derive(Clone, Copy)]
pub(super) struct ValueType {
    pub id: TypeId,
    pub name: &'static str,
    /// Takes a value from the front of the bytes.
    pub decode: fn(&mut &[u8]) -> postcard::Result<Value>,
    values: fn() -> Box<dyn AnyValues>,
}

impl ValueType {
    pub fn of<T: StateValue>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            name: type_name::<T>(),
            decode: |bytes| take::<T>(bytes).map(Value::new),
            values: || Box::new(Vec::<T>::new()),
        }
    }

    pub fn column(self) -> Column {
        Column {
            values: (self.values)(),
            runs: Vec::new(),
            next: Origin::new(Date::NONE, 0),
            is_unknown: false,
            is_clean: true,
        }
    }
}

pub(super) fn take<T: serde::de::DeserializeOwned>(bytes: &mut &[u8]) -> postcard::Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes)?;
    *bytes = rest;
    Ok(value)
}

/// A value that came of an input event.
#[derive(Clone)]
pub(super) struct Item {
    /// The node that emitted it.
    pub node: usize,
    pub origin: Origin,
    pub value: Value,
}

trait AnyValues: Any + Send + Sync {
    fn push(&mut self, value: &Value);
    fn first(&self) -> Value;
    fn truncate(&mut self, len: usize);
}

impl<T: StateValue> AnyValues for Vec<T> {
    fn push(&mut self, value: &Value) {
        self.push(value.get::<T>().expect(FOREIGN).clone());
    }

    fn first(&self) -> Value {
        match &self[..] {
            [only] => Value::new(only.clone()),
            _ => Value(Arc::new(self.clone()), 0),
        }
    }

    fn truncate(&mut self, len: usize) {
        self.truncate(len);
    }
}

/// What one node has emitted, in order of row.
pub(super) struct Column {
    values: Box<dyn AnyValues>,
    pub runs: Vec<Run>,
    /// Of the step that is running. After a panic it has the row at fault.
    pub next: Origin,
    /// While hints are worked out: whether only the state can tell what belongs here.
    pub is_unknown: bool,
    /// Whether it is sure to be empty. A panic may leave values that are in no run.
    is_clean: bool,
}

impl Column {
    #[inline]
    pub fn values<T: 'static>(&self) -> &[T] {
        (&*self.values as &dyn Any)
            .downcast_ref::<Vec<T>>()
            .expect(FOREIGN)
    }

    #[inline]
    pub fn emitter<T: 'static>(&mut self) -> Emitter<'_, T> {
        self.is_clean = false;
        Emitter {
            values: (&mut *self.values as &mut dyn Any)
                .downcast_mut()
                .expect(FOREIGN),
            runs: &mut self.runs,
            next: &mut self.next,
        }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.end)
    }

    #[inline]
    pub fn push(&mut self, value: &Value, origin: Origin) {
        let (start, end) = (self.len(), self.len() + 1);
        self.is_clean = false;
        self.values.push(value);
        self.runs.push(Run { origin, start, end });
    }

    /// A copy of its values, from which [`Value::at`] picks.
    #[inline]
    pub fn shared(&self) -> Option<Value> {
        (!self.runs.is_empty()).then(|| self.values.first())
    }

    /// A run for each value.
    pub fn singly(&self) -> impl Iterator<Item = Run> {
        (self.runs.iter()).flat_map(|run| (run.start..run.end).map(|place| run.at(place)))
    }

    /// Keeps what came of the first `rows`.
    #[inline]
    pub fn truncate(&mut self, rows: usize) {
        if !self.is_clean {
            let is_kept = |run: &Run| usize::from(run.origin.row) < rows;
            self.runs.truncate(if rows == 0 {
                0
            } else {
                self.runs.partition_point(is_kept)
            });
            self.values.truncate(self.len() as usize);
            self.is_clean = rows == 0;
        }
    }
}
