//! What travels along a graph's edges.
//!
//! Each batch that an input admits gets a ticket, and every edge carries exactly one parcel for
//! each ticket, in order, even if it is empty. So copies and unions restore the sequential order
//! by ticket, and neither a filter nor a silent input leaves them waiting.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use inorder_stm::BoxError;
use inorder_stm::stream::Witness;

use crate::stage::Worker;

#[derive(Clone, Copy, Default)]
pub(super) struct Label {
    pub ticket: u64,
    /// Input events admitted so far, this batch's included.
    pub admitted: u64,
    pub clock_ns: u64,
    /// Whether this is the end of the stream.
    pub last: bool,
}

#[derive(Clone)]
pub(super) struct Parcel<T> {
    pub label: Label,
    /// For each value, the number of the input event that it came of; [`u64::MAX`] for the end.
    pub origins: Vec<u64>,
    pub values: Vec<T>,
}

impl<T> Parcel<T> {
    pub fn new(label: Label, capacity: usize) -> Self {
        Self {
            label,
            origins: Vec::with_capacity(capacity),
            values: Vec::with_capacity(capacity),
        }
    }

    #[inline]
    pub fn push(&mut self, origin: u64, value: T) {
        self.origins.push(origin);
        self.values.push(value);
    }

    pub fn events(self) -> impl Iterator<Item = (u64, T)> {
        self.origins.into_iter().zip(self.values)
    }

    pub fn weight(&self) -> u64 {
        self.values.len() as u64
    }

    fn merge(self, second: Self) -> Self {
        if second.values.is_empty() {
            return self;
        } else if self.values.is_empty() {
            return second;
        }
        let mut merged = Self::new(self.label, self.values.len() + second.values.len());
        let mut second = second.events().peekable();
        for (origin, value) in self.events() {
            while let Some((earlier, value)) = second.next_if(|(other, _)| *other < origin) {
                merged.push(earlier, value);
            }
            merged.push(origin, value);
        }
        second.for_each(|(origin, value)| merged.push(origin, value));
        merged
    }
}

/// A union's parcels that wait for their partners. The slower side's queues bound them, since
/// both sides get each ticket from the same admission.
pub(super) struct Pairing<T> {
    side: bool,
    waiting: VecDeque<Parcel<T>>,
}

impl<T> Pairing<T> {
    pub fn new() -> Self {
        Self {
            side: false,
            waiting: VecDeque::new(),
        }
    }

    pub fn pair(&mut self, is_second: bool, parcel: Parcel<T>) -> Option<Parcel<T>> {
        if self.side == is_second || self.waiting.is_empty() {
            self.side = is_second;
            self.waiting.push_back(parcel);
            return None;
        }
        let partner = self.waiting.pop_front()?;
        Some(if is_second {
            partner.merge(parcel)
        } else {
            parcel.merge(partner)
        })
    }
}

pub(super) type Done = Result<(), BoxError>;
pub(super) type Push<'a, M> = Box<dyn Fn(M, &Worker<'_>) -> Done + Send + Sync + 'a>;

/// A node's outlet. Its consumer is attached later, if at all.
pub(super) struct Port<'a, T> {
    consumer: Arc<OnceLock<Push<'a, Parcel<T>>>>,
    /// By which the replicas of the node before it are compared.
    pub witness: Arc<OnceLock<Witness<T>>>,
}

impl<'a, T> Port<'a, T> {
    /// Two handles of one port.
    pub fn pair() -> (Self, Self) {
        let (consumer, witness) = (Arc::default(), Arc::default());
        let handle = || Self {
            consumer: Arc::clone(&consumer),
            witness: Arc::clone(&witness),
        };
        (handle(), handle())
    }

    pub fn connect(self, consumer: Push<'a, Parcel<T>>) {
        self.consumer.get_or_init(|| consumer);
    }

    pub fn push(&self, parcel: Parcel<T>, cx: &Worker<'_>) -> Done {
        self.consumer
            .get()
            .map_or(Ok(()), |consumer| consumer(parcel, cx))
    }
}
