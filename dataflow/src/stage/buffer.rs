//! The part of a queue that is behind its lock.

use inorder_stm::runtime::now;

use super::policy::{Policy, Queued, WhenFull};
use super::refusal::{Reason, Refused};
use super::statistics::{Response, Statistics};

pub(super) type Reader<T, R> = Box<dyn Fn(&T) -> R + Send + Sync>;

pub(super) struct Rules<T> {
    pub name: String,
    pub capacity: usize,
    pub when_full: WhenFull<T>,
    pub classes: usize,
    pub class: Option<Reader<T, usize>>,
    pub born: Option<Reader<T, u64>>,
    /// How many events an entry counts as.
    pub weight: Option<fn(&T) -> u64>,
    pub has_stand_in: bool,
}

impl<T> Rules<T> {
    #[inline]
    pub fn weigh(&self, event: &T) -> u64 {
        self.weight.map_or(1, |weight| weight(event))
    }
}

pub(super) struct Buffer<T> {
    pub statistics: Statistics,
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

impl<T> Buffer<T> {
    pub fn new(statistics: Statistics, policy: Box<dyn Policy<T>>) -> Self {
        Self {
            statistics,
            tap: None,
            policy,
            sheddable: 0,
            spare: Vec::new(),
        }
    }

    /// The time, or 0 if nobody is watching.
    #[inline]
    pub fn clock(&self) -> u64 {
        if self.statistics.windows.is_empty() {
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
        let last_class = self.statistics.buckets.len() - 1;
        let class = (rules.class.as_ref()).map_or(0, |class| class(&event).min(last_class));
        let sheddable = matches!(&rules.when_full, WhenFull::Shed { may_go, .. } if may_go(&event));
        let refusal = if self.statistics.closed {
            Some(Reason::Closed)
        } else if !self.statistics.buckets[class].admits(self.statistics.counts.queued, now_ns) {
            Some(Reason::NotAdmitted)
        } else if self.statistics.len >= rules.capacity && (sheddable || !self.shed(rules, evicted))
        {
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
        let statistics = &mut self.statistics;
        statistics.buckets[class].spend();
        statistics.len += 1;
        statistics.entered += 1;
        statistics.counts.accepted += weight;
        statistics.counts.queued += weight;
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
        self.statistics.len -= 1;
        self.statistics.counts.queued -= weight;
        self.statistics.counts.shed += weight;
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
        let statistics = &mut self.statistics;
        for _ in 0..max.min(statistics.len) {
            let queued = self.policy.pop().expect("the queue's policy lost an event");
            self.sheddable -= usize::from(queued.sheddable);
            taken.weight += rules.weigh(&queued.event);
            taken.events.push(queued.event);
            // An event that came before anyone watched has no time.
            if queued.since_ns != 0 && !statistics.windows.is_empty() {
                taken.starts.push((queued.class, queued.since_ns));
            }
        }
        statistics.len -= taken.events.len();
        statistics.running += 1;
        statistics.counts.queued -= taken.weight;
        statistics.counts.in_hand += taken.weight;
        taken
    }

    pub fn settle(&mut self, mut taken: Taken<T>, completed: bool) {
        let now_ns = self.clock();
        let statistics = &mut self.statistics;
        statistics.running -= 1;
        statistics.busy_ns += now_ns.saturating_sub(taken.taken_ns);
        statistics.counts.in_hand -= taken.weight;
        match completed {
            true => statistics.counts.completed += taken.weight,
            false => statistics.counts.shed += taken.weight,
        }
        for window in &mut statistics.windows {
            for &(class, since_ns) in &taken.starts {
                window.note((class, now_ns.saturating_sub(since_ns)));
            }
        }
        taken.starts.clear();
        self.spare.push(taken);
    }
}
