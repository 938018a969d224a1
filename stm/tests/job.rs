//! The end of a job, and fetching ahead in its plain loop.

use std::sync::atomic::{AtomicUsize, Ordering};

use inorder_stm::stream::{self, Emitted, Pull, Source, Stamp};
use inorder_stm::{Array, Context, Error, Hints, Job, Operator, Reject, Schema};

struct ShowsFinalClock;

impl Operator for ShowsFinalClock {
    type Event = u64;
    type Output = u64;

    fn process(&self, _: &u64, _: &mut impl Context<u64>) -> Result<(), Reject> {
        Ok(())
    }

    fn finish(&self, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        cx.emit(cx.clock_ns());
        Ok(())
    }
}

/// Events that are their own clocks.
fn clocks(mut clocks: Vec<u64>, at_a_time: usize) -> impl Source<u64> {
    stream::from_fn(move |batch: &mut (Vec<_>, Vec<_>), request| {
        let count = at_a_time.min(request.max).min(clocks.len());
        *batch = clocks
            .drain(..count)
            .map(|clock| (clock, Stamp::new(clock, clock)))
            .collect();
        Ok(if count == 0 { Pull::End } else { Pull::Ready })
    })
}

#[test]
fn the_final_clock_is_the_latest_however_the_stream_is_cut() {
    for at_a_time in 1..=4 {
        let mut outputs = Vec::new();
        let source = clocks(vec![1, 9, 3, 4, 2], at_a_time);
        (Job::new(&ShowsFinalClock, source, &mut outputs).run(&mut Schema::new().state())).unwrap();
        assert_eq!(outputs, [Emitted::new(u64::MAX, 9)], "{at_a_time}");
    }
}

#[test]
fn a_job_ends_only_once() {
    let (mut state, mut outputs) = (Schema::new().state(), Vec::new());
    let job = Job::new(&ShowsFinalClock, clocks(vec![1], 1), &mut outputs);
    job.run(&mut state).unwrap();
    assert!(matches!(job.run(&mut state), Err(Error::Unsupported(_))));
    drop(job);
    assert_eq!(outputs.len(), 1);
}

/// Appends to two rows. Its hints are counted, and some are false, and some panic.
struct Rows(Array<Vec<usize>>, AtomicUsize);

impl Operator for Rows {
    type Event = [usize; 2];
    type Output = usize;

    fn process(
        &self,
        &[from, to]: &[usize; 2],
        cx: &mut impl Context<usize>,
    ) -> Result<(), Reject> {
        let length = self.0.read(cx, from, Vec::len);
        self.0.update(cx, to, |row| row.push(length));
        cx.emit(length);
        Ok(())
    }

    fn hints(&self, keys: &[usize; 2], hints: &mut Hints) -> bool {
        let calls = self.1.fetch_add(1, Ordering::Relaxed);
        assert!(calls != 50, "a hint that fails");
        self.0.hint_write(hints, keys[calls % 2]);
        true
    }
}

#[test]
fn only_a_large_table_is_fetched_by_hints_and_they_change_nothing() {
    for (rows, is_fetched) in [(100, false), (50_000, true)] {
        let mut schema = Schema::new();
        let operator = Rows(schema.array("rows", rows, Vec::new()), 0.into());
        let events = Vec::from_iter((0..20_000).map(|n| [n * 7 % 97, n * n % rows]));
        let mut outputs = Vec::new();
        (Job::new(&operator, stream::slice(&events), &mut outputs).run(&mut schema.state()))
            .unwrap();
        let mut lengths = vec![0; rows];
        let expected = events
            .iter()
            .map(|&[from, to]| (lengths[from], lengths[to] += 1).0);
        assert!(outputs.iter().map(|output| output.value).eq(expected));
        assert_eq!(operator.1.into_inner() > 50, is_fetched);
    }
}
