//! What travels along an edge, with its type erased.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

use inorder_stm::StateValue;

trait AnyValue: Any + Send + Sync {
    fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()>;
}

impl<T: StateValue> AnyValue for T {
    fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(self, bytes).map(drop)
    }
}

/// Shared, so that fan-out copies nothing.
#[derive(Clone)]
pub(super) struct Value(Arc<dyn AnyValue>);

impl Value {
    pub fn new<T: StateValue>(value: T) -> Self {
        Self(Arc::new(value))
    }

    pub fn get<T: 'static>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The value on an edge whose type has been checked.
    pub fn typed<T: 'static>(&self) -> &T {
        self.get().expect("an event of another graph")
    }

    pub fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()> {
        self.0.encode(bytes)
    }
}

/// The type of an edge's values.
#[derive(Clone, Copy)]
pub(super) struct ValueType {
    pub id: TypeId,
    pub name: &'static str,
    /// Takes a value from the front of the bytes.
    pub decode: fn(&mut &[u8]) -> postcard::Result<Value>,
}

impl ValueType {
    pub fn of<T: StateValue>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            name: type_name::<T>(),
            decode: |bytes| take::<T>(bytes).map(Value::new),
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
pub struct Item {
    /// The node that emitted it.
    pub(super) node: usize,
    /// A hash of its way from the input event, which seeds the random numbers of its step.
    pub(super) lineage: u64,
    pub(super) value: Value,
}
