//! What the rows of a trace showed besides their events.

use super::layout::Layout;
use super::misfit::Misfit;
use super::row::Row;
use super::{Message, TraceError};

/// Of one run of rows, or of several in a row.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) skipped: u64,
    pub(crate) first_skipped: Option<Box<TraceError>>,
    /// The first row of each kind.
    misfits: Vec<(Misfit, Sighting)>,
    /// If the first row looks like a total too, then that is how this trace's rows look.
    pub(super) starts_like_a_total: bool,
    /// Set once a row was used, and filled if the last of those looks like a total.
    pub(super) last_used: Option<Option<Box<Sighting>>>,
}

/// A row, kept for a message.
pub(super) struct Sighting {
    record: Vec<u8>,
    number: u64,
    line: u64,
}

impl Row<'_> {
    pub(super) fn sighting(&self) -> Sighting {
        Sighting {
            record: self.record.to_vec(),
            number: self.number(),
            line: self.line,
        }
    }
}

impl Sighting {
    fn row<'a>(&'a self, layout: &'a Layout) -> Row<'a> {
        Row::new(layout, &self.record, self.number, self.line)
    }
}

impl Findings {
    fn first(&self, kind: Misfit) -> Option<&Sighting> {
        let mut misfits = self.misfits.iter();
        misfits.find_map(|(known, first)| (*known == kind).then_some(first))
    }

    #[cold]
    pub(super) fn note(&mut self, misfit: Misfit, row: &Row<'_>) {
        if self.first(misfit).is_none() {
            self.misfits.push((misfit, row.sighting()));
        }
    }

    /// Adds those of the rows that follow.
    #[inline]
    pub(crate) fn append(&mut self, next: Self) {
        self.skipped += next.skipped;
        self.first_skipped = self.first_skipped.take().or(next.first_skipped);
        for (misfit, sighting) in next.misfits {
            if self.first(misfit).is_none() {
                self.misfits.push((misfit, sighting));
            }
        }
        self.starts_like_a_total |= next.starts_like_a_total;
        self.last_used = next.last_used.or(self.last_used.take());
    }

    pub(crate) fn first_wide_line(&self) -> Option<u64> {
        self.first(Misfit::Wide).map(|first| first.line)
    }

    /// Reasons to think that rows were misread, in the order of the file.
    pub(crate) fn doubts(&self, layout: &Layout) -> Vec<Message> {
        let total = self.last_used.as_ref().and_then(Option::as_deref);
        let total = total.filter(|_| !self.starts_like_a_total);
        let misfits = self.misfits.iter().map(|(misfit, first)| (*misfit, first));
        let mut misfits = Vec::from_iter(misfits.chain(total.map(|last| (Misfit::Total, last))));
        // A name in another case is doubtful only where the trace tells the two apart.
        misfits.retain(|(misfit, _)| {
            *misfit != Misfit::OtherCase || self.first(Misfit::BothCases).is_some()
        });
        misfits.sort_by_key(|(misfit, first)| (first.line, *misfit));
        let doubt = |(misfit, first): (Misfit, &Sighting)| {
            let place = match misfit {
                Misfit::Wide | Misfit::Narrow => format!("{}:{} ", layout.file, first.line),
                _ => format!("{}, line {} ", layout.file, first.line),
            };
            Some(Message::from(place) + first.row(layout).describe(misfit)?)
        };
        misfits.into_iter().filter_map(doubt).collect()
    }
}
