//! The part of a queue that is behind its lock.

use inorder_stm::runtime::now;

use super::ledger::{Ledger, Response};
use super::policy::{Policy, Queued, WhenFull};
use super::queue::{Reason, Refused};

pub(super) type Reader<T, R> = Box<dyn Fn(&T) -> R + Send + Sync>;

pub(super) struct Rules<T> {
    pub name: String,
    pub capacity: usize,
    pub when_full: WhenFull<T>,
    pub class: Option<Reader<T, usize>>,
    pub born: Option<Reader<T, u64>>,
    /// How many events an entry counts as.
    pub weight: Option<fn(&T) -> u64>,
}

impl<T> Rules<T> {
    #[inline]
    pub fn weigh(&self, event: &T) -> u64 {
        self.weight.map_or(1, |weight| weight(event))
    }
}

pub(super) struct Shelf<T> {
    pub ledger: Ledger,
    pub tap: Option<Reader<T, ()>>,
    policy: Box<dyn Policy<T>>,
    /// Queued events that may be shed, so that a search for one is never in vain.
    sheddable: usize,
    spare: Vec<Taken<T>>,
}

/// A batch in a handler's hands.
pub(super) struct Taken<T> {
    pub events: Vec<T>,
    /// Each event's class and the start of its response time, if anyone is watching.
    starts: Vec<Response>,
    weight: u64,
    taken_ns: u64,
}

impl<T> Shelf<T> {
    pub fn new(ledger: Ledger, policy: Box<dyn Policy<T>>) -> Self {
        Self {
            ledger,
            tap: None,
            policy,
            sheddable: 0,
            spare: Vec::new(),
        }
    }

    /// The time, or 0 if nobody is watching.
    #[inline]
    pub fn clock(&self) -> u64 {
        if self.ledger.windows.is_empty() {
            0
        } else {
            now()
        }
    }

    #[inline]
    pub fn admit(
        &mut self,
        rules: &Rules<T>,
        event: T,
        now_ns: u64,
        evicted: &mut Vec<T>,
    ) -> Result<(), Refused<T>> {
        let last_class = self.ledger.buckets.len() - 1;
        let class = (rules.class.as_ref()).map_or(0, |class| class(&event).min(last_class));
        let sheddable = matches!(&rules.when_full, WhenFull::Shed { may_go, .. } if may_go(&event));
        let refusal = if self.ledger.closed {
            Some(Reason::Closed)
        } else if !self.ledger.buckets[class].admits(self.ledger.counts.queued, now_ns) {
            Some(Reason::NotAdmitted)
        } else if self.ledger.len >= rules.capacity && (sheddable || !self.shed(rules, evicted)) {
            Some(Reason::Full)
        } else {
            None
        };
        if let Some(reason) = refusal {
            return Err(Refused { event, reason });
        }
        if let Some(tap) = &self.tap {
            tap(&event);
        }
        let weight = rules.weigh(&event);
        self.policy.push(Queued {
            since_ns: rules.born.as_ref().map_or(now_ns, |born| born(&event)),
            event,
            class: class as u8,
            sheddable,
        });
        self.sheddable += usize::from(sheddable);
        let ledger = &mut self.ledger;
        ledger.buckets[class].spend();
        ledger.len += 1;
        ledger.entered += 1;
        ledger.counts.accepted += weight;
        ledger.counts.queued += weight;
        Ok(())
    }

    fn shed(&mut self, rules: &Rules<T>, evicted: &mut Vec<T>) -> bool {
        let victim = match rules.when_full {
            WhenFull::DropOldest => self.policy.pop(),
            _ if self.sheddable > 0 => self.policy.evict(|queued| queued.sheddable),
            _ => None,
        };
        let Some(Queued {
            event, sheddable, ..
        }) = victim
        else {
            return false;
        };
        let weight = rules.weigh(&event);
        self.sheddable -= usize::from(sheddable);
        self.ledger.len -= 1;
        self.ledger.counts.queued -= weight;
        self.ledger.counts.shed += weight;
        evicted.push(event);
        true
    }

    pub fn take(&mut self, rules: &Rules<T>, max: usize) -> Taken<T> {
        let mut taken = self.spare.pop().unwrap_or(Taken {
            events: Vec::new(),
            starts: Vec::new(),
            weight: 0,
            taken_ns: 0,
        });
        (taken.weight, taken.taken_ns) = (0, self.clock());
        let ledger = &mut self.ledger;
        for _ in 0..max.min(ledger.len) {
            let queued = self.policy.pop().expect("the queue's policy lost an event");
            self.sheddable -= usize::from(queued.sheddable);
            taken.weight += rules.weigh(&queued.event);
            taken.events.push(queued.event);
            // An event that came before anyone watched has no time.
            if queued.since_ns != 0 && !ledger.windows.is_empty() {
                taken.starts.push((queued.class, queued.since_ns));
            }
        }
        ledger.len -= taken.events.len();
        ledger.running += 1;
        ledger.counts.queued -= taken.weight;
        ledger.counts.in_hand += taken.weight;
        taken
    }

    pub fn settle(&mut self, mut taken: Taken<T>, completed: bool) {
        let now_ns = self.clock();
        let ledger = &mut self.ledger;
        ledger.running -= 1;
        ledger.busy_ns += now_ns.saturating_sub(taken.taken_ns);
        ledger.counts.in_hand -= taken.weight;
        match completed {
            true => ledger.counts.completed += taken.weight,
            false => ledger.counts.shed += taken.weight,
        }
        for window in &mut ledger.windows {
            for &(class, since_ns) in &taken.starts {
                window.note((class, now_ns.saturating_sub(since_ns)));
            }
        }
        taken.starts.clear();
        self.spare.push(taken);
    }
}
