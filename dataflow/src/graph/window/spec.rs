//! What a user says of a window.

use super::clock::{Sources, TimeOf};

/// How a stream is cut into windows. They tumble unless given a [slide](Window::sliding).
#[must_use]
pub struct Window<T> {
    pub(super) size: u64,
    pub(super) slide: u64,
    pub(super) time: Option<Box<dyn TimeOf<T>>>,
    pub(super) lateness: u64,
    pub(super) sources: Option<Sources<T>>,
    pub(super) is_session: bool,
}

impl<T> Window<T> {
    pub(crate) fn is_timed(&self) -> bool {
        self.time.is_some()
    }

    /// Stored jobs hold this text, so it never changes.
    pub(crate) fn outline(&self) -> String {
        let unit = match self.time {
            _ if self.is_session => "session",
            Some(_) => "time",
            None => "count",
        };
        let sources = (self.sources.as_ref())
            .map(|sources| format!(", {} sources idle {}", sources.count, sources.idle));
        format!(
            "{unit} {}, slide {}, lateness {}{}",
            self.size,
            self.slide,
            self.lateness,
            sources.unwrap_or_default()
        )
    }

    /// Windows of `size` events of one key. Only full ones are emitted.
    pub fn count(size: u64) -> Self {
        Self {
            size,
            slide: size,
            time: None,
            lateness: 0,
            sources: None,
            is_session: false,
        }
    }

    /// Windows of `size` units of event time, which start at multiples of their slide. One that
    /// holds events is emitted when the watermark reaches its end, or the stream ends.
    ///
    /// The watermark is the graph's if `time` is its [inputs'](crate::dataflow#event-time), and
    /// otherwise the latest time that has reached the node. A time beyond ±2⁶² fails the run.
    pub fn time(size: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self {
            time: Some(Box::new(time)),
            ..Self::count(size)
        }
    }

    /// Runs of one key's events, each at most `gap` after the one before. A session starts with its
    /// first event and ends `gap` after its last. It is emitted within a tenth of `gap` after that.
    pub fn session(gap: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self {
            is_session: true,
            ..Self::time(gap, time)
        }
    }

    /// Starts a window after every `slide` events or units of time.
    pub fn sliding(self, slide: u64) -> Self {
        Self { slide, ..self }
    }

    /// Holds the watermark this far behind, for events that are out of order.
    pub fn lateness(self, lateness: u64) -> Self {
        Self { lateness, ..self }
    }

    /// Makes the watermark that of the slowest of `count` sources, which `of` numbers from 0.
    /// A silent source holds it no more than `idle`, rounded up to a pane, behind the fastest.
    pub fn sources(
        self,
        count: usize,
        of: impl Fn(&T) -> usize + Send + Sync + 'static,
        idle: u64,
    ) -> Self {
        Self {
            sources: Some(Sources {
                count,
                of: Box::new(of),
                idle,
            }),
            ..self
        }
    }
}
