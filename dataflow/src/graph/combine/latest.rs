use inorder_stm::{Access, Context, Map, Operator, Reject, Schema, StateKey, StateValue, Timers};

use super::{JoinKey, Side, span};

/// Pairs each left event with the latest right event of its key.
pub(crate) struct LatestJoin<L, R, K> {
    keys: (JoinKey<L, K>, JoinKey<R, K>),
    max_age: i64,
    latest: Map<K, (i64, R)>,
    /// One for each key in `latest`, due no later than its value. A new value leaves the timer
    /// alone, so that most events only read the timers and conflict only within their key.
    expiries: Timers<i64, K>,
}

impl<L, R: StateValue, K: StateKey + Ord> LatestJoin<L, R, K> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        max_age: u64,
        keys: (JoinKey<L, K>, JoinKey<R, K>),
    ) -> Self {
        Self {
            keys,
            max_age: span(max_age),
            latest: schema.map(name),
            expiries: Timers::new(schema, &format!("{name}.expiries")),
        }
    }

    /// Forgets the values that are more than `max_age` older than `now`.
    fn expire(&self, cx: &mut impl Access, now: i64) {
        let Some(before) = now.checked_sub(1) else {
            return;
        };
        while let Some(timer) = self.expiries.pop_due(cx, &before) {
            let key = &timer.1;
            let last_valid = (self.latest.get(cx, key)).map(|held| self.last_valid(held.0));
            match last_valid.filter(|&last_valid| last_valid >= now) {
                Some(last_valid) => self.expiries.set(cx, last_valid, key.clone()),
                None => self.latest.remove(cx, key),
            }
        }
    }

    fn last_valid(&self, time: i64) -> i64 {
        time.saturating_add(self.max_age)
    }
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> Operator for LatestJoin<L, R, K> {
    type Event = Side<L, R>;
    type Output = (L, Option<R>);

    fn process(
        &self,
        event: &Side<L, R>,
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject> {
        let (key, time) = match event {
            Side::Left(left) => self.keys.0.of(left),
            Side::Right(right) => self.keys.1.of(right),
        };
        self.expire(cx, time);
        match (event, self.latest.get(cx, &key)) {
            (Side::Left(left), held) => cx.emit((left.clone(), held.map(|held| held.1.clone()))),
            (Side::Right(_), Some(held)) if held.0 > time => {}
            (Side::Right(right), held) => {
                self.latest.put(cx, &key, (time, right.clone()));
                if held.is_none() {
                    self.expiries.set(cx, self.last_valid(time), key);
                }
            }
        }
        Ok(())
    }
}
