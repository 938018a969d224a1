#import "results.typ": *

#let title = [inorder: speculation, replication and stages, put to the test]
#set document(title: title, date: none)
// The columns are as wide as the harness draws its figures.
#set page(paper: "us-letter", margin: (x: 0.75in, y: 0.9in), columns: 2, numbering: "1")
#set columns(gutter: 0.34in)
#set text(size: 10pt)
#set par(justify: true, first-line-indent: 1em, spacing: 0.65em)
#set heading(numbering: "1.1")
#show heading: set text(size: 11pt)
#show figure.caption: it => align(left, text(size: 8.5pt, it))

#let mark(figure, ..settings) = {
  let mark = only(marks(figure, ..settings))
  (y: float(mark.y), low: float(mark.low), high: float(mark.high))
}
#let headline(executor, keys) = mark("targets/headline", series: executor, x: keys)
#let ranged(mark) = [#times(mark.y) (#fixed(mark.low, 2) to #fixed(mark.high, 2))]
#let processes(speculate, log) = median("cluster", "latency_p50_us", part: "latency", operators: 5, speculate: speculate, log_latency: log)

#place(top + center, float: true, scope: "parent", clearance: 1.5em)[
  #text(size: 16pt, weight: "bold", title)
  #v(0.4em)
  The inorder developers
]

#heading(numbering: none)[Abstract]
inorder runs one stateful stream operator under interchangeable executors, and checks each against its promise. We use it to
test #findings.len() published claims about speculation, replication and staged servers: #count(findings, "holds") hold on our
set-ups, #count(findings, "fails") fail and #count(findings, "inconclusive") are inconclusive. Of those verdicts, #findings.filter(finding => finding.mode == "simulated").len()
rest on simulation alone. One failure is by exceeding the published figures. Our speculative engine keeps the
sequential result. On two cores, with 1~µs of synthetic work in each transfer, its median throughput is
#times(headline("speculative", "10k").y) that of a hand-written loop among 10,000 accounts, #times(headline("speculative", 100).y)
among 100 and #times(headline("speculative", 2).y) among two. With no work, the loop wins. Through five processes whose logs each
have 5~ms of injected delay, speculation cuts median latency from #ms(processes(false, 5000000)) to #ms(processes(true, 5000000)).
Results for more than two cores are simulated, and probably optimistic.

= Problem

A stateful operator is hard to run in parallel. One lock around its state gives no speed. A lock for each key gives some,
but lets a later event overtake an earlier one, so results vary from run to run and replicas drift apart. Brito's
thesis~@thesis runs events as transactions that commit in input order, and uses the same speculation to hide the cost of
replication. SEDA~@seda treats another problem of the same systems, overload, with stages, queues and controllers.

These results come from different programs, machines and decades. We put the ideas in one harness, so that they can be
compared on the same operators and tested on a current kernel.

= Related work

*Speculation in streams.* Brito and others process out-of-order events under a transactional memory~@debs, use speculation to cut
the latency of logging~@icdcs, and replicate multi-threaded operators actively~@srds. A survey~@survey places this among later
transactional stream processors.

*Ordered transactions.* Block-STM~@block-stm keeps a block's order with a multi-version store, and redoes stale transactions in
parallel. Bohm~@bohm keeps order without aborts, by planning versions from write sets that it is told beforehand. Aria~@aria
needs no such hints and is deterministic, but its order is not the input's. We implement all three, and _ordered-locks_, which
queues events for their hinted keys in input order. DORADD~@doradd has one dispatcher turn known keys into a graph of
dependencies, with no batches or barriers; we have an executor in its style. TStream~@tstream also takes each event's keys as given. It
postpones a batch's accesses, and sorts them into chains that run side by side without locks. That needs an operator in three steps,
before, at and after its state, which ours are not. So we take its four applications and not its scheme. Our engine shares their aims, and adds a choice of strategy at run time.

*Overload.* SEDA~@seda sizes thread pools and batches by feedback, and its sequel~@usits admits requests so as to meet a
percentile of response time. Elastic operators~@elastic search for their own number of threads.

= Design

An operator is a deterministic function of one event and a set of typed tables. It takes time, random numbers and synthetic
work from its context, and knows no executor.

== The engine

Workers take chunks of consecutive events, and run them against the committed state and a private write buffer. Chunks commit
in input order. The committer checks each event's reads, and either applies its writes or runs that event again. Only the
holder of the turn writes the state, and only what it has validated, so scheduling cannot change a result. A panic over a state
that no sequential run reaches is contained, and so is an endless loop that touches state.

