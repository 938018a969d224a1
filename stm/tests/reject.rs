//! A rejected event takes back its own writes, and no others.

use inorder_stm::{Context, Job, Map, Operator, Reject, Schema, stream};

/// Two tables. An event appends its number to one entry of each table that it names.
struct Journals([Map<(), Vec<u64>>; 2]);

struct Entry {
    tables: &'static [usize],
    rejected: bool,
}

impl Operator for Journals {
    type Event = Entry;
    type Output = ();

    fn process(&self, entry: &Entry, cx: &mut impl Context<()>) -> Result<(), Reject> {
        for journal in entry.tables.iter().map(|&table| &self.0[table]) {
            let mut events = journal.get(cx, &()).map_or(Vec::new(), |old| old.to_vec());
            events.push(cx.event());
            journal.put(cx, &(), events);
        }
        if entry.rejected { Err(Reject) } else { Ok(()) }
    }
}

#[test]
fn earlier_writes_outlast_a_rejection_in_the_same_table_or_another() {
    let entries = [
        (&[0][..], false),
        (&[1], true),
        (&[1, 0], false),
        (&[0, 1, 0], true),
        (&[1], true),
        (&[1], false),
    ]
    .map(|(tables, rejected)| Entry { tables, rejected });
    let mut schema = Schema::new();
    let journals = Journals([schema.map("first"), schema.map("second")]);
    let mut state = schema.state();
    Job::new(&journals, stream::slice(&entries), &mut Vec::new())
        .run(&mut state)
        .unwrap();
    let kept = (journals.0).map(|journal| journal.peek(&state, &()).unwrap().to_vec());
    assert_eq!(kept, [[0, 2], [2, 5]]);
}
