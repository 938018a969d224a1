//! The built-in fields. Stored results rely on these lines, so a field that goes out of use stays.

use inorder_stm::measure::Better::{self, Higher, Lower, Neither};
use inorder_stm::measure::Measure;
use inorder_stm::measure::Unit::{
    Bytes, Microseconds, Milliseconds, Nanoseconds, PerSecond, Plain, Seconds, Share,
};

type Str = &'static str;

const fn plain(name: Str, better: Better, help: Str) -> Measure {
    Measure::new(name, Plain, better, help)
}

const fn flag(name: Str, better: Better, help: Str) -> Measure {
    plain(name, better, help).within(0.0..=1.0)
}

const fn share(name: Str, better: Better, help: Str) -> Measure {
    Measure::new(name, Share, better, help).within(0.0..=1.0)
}

const fn rate(name: Str, better: Better, help: Str) -> Measure {
    Measure::new(name, PerSecond, better, help)
}

const fn delay_us(name: Str, help: Str) -> Measure {
    Measure::new(name, Microseconds, Lower, help)
}

const fn delay_ms(name: Str, help: Str) -> Measure {
    Measure::new(name, Milliseconds, Lower, help)
}

pub const GROUPS: [&[Measure]; 6] = [
    OF_A_ROW,
    OF_AN_EXECUTOR,
    OF_LATENCY,
    OF_REPLICATION,
    OF_STAGES,
    OF_SERVERS,
];

#[rustfmt::skip]
pub const OF_A_ROW: &[Measure] = &[
    plain("status", Neither, "how the run ended"),
    plain("reason", Neither, "why it did not go well"),
    plain("warning", Neither, "a reason to doubt it"),
    plain("seed", Neither, "the seed of its repeat"),
    plain("run_order", Neither, "the run's place in its sweep"),
    plain("build", Neither, "the build that made it"),
    flag("extrapolated", Neither, "whether it had more virtual workers than the host has cores"),
];

#[rustfmt::skip]
pub const OF_AN_EXECUTOR: &[Measure] = &[
    plain("events", Neither, "events in the run"),
    Measure::new("seconds", Seconds, Lower, "the timed part's length"),
    rate("throughput", Higher, "events a second").titled("Throughput (events/s)"),
    rate("max_rate", Higher, "the highest sustained rate, for a `rate` of max or a share of it").titled("Sustained rate (events/s)"),
    plain("simulation_error", Neither, "simulated throughput over measured, on as many of its workers as the host has cores").titled("Simulated ÷ measured"),
    flag("simulation_off", Lower, "whether that is off by over 25%, so that no claim is judged on it"),
    rate("offered_rate", Neither, "the rate that such a run was offered").titled("Offered rate (events/s)"),
    plain("speedup", Higher, "throughput over that of the baseline").titled("Speed-up"),
    plain("loop_speedup", Higher, "throughput over that of the workload's hand-written loop").titled("Speed-up over the loop"),
    plain("speedup_bound", Neither, "the most that keeping order allows on these threads").titled("Speed-up bound"),
    plain("busy_cores", Neither, "CPU time over elapsed time"),
    Measure::new("cpu_seconds", Seconds, Lower, "CPU time, in all threads").titled("CPU time (s)"),
    plain("context_switches", Lower, "in all threads"),
    Measure::new("peak_memory_bytes", Bytes, Lower, "the most memory held").titled("Peak memory"),
    plain("processes", Neither, "operating-system processes used"),
    Measure::new("cache_line_round_trip_ns", Nanoseconds, Neither, "between two threads, just before the run"),
    plain("aborts", Lower, "executions thrown away"),
    plain("aborts_stale_read", Lower, "those that had read a key which another event wrote").titled("Stale reads"),
    plain("aborts_write_conflict", Lower, "those that wrote a key which another event wrote too").titled("Write conflicts"),
    plain("aborts_interrupted", Lower, "those that were stopped half-way").titled("Interrupted"),
    plain("aborts_other", Lower, "those for which the executor named no cause").titled("Cause not named"),
    plain("validations_per_execution", Lower, "of an executor that counts both"),
    Measure::new("abort_share", Share, Lower, "aborts for each event").titled("Aborts per event"),
    plain("abort_keys", Neither, "the keys that caused most aborts"),
    share("wasted_work", Lower, "the work that was thrown away"),
    share("speculated_share", Neither, "events that ran before their turn").titled("Events run early"),
    share("useful_share", Higher, "workers' time in executions that were kept").titled("Useful"),
    share("wasted_share", Lower, "workers' time in executions thrown away").titled("Wasted"),
    share("validation_share", Lower, "workers' time in validating and committing").titled("Validation"),
    share("wait_share", Lower, "workers' time in waiting").titled("Waiting"),
    share("other_share", Lower, "the rest of workers' time").titled("Other"),
    plain("audited_events", Neither, "events that the audit covered"),
    share("observed_conflict_rate", Neither, "events that conflict with one of the 1,000 before"),
    plain("order_violations", Lower, "events that took effect before an earlier, conflicting one"),
    share("violation_share", Lower, "their share of the audited events").titled("Order violations"),
    flag("serialisable", Higher, "whether some serial order explains what the audited events saw"),
    plain("reordered_outputs", Lower, "outputs delivered after one of a later event"),
    plain("wrong_outputs", Lower, "outputs that differ from the sequential run's"),
    plain("lost_outputs", Lower, "outputs that never came"),
    plain("duplicate_outputs", Lower, "outputs that came twice"),
    flag("outputs_match", Higher, "whether outputs and their order equal the sequential run's"),
    flag("state_matches", Higher, "whether the final state does"),
    plain("output_digest", Neither, "equal for equal outputs"),
    plain("state_digest", Neither, "equal for equal final states"),
    plain("rows", Neither, "data rows that were read from a trace, skipped and late ones included"),
    plain("skipped_rows", Lower, "unreadable rows that were left out"),
    plain("out_of_order", Neither, "events that arrived after a later one"),
    plain("late", Lower, "events that came too late to be used"),
    delay_us("event_latency_p50_us", "of a paced graph, the median time to an output from the arrival of the last event that contributed to it").titled("Median event-time latency"),
    delay_us("event_latency_p90_us", "its 90th percentile").titled("p90 event-time latency"),
    delay_us("event_latency_p99_us", "its 99th percentile").titled("p99 event-time latency"),
    delay_us("event_latency_p999_us", "its 99.9th percentile").titled("p99.9 event-time latency"),
    delay_us("event_latency_max_us", "its maximum").titled("Highest event-time latency"),
];

