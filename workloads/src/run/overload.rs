/// Whether a paced run's backlog grew from the second quarter of its events to the last. Each delivery
/// is the number of events done so far, and its time on the clock of `arrivals`.
///
/// It takes the least lag in each quarter, which neither a stall that was made up for nor a constant
/// delay moves. Above capacity that lag grows by the same share of the time, however long the run.
///
/// ```
/// let arrivals = Vec::from_iter((0..100).map(|event| event * 10));
/// let every = |gap| Vec::from_iter((1..=100).map(|done| (done, 500 + done * gap)));
/// assert!(!inorder_workloads::fell_behind(&arrivals, &every(10)));
/// assert!(inorder_workloads::fell_behind(&arrivals, &every(12)));
/// ```
pub fn fell_behind(arrivals: &[u64], deliveries: &[(u64, u64)]) -> bool {
    const GROWTH: f64 = 0.01;
    // In a run of few events, one of them can be late by chance.
    const FEWEST_EVENTS: f64 = 4.0;
    let Some(last) = arrivals.len().checked_sub(1) else {
        return false;
    };
    let lag = |&(done, at): &(u64, u64)| {
        at.saturating_sub(arrivals[(done as usize).saturating_sub(1).min(last)])
    };
    let up_to = |events: usize| deliveries.partition_point(|&(done, _)| done <= events as u64);
    let [early, late] = [1, 3].map(|quarter| {
        let (from, to) = (
            up_to(quarter * last / 4),
            up_to((quarter + 1) * last / 4 + 1),
        );
        // Where one large batch covers a quarter, the delivery before stands in.
        let within = &deliveries[from.min(to.saturating_sub(1))..to];
        within.iter().map(lag).min().unwrap_or(0) as f64
    });
    let span = arrivals[3 * last / 4].saturating_sub(arrivals[last / 4]) as f64;
    let gap = 2.0 * span / arrivals.len() as f64;
    let grows = late - early > (GROWTH * span).max(FEWEST_EVENTS * gap) + lag_by_chance(arrivals);
    // Where one batch holds most of the run, the lag falls from each of its events to the next. That
    // batch was too slow if it took longer than the whole run took to arrive.
    let is_one_batch = early - late > span / 4.0;
    span > 0.0
        && (grows || (is_one_batch && late > arrivals[last].saturating_sub(arrivals[0]) as f64))
}

/// The least lag, in the last quarter, of a server that is exactly as fast as the mean arrivals. A
/// faster one lags less, so a busy spell of random arrivals is not taken for overload.
fn lag_by_chance(arrivals: &[u64]) -> f64 {
    let last = arrivals.len() - 1;
    let gap = arrivals[last].saturating_sub(arrivals[0]) as f64 / last as f64;
    let mut free_at = 0.0_f64;
    let lags = arrivals.iter().map(|&arrival| {
        let start = free_at.max(arrival as f64);
        free_at = start + gap;
        start - arrival as f64
    });
    let lags = Vec::from_iter(lags);
    lags[3 * last / 4..]
        .iter()
        .copied()
        .fold(f64::INFINITY, f64::min)
}

#[test]
fn a_late_burst_is_no_overload() {
    // A quarter of the events come at once, shortly before the end.
    let arrivals =
        Vec::from_iter((0..400).map(|event| if event < 290 { event * 14 } else { 4060 }));
    for (service, is_behind) in [(9, false), (30, true)] {
        let mut free_at = 0;
        let deliveries = (1..).zip(&arrivals).map(|(done, &arrival)| {
            free_at = arrival.max(free_at) + service;
            (done, free_at)
        });
        assert_eq!(
            fell_behind(&arrivals, &Vec::from_iter(deliveries)),
            is_behind
        );
    }
}

#[test]
fn a_run_of_one_or_two_batches_is_judged_by_how_long_they_took() {
    let arrivals = Vec::from_iter((0..500).map(|event| event * 100));
    for first_batch in [1, 60, 250, 370, 400, 480, 500] {
        for (service, is_behind) in [(30, false), (560, true)] {
            let first_end = arrivals[first_batch - 1] + service * first_batch as u64;
            let last_end = first_end.max(arrivals[499]) + service * (500 - first_batch) as u64;
            let at = |done| {
                if done <= first_batch as u64 {
                    first_end
                } else {
                    last_end
                }
            };
            let deliveries = Vec::from_iter((1..=500).map(|done| (done, at(done))));
            assert_eq!(
                fell_behind(&arrivals, &deliveries),
                is_behind,
                "{first_batch}"
            );
        }
    }
}
