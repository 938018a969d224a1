//! Adds up what runs of rows showed, in the order of the file, and refuses what no single row shows.
//!
//! Nothing here depends on how the rows were cut into runs, or on which run was parsed first.

use std::collections::BTreeMap;

use crate::order::{Lateness, Timed, Times};
use crate::parser::Parser;
use crate::records::{Place, Records};
use crate::signs::Signs;
use crate::spellings::Noted;
use crate::{Message, TraceError};

/// Where a trace stops being usable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The first row that must not take effect.
    pub row: u64,
    /// How many usable rows there are up to the end of that row's [`Records`].
    pub within: u64,
    /// The place and the cause.
    pub error: Box<TraceError>,
}

impl Refusal {
    pub(crate) fn new(row: u64, error: TraceError) -> Self {
        Self {
            row,
            within: 0,
            error: Box::new(error),
        }
    }
}

/// What reading a trace showed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Data rows, whether they were used or not.
    pub rows: u64,
    /// Unreadable rows that were left out.
    pub skipped: u64,
    /// What was wrong with the first of them.
    pub first_skipped: Option<TraceError>,
    /// Rows of sums that were left out.
    pub sums: u64,
    /// Rows whose time is below the latest above them.
    pub out_of_order: u64,
    /// Rows that came too late to be used.
    pub late: u64,
    /// Those of them that were not handed out. The consumer leaves out the others itself.
    pub dropped: u64,
    /// All that a user should hear of these.
    pub notices: Vec<Message>,
}

/// What one run of rows showed.
#[derive(Default)]
pub(crate) struct Run {
    rows_before: u64,
    pub(crate) summary: Summary,
    pub(crate) usable: u64,
    pub(crate) last_usable: u64,
    pub(crate) timed: Timed,
    /// For each of the layout's other clocks.
    pub(crate) others: Vec<Timed>,
    pub(crate) keys: Noted,
    /// The signs so far, at each row that added one.
    pub(crate) signs: Vec<(Signs, Place)>,
    pub(crate) all_signs: Signs,
    /// The first skipped row that could be a header. That matters only if usable rows follow.
    pub(crate) words: Option<Refusal>,
    pub(crate) fault: Option<Refusal>,
}

impl Run {
    pub(crate) fn new(records: &Records, parser: &Parser) -> Self {
        let mut run = Self {
            rows_before: records.get(0).1.row - 1,
            others: (parser.layout.other_clocks.iter().map(|_| Timed::default())).collect(),
            ..Self::default()
        };
        (run.timed.times).reserve(parser.clock.map_or(0, |_| records.len()));
        run.summary.rows = records.len() as u64;
        run
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    /// Runs that were parsed before an earlier one, by the rows before them. There are no more
    /// than the executor has in flight.
    ahead: BTreeMap<u64, Run>,
    summary: Summary,
    usable: u64,
    pub(crate) signs: Signs,
    words: Option<Refusal>,
    pub(crate) times: Times,
    others: Vec<Times>,
}

impl Tally {
    pub(crate) fn add(&mut self, run: Run, parser: &Parser) {
        if run.rows_before != self.summary.rows {
            self.ahead.insert(run.rows_before, run);
            return;
        }
        let mut next = Some(run);
        while let Some(run) = next {
            if let Some(refusal) = self.append(run, parser) {
                let within = self.usable;
                parser.refusal.get_or_init(|| Refusal { within, ..refusal });
            }
            next = self.ahead.remove(&self.summary.rows);
        }
    }

    fn append(&mut self, run: Run, parser: &Parser) -> Option<Refusal> {
        let summary = &mut self.summary;
        summary.rows += run.summary.rows;
        summary.skipped += run.summary.skipped;
        summary.sums += run.summary.sums;
        summary.first_skipped = summary.first_skipped.take().or(run.summary.first_skipped);
        self.usable += run.usable;

        let doubt = |(place, cause): (&Place, Message)| {
            let error = parser.layout.origin.doubt(Some(place.line), cause);
            Refusal::new(place.row, error)
        };
        self.words = self.words.take().or(run.words);
        let words = self.words.clone().filter(|it| it.row < run.last_usable);
        let contradiction = (run.signs.iter()).find_map(|(signs, place)| {
            let cause = (self.signs | *signs).contradiction(&parser.layout.reading)?;
            Some((place, cause))
        });
        self.signs = self.signs | run.all_signs;
        let clash = (parser.spellings.as_ref()).and_then(|known| known.learn(&run.keys).err());
        let late =
            (parser.clock).and_then(|clock| self.times.extend(&run.timed, clock, parser).err());
        self.others.resize_with(run.others.len(), Times::default);
        let others = (self.others.iter_mut().zip(&run.others)).zip(&parser.layout.other_clocks);
        let doubts = [contradiction, clash, late]
            .into_iter()
            .chain(others.map(|((times, timed), clock)| times.extend(timed, *clock, parser).err()))
            .flatten()
            .map(doubt);
        (doubts.chain(words).chain(run.fault)).min_by_key(|refusal| refusal.row)
    }

    /// Refuses what only a whole trace shows.
    pub(crate) fn check_whole(&self, parser: &Parser) -> Result<(), TraceError> {
        let rows = self.summary.rows;
        let has_none = self.usable == 0 && !parser.layout.reading.literal;
        if let Some(first) = self.summary.first_skipped.clone().filter(|_| has_none) {
            return Err(first.followed_by(format!("; none of the {rows} rows can be read")));
        }
        let own = parser.clock.iter().map(|clock| (&self.times, clock));
        for (times, clock) in own.chain(self.others.iter().zip(&parser.layout.other_clocks)) {
            times.check_unused(*clock, parser)?;
        }
        let is_local = self.signs.has(Signs::NO_OFFSET) && !self.signs.has(Signs::NEAR_EPOCH);
        if is_local && parser.lateness == Lateness::Never {
            self.times.check_summer_time(parser)?;
        }
        self.times.check_span(parser)
    }

    pub(crate) fn summary(&self, parser: &Parser, title_rows: u64, was_sorted: bool) -> Summary {
        let (rows, skipped, sums) = (self.summary.rows, self.summary.skipped, self.summary.sums);
        let file = &parser.layout.origin.file;
        let of_file = |text: Message| Message::from(format!("{file}: ")) + text;
        let notices = [
            (rows == 0).then(|| format!("{file} has no data rows").into()),
            (title_rows > 0)
                .then(|| of_file(format!("rows above the header, ignored: {title_rows}").into())),
            self.summary.first_skipped.as_ref().map(|first| {
                Message::from(format!("skipped {skipped} of {rows} rows; the first is "))
                    + first.placed()
            }),
            (sums > 0)
                .then(|| of_file(format!("{sums} of {rows} rows were left out as sums").into())),
            self.times.notice(rows, was_sorted, parser).map(of_file),
        ];
        Summary {
            out_of_order: self.times.out_of_order,
            late: self.times.late,
            dropped: self.times.late * u64::from(parser.lateness != Lateness::ForConsumer),
            notices: notices.into_iter().flatten().collect(),
            ..self.summary.clone()
        }
    }
}