#[rustfmt::skip]
pub const OF_LATENCY: &[Measure] = &[
    delay_us("latency_us", "the histogram, from intended arrival to last output"),
    flag("overloaded", Lower, "whether a paced run fell behind, so that its latency only tells its length"),
    delay_us("latency_p50_us", "its median").titled("Median latency"),
    delay_us("latency_p90_us", "its 90th percentile").titled("p90 latency"),
    delay_us("latency_p99_us", "its 99th percentile").titled("p99 latency"),
    delay_us("latency_p999_us", "its 99.9th percentile").titled("p99.9 latency"),
    delay_us("latency_max_us", "its maximum").titled("Highest latency"),
];

#[rustfmt::skip]
pub const OF_REPLICATION: &[Measure] = &[
    plain("failovers", Neither, "times that another node took over"),
    delay_ms("recovery_ms", "from a crash until outputs flow again"),
    delay_us("recovery_us", "the same, in microseconds"),
    delay_ms("worst_latency_ms", "over time, the worst latency of the events that arrived"),
    Measure::new("peak_retained_bytes", Bytes, Lower, "the most input kept for recovery").titled("Peak input kept"),
    plain("revocations", Lower, "speculative outputs that were taken back"),
    plain("revoked_outputs", Lower, "outputs that the sink had heard of, and that were taken back"),
    plain("forwarded_batches", Neither, "batches whose results went on before their order was final"),
    plain("rollbacks", Lower, "times that a state went back"),
    plain("reused", Neither, "executions that survived a rollback"),
    plain("checkpoints", Neither, "checkpoints taken"),
    Measure::new("checkpoint_bytes", Bytes, Neither, "the size of all checkpoints together"),
    plain("replayed_decisions", Neither, "decisions that standbys read from the log"),
    plain("log_syncs", Neither, "times that a log was made durable"),
    plain("torn_writes", Neither, "injected writes that a crash cut short"),
    plain("message_faults", Neither, "injected faults of messages"),
    plain("compared_batches", Neither, "batches whose results replicas compared"),
    plain("divergent_batches", Lower, "those in which they differed"),
    share("divergent_batch_share", Lower, "their share"),
    plain("changed_outputs", Lower, "outputs of one replica that another never gave"),
    plain("moved_outputs", Lower, "those that it gave in another place"),
    plain("divergent_states", Lower, "replicas that ended in another state"),
];