The engine measures itself and picks a plan: the plain loop, if events are cheap or nearly all conflict; parallel parsing
alone; chunks; or, for costly events that often conflict, _forwarding_. There an event reads the writes of earlier ones that have
finished but not committed, and a predictor makes it wait for a likely writer. Additions to a counter are deferred to commit,
where they don't conflict. The executor _speculative-basic_ is the same engine held to one transaction an event, and is our reading of
the thesis's scheme. We give it a _horizon_, which bounds how far workers run past the next commit.

== Replication

A passively replicated operator logs the order of its inputs and its clock stamps. With speculation, its outputs leave before
the log is synced, and the next operator works on them in transactions that stay open until they turn final or are revoked.
Active replicas start on optimistic delivery, commit in the agreed order, and redo only what a wrong guess touched. A voter
compares their outputs. The passive protocol is one state machine, which runs on threads, in a simulator that injects
faults, and in processes that talk through NATS.

== Stages

A stage is a bounded queue, a handler and a thread pool, and a controller can set its threads, batch size and admission.
Operator graphs and one of four HTTP server models run on stages.

= Method

Measurements come from #machine.cores cores of a shared #machine.cpu host under Linux~#machine.kernel.split("-").first().
All workloads are generated, and their work is synthetic: real computation on the values that an event read. A speed-up compares
two runs of the same events in one process, moments apart. It is over our own sequential executor, unless we name the
hand-written loop, which doesn't pay for our state layer. An operator's latency runs from an event's intended arrival. Order
violations are counted by a checker outside the executors, in a second run that notes the write that each access saw.

For more workers, a simulator runs the real executors as coroutines in virtual time, and charges for accesses, locks, cache
misses and lines that move between cores. Its prices are fixed, from another host whose cores share a cache; B1 also runs with the dearer prices of cores that don't. @threats gives its error.

Each claim has _checks_, which test its sentence, and _guards_, which show that its mechanism ran: that events did abort, say,
or that a checkpoint was taken. A direction is tested against 1, and a published range or number (B1, S4, S6) from both sides. The collapse
in S1 and the gap in S7 must be at least as large as published, while S3 is judged by its directions alone. A check holds or fails
if its whole 95% interval lies on one side, at every point but for the peak in S1. Checks of exactness must hold in every run. A claim _holds_ if all its checks and guards
do, and _fails_ if one check fails under guards that hold, so one bad point is enough. Otherwise it is _inconclusive_.

Every result below is read from the stored runs when this paper is built. It is a mean over the runs, unless we say that it is
a median of runs, and a figure and its text use the same statistic. Ratios are taken run by run, and square brackets
hold 95% intervals.