#[rustfmt::skip]
const OF_STAGES: &[Measure] = &[
    plain("outputs", Neither, "outputs of a graph"),
    plain("workers", Neither, "over time, a stage's threads"),
    plain("settled_threads", Neither, "threads, once the controller has settled"),
    plain("busy_threads", Neither, "those of them that are at work, on average"),
    plain("pool_threads", Neither, "threads in all pools"),
    plain("queue_length", Lower, "over time, events that wait"),
    plain("settled_queue_length", Lower, "the same, once the controller has settled"),
    plain("batch_size", Neither, "over time, events taken at once"),
    plain("settled_batch_size", Neither, "the same, once the controller has settled"),
    plain("least_batch_size", Neither, "the smallest that the controller tried"),
    plain("batch_for_90", Neither, "the smallest fixed batch with 90% of the best throughput"),
    plain("batch_for_98", Neither, "the smallest with 98%"),
    plain("workers_1", Neither, "threads in the load's first phase"),
    plain("workers_2", Neither, "in its second"),
    plain("workers_3", Neither, "in its third"),
    plain("outflow_over_inflow", Neither, "the last stage's throughput over the first's: 1 in a steady state"),
    rate("throughput_1", Higher, "throughput in the load's first phase"),
    rate("throughput_2", Higher, "in its second"),
    rate("throughput_3", Higher, "in its third"),
    plain("switches_per_1000_events", Lower, "context switches for 1,000 events"),
    delay_ms("response_p90_ms", "over time, the 90th percentile of response time"),
    plain("p90_over_target", Lower, "that percentile over its target, in the spike"),
    plain("onset_p90_over_target", Lower, "the same, in the first half of a spike of closed-loop users"),
    plain("spike_p90_over_target", Lower, "the same, in the whole spike"),
    delay_ms("cheap_p90_ms", "that percentile, of cheap requests"),
    rate("goodput", Higher, "timely answers a second"),
    share("goodput_share", Higher, "capacity spent on timely answers, in the spike"),
    rate("rejections", Lower, "over time, requests refused a second"),
    share("rejected_share", Lower, "requests refused"),
    share("cheap_rejected_share", Lower, "cheap requests refused"),
    share("urgent_rejected_share", Lower, "urgent requests refused"),
    share("ordinary_rejected_share", Lower, "ordinary requests refused"),
    plain("urgent_over_ordinary", Lower, "the ratio of those two shares"),
];

#[rustfmt::skip]
pub const OF_SERVERS: &[Measure] = &[
    plain("requests", Higher, "requests served"),
    rate("megabits", Higher, "megabits of bodies served a second"),
    delay_us("latency_mean_us", "the mean of `latency_us`"),
    delay_us("answered_mean_us", "the mean latency without the requests that had no answer at the end").titled("Mean latency of answers"),
    plain("fairness", Higher, "Jain's index of the answers that each client got").within(0.0..=1.0),
    plain("rejected", Lower, "requests refused"),
    plain("errors", Lower, "connections that failed"),
    plain("wrong_answers", Lower, "answers with the wrong status or length"),
    plain("unfinished", Lower, "requests with no answer at the end"),
    plain("dropped", Lower, "arrivals that the generator could not start"),
    share("generator_busy_share", Neither, "how busy the load generator was"),
    Measure::new("generator_lag_us", Microseconds, Neither, "how late it started arrivals, at the 90th percentile"),
    share("observed_miss_share", Neither, "requests for files that missed the cache"),
    delay_us("server_cpu_us", "the server's CPU time for each request"),
    share("server_busy_share", Neither, "how busy the server's cores were"),
    rate("costly_capacity", Neither, "costly requests that its cores can compute a second"),
    plain("steps_per_us", Neither, "the machine's speed of synthetic work"),
    rate("static_throughput", Higher, "files served a second"),
    share("static_rejected_share", Lower, "requests for files refused"),
    delay_us("static_latency_us", "the histogram of their latency"),
    delay_us("static_p50_us", "its median"),
    delay_us("static_p90_us", "its 90th percentile"),
    delay_us("static_p99_us", "its 99th percentile"),
    rate("costly_throughput", Higher, "costly requests served a second"),
    share("costly_rejected_share", Lower, "costly requests refused"),
    delay_us("costly_latency_us", "the histogram of their latency"),
    delay_us("costly_p50_us", "its median"),
    delay_us("costly_p90_us", "its 90th percentile"),
    delay_us("costly_p99_us", "its 99th percentile"),
];

/// Settings that need a unit or a title on an axis.
#[rustfmt::skip]
pub const SETTINGS: &[Measure] = &[
    plain("threads", Neither, "in an engine; over time, in a stage's pool"),
    rate("rate", Neither, "").titled("Offered rate (events/s)"),
    plain("work", Neither, "").titled("Work per event"),
    share("conflict_rate", Neither, ""),
    share("disorder", Neither, "").titled("Share of events delayed"),
];