#figure(
  placement: top,
  scope: "parent",
  caption: [From claim to verdict. A verdict is that of the claim's worst test; the last column counts the tests that hold.],
  verdicts((
    T1: [A coarse lock gives little parallelism; fine locks give some, but lose order~@thesis],
    T2: [Speculation gives exactly the sequential result~@thesis],
    T3: [Throughput rises although executions are thrown away~@debs],
    T4: [Increments of one counter serialise, unless they get special treatment~@thesis],
    T5: [Working on out-of-order events before their turn lowers latency~@debs],
    T6: [Simple conflict predictors add parallelism and save resources~@debs],
    T7: [Recovery is precise~@icdcs],
    T8: [Speculation cuts the latency that logs and checkpoints add~@icdcs],
    T9: [Multi-threaded stateful operators can be actively replicated~@srds],
    T10: [Optimistic delivery and forwarding cut active replication's latency~@srds],
    B1: [Block-STM on 32 threads gains 17 to 21×, or up to 8× under contention, and at worst costs 30%~@block-stm],
    S1: [With a thread for each task, throughput peaks and then collapses~@seda],
    S2: [An event loop holds its throughput, and its latency grows linearly~@seda],
    S3: [A staged server has the best throughput and tail; a pool is unfair, with the best mean~@seda],
    S4: [The pool controller finds the 3 threads of Little's law~@seda],
    S5: [The batch controller settles near the smallest batch that keeps throughput~@seda],
    S6: [Admission control holds the 90th percentile near its target, rejecting 70 to 80%~@usits],
    S7: [Shedding costly requests keeps cheap ones fast; a priority class is rejected less~@usits],
    S8: [A pool for every stage costs context switches, and one shared pool does better (second-hand)],
    E1: [An elastic operator finds a good thread count, and follows the load~@elastic],
  )),
) <verdicts>

= Published claims

@verdicts has the verdicts, and this section the evidence.

== Speculation

#plot("conflict/keys")[Transfers of 10~µs on two threads. Locks lose the order of events as accounts get fewer. Speculation pays with aborts instead.] <keys>

#let transfers(executor, field, keys) = mean("conflict", field, executor: executor, part: "keys", keys: keys)
#claim("T1", "holds") Among 100 accounts a global lock gives a speed-up of #times(transfers("global-lock", "speedup", 100)), and
per-key locks #times(transfers("fine-locks", "speedup", 100)) (@keys). Those apply
#percent(transfers("fine-locks", "violation_share", 100), places: 1) of events out of order, and
#percent(transfers("fine-locks", "violation_share", 10)) among ten accounts.

#let speculating = runs("conflict").filter(run => run.executor.starts-with("speculative"))
#claim("T2", "holds") Of #speculating.len() speculative runs, which threw away #whole(speculating.map(run => run.aborts).sum())
executions, #speculating.filter(run => run.outputs_match and run.state_matches).len() gave the sequential outputs and state.

#let horizon(length) = times(mean("scaling", "speedup", part: "horizon", keys: 100, horizon: length))
#claim("T3", "holds") Among ten accounts the basic scheme aborts #percent(transfers("speculative-basic", "abort_share", 10)) of events
and still gains #times(transfers("speculative-basic", "speedup", 10)). We don't ask it of two accounts, where all events conflict and
it gives #times(transfers("speculative-basic", "speedup", 2)). On 32 simulated workers and 100 accounts the gain depends on the
horizon: #horizon(8) at 8, and next to nothing, #horizon(128), at 128, because re-runs are serial.

#let counter(part, threads, commutative) = mean("counter", "speedup", part: part, threads: threads, executor: "speculative-basic", commutative: commutative)
#claim("T4", "holds") A counter that every event increments holds the speed-up to #times(counter("measured", 2, false)), and to
#times(counter("simulated", 32, false)) on 32 simulated workers. Deferring the additions to commit gives
#times(counter("measured", 2, true)) and #times(counter("simulated", 32, true), places: 1).

#let delayed(executor, share) = ms(median("disorder", "latency_p50_us", part: "share", executor: executor, disorder: share))
#let conflicting = mark("disorder/conflicts", x: 1)
#let late-tail(executor) = medians("disorder", "latency_p99_us", part: "share", executor: executor, disorder: (0.03, 0.1, 0.3))
#claim("T5", "inconclusive") There is a gain, but at a tenth of capacity and near saturation we can't tell it from noise. On one thread at half load, with no conflicts and 3% of events delayed by an injected 1~ms, starting on the others lowers median latency from
#delayed("sequential", 0.03) to #delayed("speculative", 0.03), and with 10% from #delayed("sequential", 0.1) to
#delayed("speculative", 0.1) (medians of runs). The gain shrinks as more are late: the worst ratio, with up to 30%, is
#decided("disorder", "T5", format: ratio => fixed(ratio, 3)). With 10% late it is #decided("disorder", "T5-conflicts") where half of the events
conflict, and #decided("disorder", "T5-conflicts", check: 1) at nine tenths of capacity. We don't judge 1% late or fewer, where the median
event hardly waits, nor two points where no executor could gain. With 60% late that event is itself late, and both take #delayed("speculative", 0.6). Where every event conflicts, all early work is lost, and the median ratio is
#fixed(conflicting.y, 3). Unlike T8 and T10, T5 is not judged by its tail: the event at the 99th percentile is itself late, so no executor could gain. From 3 to 30% late, that
percentile is #span(late-tail("speculative").zip(late-tail("sequential")).map(((early, waiting)) => early / waiting), ratio => fixed(ratio, 3)) times the sequential one, as ratios of medians.

#plot("predictors/horizon")[Basic speculation on eight simulated workers with skewed keys. A predictor holds back the events that it expects to abort.] <predictors>

#let throttled(field, throttle, ..point) = mean("predictors", field, throttle: throttle, ..point)
#claim("T6", "fails") Predictors waste less work at every point, but don't always add throughput. On eight simulated workers with
skewed keys and a horizon of 256, learning the hot keys raises the speed-up from #times(throttled("speedup", "none", part: "horizon", horizon: 256))
to #times(throttled("speedup", "learned", part: "horizon", horizon: 256)) (@predictors), and with the adaptive horizon from
#times(throttled("speedup", "none", part: "skew", skew: 0.99)) to #times(throttled("speedup", "learned", part: "skew", skew: 0.99)). At our
lowest skew, though, there is little to save, and the worse of our two predictors has
#decided("predictors", "T6-parallelism", format: ratio => fixed(ratio, 3)) of the throughput of none. On two real cores only the predictor with hints
gains, at the highest skew, and the worst ratio is #decided("predictors", "T6-measured"). The loss is in our bookkeeping more than in waiting: every access consults a shared
table, and at the lowest skew the learning predictor holds back only #whole(throttled("held_back", "learned", part: "measured", skew: 0.6)) of
#whole(throttled("events", "learned", part: "measured", skew: 0.6)) events. A cheaper predictor might pass.

#let block-stm(keys) = means("scaling", "speedup", part: "block-stm", keys: keys)
#claim("B1", "fails") It fails by excess. With the published block sizes and 100 to 200~µs a transaction, our Block-STM on 32 simulated
workers gains #span(block-stm(10000), whole) times with 10,000 accounts, above the published 17 to 21, and #span(block-stm(100), whole)
times with 100, above 8. With two accounts its overhead is #span(block-stm(2).map(gain => 1 / gain - 1), percent), within the
published 30%. The simulator has no memory bandwidth and our transactions no virtual machine, so this says that we don't reproduce
the figures, and not that they are wrong.

== Replication

#let crashed = runs("failover").filter(run => run.part == "union")
#claim("T7", "holds") Two sources race into operators whose outputs depend on the interleaving and on their own clocks, so only
the log can repeat them. In #crashed.len() runs, #crashed.map(run => run.failovers).sum() injected crashes revoked
#whole(crashed.map(run => run.revoked_outputs).sum()) speculative outputs. In #crashed.filter(run => run.outputs_match).len() of those runs the final
outputs equal those of a run with no failure that makes the same decisions. A graph with a merge, windows and a join also
recovers to the sequential outputs and state.

#plot("passive-latency/latency")[Latency to a final output, through a chain of operators in one process. Each syncs a real log, with 5~ms injected, and takes checkpoints.] <passive>

#let chain(field, speculate) = ms(mean("passive-latency", field, part: "chain", speculate: speculate, operators: 5))
#let large(speculate) = ms(mean("passive-latency", "latency_p99_us", part: "checkpoints", speculate: speculate, keys: 100000, checkpoint_interval: 50000000))
#claim("T8", "holds") Without speculation each operator waits for its log, and with it the logs overlap (@passive). Through five
operators the median falls from #chain("latency_p50_us", false) to #chain("latency_p50_us", true), and the 99th percentile from
#chain("latency_p99_us", false) to #chain("latency_p99_us", true). That percentile's worst ratio, over chains of two or more, is
#decided("passive-latency", "T8", check: 1). A checkpoint still pauses its operator: with three operators that each save 100,000 cells
every 50~ms, the percentile is #large(true), against #large(false).

#let diverged(engine, field, keys) = percent(median("divergence", field, engine: engine, keys: keys))
#claim("T9", "holds") Given the agreed order, with no optimistic delivery, two replicas of two threads on the engine never differ in a value, in order or in state. On per-key locks, in
the median run, #diverged("fine-locks", "changed_share", 10) of outputs have another value among ten accounts. Among 100,000 accounts
#diverged("fine-locks", "changed_share", 100000) do, and #diverged("fine-locks", "moved_share", 100000) only come in another place.

#let agreed(speculate) = ms(mean("active-latency", "latency_p50_us", part: "agreement", speculate: speculate, agreement_latency: 1000000))
#let crowded(speculate) = mean("active-latency", "latency_p99_us", part: "crowded", speculate: speculate)
#claim("T10", "fails") At a light load it fails only in the tail. Here the two replicas have one thread each. With 1~ms each of modelled agreement and work, and no wrong guess, median latency falls from #agreed(false) to
#agreed(true). With 100~µs of work behind 4~ms of agreement there is little to hide. The worst ratio of median latency, over injected
misordering, is #decided("active-latency", "T10") where conflicts are rare. On four keys it is #decided("active-latency", "T10-conflicts")
up to a chance of misordering of 0.3, and #decided("active-latency", "T10-wrong-guesses") at 0.9. Forwarding speculative results gives at worst
#decided("active-latency", "T10-forwarding") of the latency of forwarding final ones. But a wrong guess that conflicts is redone, and on four keys
the 99th percentile rises to as much as #decided("active-latency", "T10-tail") times that of replicas that wait. At four times the load, with most guesses wrong, redone
work competes for the cores. The median then rises too, to #decided("active-latency", "active-crowded") times theirs, and that percentile to #fixed(crowded(true) / crowded(false), 1) times, as a ratio of means.

== Stages and servers

#let tasks(model) = whole(calc.round(calc.max(..means("concurrency", "throughput", model: model)), digits: -3))
#claim("S1", "fails") Threads that a dispatcher wakes for every task do peak, but they fall far less. At 1,024, the most that we ran, they keep
#decided("concurrency", "S1-collapse", format: percent) of their throughput at eight, where Linux~2.2 kept 11%. The case for
events stands all the same: on the same task the event loop does #tasks("event-loop") a second, and the threads at their best #tasks("threads").

#claim("S2", "holds") From 64 to 4,096 tasks, one event loop keeps at worst #decided("concurrency", "S2-throughput", format: percent)
of its throughput at eight. Its latency for each task under way is at most #decided("concurrency", "S2-latency", check: 1) times that at eight.

#plot("web/paper")[1,024 clients over loopback, on saturated servers. The mean is over answered requests.] <web>

#let served(model, field) = mean("web", field, part: "paper", model: model)
#claim("S3", "inconclusive") Each server has one core, an accept queue of 128 and 500~µs of synthetic work a request, and the pool has 150 threads.
That work caps all three at 2,000 requests a second, which leaves little room for the published lead. The staged server has #decided("web", "S3-throughput") of the pool's throughput and
#decided("web", "S3-throughput", check: 1) of the event loop's, where the paper has 1.16 (@web). That
leaves the direction open, though it excludes a lead of the published size. The other three tests hold: the staged server's worst latency is the lowest and the pool is least fair. For the
staged server, the loop and the pool, the worst latency is #seconds(served("staged", "latency_max_us")),
#seconds(served("event-loop", "latency_max_us")) and #seconds(served("pool", "latency_max_us")), the last capped by the run's length. Jain's
index is #fixed(served("staged", "fairness"), 2), #fixed(served("event-loop", "fairness"), 2) and #fixed(served("pool", "fairness"), 2). The pool
has the best mean, #ms(served("pool", "answered_mean_us")) against the staged server's #ms(served("staged", "answered_mean_us")), but only
over the requests that it answers. With those still waiting, it has #ms(served("pool", "latency_mean_us")) against
#ms(served("staged", "latency_mean_us")).

#let pool(field, ..point) = mean("pool-controller", field, ..point)
#claim("S4", "fails") One thread falls behind, and the controller clears the queue. But at the published timing, in the last third of 27~s of evenly spaced events, it has
#decided("pool-controller", "S4-threads", format: threads => fixed(threads, 1)) threads, of which #fixed(pool("busy_threads", part: "real-time"), 1)
are busy. It adds threads for as long as a backlog lasts, and three fully busy threads could never clear one. In a simulated run of
two minutes it settles at #fixed(pool("settled_threads", part: "paper", arrivals: "even"), 1), or
#fixed(pool("settled_threads", part: "paper", arrivals: "random"), 1) with random arrivals.

#let batching = runs("batch-controller").filter(run => run.part == "real-time")
#let batch(field) = whole(mean("batch-controller", field, part: "real-time"))
#claim("S5", "inconclusive") On a stage that writes to a file, fixed batches of #batch("batch_for_90") give 90% of the best throughput and
#batch("batch_for_98") give 98%. With the constants of SEDA's code, the controller settles at #span(batching.map(run => run.settled_batch_size), whole). That is
between a run's own two marks in #batching.filter(run => run.batch_for_90 <= run.settled_batch_size and run.settled_batch_size <= run.batch_for_98).len()
of #batching.len() runs, which are too few to decide.

#plot("overload/spike")[A simulated spike from 3 closed-loop users to 1,000. _Backlog_ is our own bound on the queue, from Little's law.] <spike>

#let spike(policy, field) = mean("overload", field, part: "paper", policy: policy)
#let tenths = percent.with(places: 1)
#let paused(pause) = percent(mean("overload", "rejected_share", part: "pause", refused_pause: pause))
#claim("S6", "inconclusive") The target is met, but the share rejected lies on the edge of the published range. We judge the second half of a spike. There, in simulation, SEDA's controller holds the 90th percentile at
#times(spike("token-bucket", "p90_over_target")) its target, against #times(spike("none", "p90_over_target"), places: 1) with no control, and rejects
#decided("overload", "S6-rejected", format: tenths) (@spike). A real server at ten times the pace is at #decided("web-overload", "S6-web-target") times
its target, and rejects #decided("web-overload", "S6-web-rejected", format: tenths). Three cautions apply. In the simulated spike's first half the
percentile is #times(spike("token-bucket", "onset_p90_over_target"), places: 1) its target, where our bound on the backlog gives
#times(spike("backlog", "onset_p90_over_target"), places: 1). Under open-loop load, where refused users don't back off, the
simulated percentile is #times(mean("overload", "p90_over_target", part: "open-loop", policy: "token-bucket"), places: 1) its target over the whole spike. And the share
rejected is no independent test, since it follows from our users' pause of 5~s after a refusal: it is
#paused(1000000000) with 1~s, and #paused(20000000000) with 20~s.

#let cheap(policy) = ms(1000 * mean("overload", "cheap_p90_ms", part: "costs", policy: policy))
#let refused(class) = percent(mean("overload", class + "_rejected_share", part: "classes", policy: "token-bucket"))
#claim("S7", "holds") In one simulated queue, again late in a spike, rejecting
#percent(mean("overload", "costly_rejected_share", part: "costs", policy: "token-bucket")) of costly requests cuts the cheap ones' 90th percentile from #cheap("none") to
#cheap("token-bucket"). Of two classes of 128 users, #refused("urgent") of the urgent one's requests are rejected and #refused("ordinary") of the
other's. That is the published direction, with a wider gap than its 49% and 88%.

#let switches(model) = whole(mean("stage-fusion", "switches_per_1000_events", model: model, stages: 16))
#let shared(stages) = {
  let gain = mark("stage-fusion/gain", x: stages)
  [#fixed(gain.y, 2) \[#fixed(gain.low, 2),~#fixed(gain.high, 2)\]]
}
#claim("S8", "fails") With 16 stages, a pool for each makes #switches("pool-per-stage") context switches for 1,000 events, and a shared pool
#switches("shared-pool"). Yet the shared pool's throughput is #shared(16) of the other's, and with four stages #shared(4).

#let phases(field) = (1, 2, 3).map(phase => field(str(phase)))
#let elastic(field) = mean("elastic", field, part: "blocking", controller: "elastic")
#let shares = phases(phase => elastic("throughput_" + phase) / calc.max(..means("elastic", "throughput_" + phase, part: "blocking", controller: "none")))
#claim("E1", "holds") Our controller follows the cited one's successor in IBM Streams, with a periodic probe of our own. Through three simulated
phases of load it settles on #phases(phase => whole(elastic("workers_" + phase))).join(", ", last: " and ")
threads, and has at least #percent(calc.min(..shares), places: 1) of the best fixed size's throughput in each. That simulation has no noise.

= The engine and its rivals

== Against the hand-written loop

#plot("targets/headline")[Transfers of 1~µs on two threads, over the hand-written loop. _Fine-locks_ and _aria_ give up input order. _Fine-locks_, _ordered-locks_ and _bohm_ need hints.] <headline>

#let over-loop(workload, ..point) = times(median("targets", "loop_speedup", workload: workload, executor: "speculative", ..point))
Here numbers are medians of seven runs, with their range (@headline). The engine reaches #ranged(headline("speculative", "10k")) of the loop's
throughput among 10,000 accounts, #ranged(headline("speculative", 100)) among 100 and #ranged(headline("speculative", 2)) among two, where it
stops speculating. _Ordered-locks_ reaches #ranged(headline("ordered-locks", "10k")), #ranged(headline("ordered-locks", 100)) and
#ranged(headline("ordered-locks", 2)). With 10~µs of work among ten accounts its hints put it ahead: the speed-ups of the engine and of _ordered-locks_ are
#times(median("targets", "speedup", part: "10 accounts", executor: "speculative")) and
#times(median("targets", "speedup", part: "10 accounts", executor: "ordered-locks")) here, and the means in @keys are
#times(transfers("speculative", "speedup", 10)) and #times(transfers("ordered-locks", "speedup", 10)).

Cheap events lose. With no synthetic work, transfers among 10,000 accounts run at #over-loop("transfers", part: "grid", work: 0, keys: 10000) of
their loop, sessions with string keys at #over-loop("sessions", work: 0), price levels at #over-loop("price-levels") and a word count at
#over-loop("word-count"). A rolling median, which has work of its own, breaks even at #over-loop("rolling-median").

== Protocols

#plot("protocols/measured")[Speed-up on two cores, with 10~µs of work an event and a skew of 0.6. The third workload is derived from TPC-C.] <protocols>

#let protocol(workload, executor, ..point) = times(mean("protocols", "speedup", workload: workload, executor: executor, ..point))
#let skewed(executor, workload: "ycsb") = protocol(workload, executor, part: "skew", skew: 0.9)
On two cores (@protocols) the engine is level with the best or ahead. It gains #protocol("ycsb", "speculative", part: "measured") on YCSB,
#protocol("smallbank", "speculative", part: "measured") on SmallBank and #protocol("tpcc", "speculative", part: "measured") on TPC-C. On the last,
its own basic scheme gains #protocol("tpcc", "speculative-basic", part: "measured") and _ordered-locks_
#protocol("tpcc", "ordered-locks", part: "measured"). On 16 simulated workers and YCSB at a skew of 0.9, it gains #skewed("speculative"), Block-STM
#skewed("block-stm") and Aria #skewed("aria"). Bohm gains #skewed("bohm"): it is told every key, and throws nothing away. That ranking is weak evidence, since the
simulator flatters these rivals more than the engine (@threats). That doesn't explain TPC-C, where _ordered-locks_ gains
#skewed("ordered-locks", workload: "tpcc") and the engine #skewed("speculative", workload: "tpcc").

== On real processes

#plot("cluster/latency")[A chain with a process for each operator, on NATS over loopback. The log latency is injected.] <cluster>

#let killed = runs("cluster").filter(run => run.part == "kill")
With an injected 5~ms in each log, five processes answer in #ms(processes(true, 5000000)) with speculation and #ms(processes(false, 5000000))
without (@cluster, medians of runs). With nothing injected they take #ms(processes(true, 0)) and #ms(processes(false, 0)): a single server
acknowledges before it syncs, so there is little to hide. Unpaced, three processes carry
#whole(calc.round(median("cluster", "throughput", part: "unpaced"), digits: -3)) events a second. When one gets SIGKILL, its standby takes over
after a lease of 300~ms. The worst latency is then #ms(median("cluster", "latency_max_us", part: "kill")), and
#killed.filter(run => run.outputs_match).len() of #killed.len() runs end with the sequential output.

== What speculation costs

#let half-load(executor, field) = median("targets", field, part: "half load", executor: executor)
#let micros(executor, field) = [#whole(half-load(executor, field))~µs]
#let tail(executor, field) = {
  let latencies = runs("targets").filter(run => run.part == "half load" and run.executor == executor).map(run => run.at(field))
  [#micros(executor, field) (#span(latencies, whole))]
}
#let saturated(executor) = median("replication-cost", "throughput", part: "saturated", executor: executor, work: 10000)
*The tail, and a core.* At half of one thread's capacity, in medians of runs, the engine's median latency is #micros("speculative", "latency_p50_us")
and the sequential executor's #micros("sequential", "latency_p50_us"). Their 99th percentiles are #tail("speculative", "latency_p99_us") and
#tail("sequential", "latency_p99_us"), and their 99.9th #tail("speculative", "latency_p999_us") and #tail("sequential", "latency_p999_us"). The ranges overlap, but the engine's tail is
usually the longer: outputs leave in order, so a pause of either thread holds up all of them. The engine also keeps
#fixed(half-load("speculative", "busy_cores"), 1) cores busy there, against #fixed(half-load("sequential", "busy_cores"), 1), since waiting workers spin.

*Wasted work.* Among ten accounts the engine throws away #percent(transfers("speculative", "wasted_work", 10)) of its synthetic work, and the basic scheme
#percent(transfers("speculative-basic", "wasted_work", 10)): most of the engine's aborts there stop at a read, before the work.
Passive replication with a real sync keeps #percent(saturated("passive") / saturated("speculative")) of the unreplicated
throughput at 10~µs an event, as a ratio of medians.

*Our own targets* stand apart from the published claims. Most are judged by medians. Of #targets.len(), #count(targets, "holds") are met, #count(targets, "fails") missed and
#count(targets, "inconclusive") inconclusive. The report in `results/reference` has the evidence for each.

= Threats to validity <threats>

*Sources.* We had only the abstracts of Brito's papers and thesis, his summary and a survey's account. We test his sentences on our own
workloads, and don't say that we match his figures. E1 rests on an abstract, and S8 on a second-hand account of Welsh's retrospective. Block-STM,
Bohm and Aria are our implementations, and at 1~µs of work they and _fine-locks_ miss the speed-ups that we set as their targets, so stronger ones may exist. Words such as "little" and "near" needed a tolerance, which is ours: under half of the possible gain
in T1, 20% in S2, 90 to 98% of the best throughput in S5, half the target in S6 and S7, and 5% in E1.

*Set-ups were not fixed in advance.* We revised them after seeing results, and the stored runs were made afterwards. T5 first judged the point
where most events are late, and failed there. T10 first ran at a heavier load, where speculation lost; that case is reported with it. For T8
we changed the protocol, so that outputs leave before a checkpoint's pause. S6 first used open-loop load, and failed; it now has the published
closed-loop users, and leaves out the first half of the spike, which would fail too. T7 got more crashes, so that every run revokes an output.
Two tests came after the stored runs, and each cost a claim its _holds_: the tail in T10, and conflicts and load in T5.

*The machine.* Two shared cores are few and noisy. The host moves them, so the time to pass a cache line between them changes severalfold from one
run to the next, and results at 1~µs of work and below move with it. Intervals don't cover other machines or days: in runs that we didn't keep, the loss in S8 ranged from none to a quarter.
Nor are they corrected for the number of checks.

#let stolen = rows-of("claims").map(claim => claim.experiment).dedup().map(name => float(read(root + name + "/steal.txt").trim()))
The host can also take the cores away. By the kernel's count it took at most #fixed(calc.max(..stolen), 1)% of the time of any stored experiment. We set
aside earlier runs of these set-ups: those on a host that took up to a fifth of the time, which left T5, T8, T10 and S2 inconclusive, and a partial one that
showed costs that the simulator didn't charge.

#let errors(..settings) = marks("calibration/error", ..settings).map(mark => float(mark.y))
#let within(ratios) = ratios.filter(ratio => calc.abs(ratio - 1) <= 0.15).len()
#let flattery(workload, ..point) = {
  let throughputs(..part) = select("protocols/summary", (workload: workload, threads: 2) + part.named() + point.named())
    .sorted(key: row => row.executor).map(row => float(row.throughput_median))
  let ratios = throughputs(part: "workers").zip(throughputs(part: "measured"), exact: true).map(((simulated, measured)) => simulated / measured)
  span(ratios, ratio => fixed(ratio, 2))
}
#let (every, coarse) = (errors(), errors(x: (2000, 10000, 100000)))
*The simulator* knows nothing of memory bandwidth or sockets, and can be checked only on two workers. There, with prices measured on our host, on transfers under five executors with 10 to a million
accounts and 1 to 100~µs of work, median simulated throughput is #span(every, ratio => fixed(ratio, 2)) times the measured one, and within 15%
at #within(every) of #every.len() points. From 2~µs up it is #span(coarse, ratio => fixed(ratio, 2)) times, and within 15% at #within(coarse) of
#coarse.len(). We added charges after seeing its errors at these points, and it does worse at others. With the fixed prices that our
results use, and shorter runs, median simulated throughput is #flattery("smallbank") times the measured one on SmallBank, #flattery("ycsb") on YCSB and #flattery("tpcc") on TPC-C,
over the nine executors of @protocols. It charges nothing for an operator's own computation or for allocating memory, and too little for the rivals' tables of versions.
On YCSB it overrates the engine #flattery("ycsb", executor: "speculative") times and Bohm #flattery("ycsb", executor: "bohm") times, which is enough to explain
Bohm's simulated lead. The simulated verdicts use only transfers, counters and synthetic events, with few accesses each. The simulated queues behind S6, S7 and E1 have service times of our choosing.

*Models.* Outside the cluster, replication runs in one process: logs and syncs are real, while the network, agreement and crashes are modelled. The cluster's
processes share two cores with their load. A web server has one core, and its load the other.

= Conclusion

Speculation that commits in order does keep the sequential result, and a second core pays from a few hundred nanoseconds of work an event, unless
most events conflict. Its clearest gain is in median latency, where it hides slow logs along a chain. It costs a busy core, and can lengthen the tail, and a protocol that is told an
event's keys can beat it. Of SEDA, an event loop still outruns threads, though they no longer collapse, and a bounded pool is still unfair.
Admission control reaches its target, but only late in a spike. One command makes these results again, and a machine with more cores could replace the simulated ones.

#set text(size: 8.5pt)
#bibliography("references.yml", title: [References])
