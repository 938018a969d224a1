#import "results.typ": *

#let title = [inorder: which way of keeping order pays when]
#set document(title: title, date: none)
// The columns are as wide as the harness draws its figures.
#set page(paper: "us-letter", margin: (x: 0.75in, y: 0.9in), columns: 2, numbering: "1")
#set columns(gutter: 0.34in)
#set text(size: 10pt)
#set par(justify: true, first-line-indent: 1em, spacing: 0.65em)
#set heading(numbering: "1.1")
#show heading: set text(size: 11pt)
#show figure.caption: it => align(left, text(size: 8.5pt, it))

#let cell(workload, executor, work, keys, field: "loop_speedup") = median("map", field, part: "grid", workload: workload, executor: executor, work: work, keys: keys)
#let cells(executor, ..point) = medians("map", "loop_speedup", part: "grid", executor: executor, ..point)
#let operator(workload, executor: "speculative") = median("map", "loop_speedup", part: "operators", workload: workload, executor: executor)
#let processes(speculate, log) = median("cluster", "latency_p50_us", part: "latency", operators: 5, speculate: speculate, log_latency: log)
#let about-order = findings.filter(finding => finding.claim.first() in ("T", "B"))
#let rivals = ("ordered-locks", "doradd", "block-stm")

#place(top + center, float: true, scope: "parent", clearance: 1.5em)[
  #text(size: 16pt, weight: "bold", title)
  #v(0.4em)
  The inorder developers
]

#heading(numbering: none)[Abstract]
A stateful stream operator can use several cores and still give its sequential result, by speculating, by scheduling on declared
keys, or by giving each key an owner. inorder is a harness that runs one operator in all these ways, checks every run, and sets
it beside the loop that its author would have written. On two cores and in the median, owners beat that loop by
#span(cells("speculative", workload: "sessions", work: 100), times) at 100~ns of work an event, and by more above that. Speculation needs no promise. At 1~µs it gains
#times(cell("transfers", "speculative", 1000, 10000), places: 1) on generated transfers that seldom conflict, and #times(median("trace", "speedup", executor: "speculative", work: 1000), places: 1) over our sequential executor on a real trace. On bare look-ups among up to 10,000 keys the loop wins, and on graphs of windows it
and timely dataflow are well ahead of us. An engine that measures itself and changes strategy stays near that executor's throughput where
fixed schemes fall far below it, but is behind them on TPC-C. We also test #about-order.len() published claims about speculation under one rule. Results for more
than two cores are simulated, and optimistic.

= Introduction

One lock around an operator's state gives no speed. A lock for each key gives some, but lets a later event overtake an earlier one,
so results vary from run to run and replicas drift apart (@keys). _Ordered execution_ keeps the sequential result. Brito's
thesis~@thesis gets it from transactions that commit in input order, and later systems from versions~@block-stm or from keys that are
known beforehand~@bohm @tstream @doradd.

These were measured on different programs and machines. A user has a plainer question: for events of this cost, which conflict this often,
does any of them beat my loop? We built a tool to answer it, for our operators or the user's own. This paper describes the tool, the map that
it draws (@map-section), and what it says of the published claims (@claims). @seda-appendix applies it to staged servers.

#plot("conflict/keys-wide", wide: true)[Transfers of 10~µs on two threads. As accounts get fewer, _global-lock_ and _fine-locks_ lose the order of events. _Ordered-locks_ keeps it by
waiting, and speculation by aborting. The bound is the most that order allows.] <keys>

= The harness

An _operator_ is a deterministic function of one event and a set of typed tables. It may declare an event's keys, as _hints_, or _promise_ the one
key that an event belongs to. A graph of filters, windows and joins is an operator too. An _executor_ runs any operator, and promises input order, determinism or
only some serial order. Operators, executors and experiments can all come from outside crates.

== The engine and its strategies

Our engine, _speculative_, runs in phases. A cost model proposes a strategy, and a tuner ends a parallel phase that proves slower than one thread.

- *One thread*, if it keeps up, or events are very cheap, or nearly all conflict.
- *Owners*, if events promise a key. Each worker runs its own keys' events in place, and outputs are merged into input order.
- *Private sums*, for additions that no event reads.
- *Speculation.* Workers run chunks of consecutive events against the committed state and a private buffer. Chunks commit in input order. The
  committer checks each event's reads, and either applies its writes or runs it again. Only validated writes reach the state, so scheduling cannot change a
  result. For costly events that often conflict, an event may also read the writes of earlier ones that have not yet committed.

The executor _speculative-basic_ always speculates, on one event at a time, and is our reading of the thesis. A _horizon_ bounds how far its workers run past
the next commit.

== Its rivals

_Block-stm_ also needs no hints. _Ordered-locks_ queues events for their hinted keys, _doradd_ turns hints into a graph of dependencies, and _bohm_ plans
versions from them. _Aria_ is deterministic, but not in the input's order. All are our own implementations, and the manual lists how they differ from the originals.

== Replication

A passively replicated operator logs the order of its inputs and its clock stamps. With speculation, its outputs leave before
the log is synced, and the next operator works on them in transactions that stay open until they turn final or are revoked.
Active replicas start on optimistic delivery, commit in the agreed order, and redo only what a wrong guess touched. The passive protocol is one
state machine, which runs on threads, in a simulator that injects faults, and in processes that talk through NATS.

= Method

Measurements come from #machine.cores cores of a shared #machine.cpu host under Linux~#machine.kernel.split("-").first().
Events are generated unless we say otherwise, and _work_ is synthetic: real computation on the values that an event read. A speed-up compares
two runs of the same events in one process, moments apart. It is over our sequential executor, unless we name the _loop_: the same algorithm
written by hand on a plain hash map or vector. Latency runs from an event's intended arrival. A checker outside the executors compares each run's outputs and state with the
sequential run's.

For more workers, a simulator runs the real executors on one core, in virtual time. It times the code that each worker runs, and models synthetic work, waking, and cache lines
that move between cores. Each simulated point is also run for real on up to two workers, and its figure states simulated over measured throughput there.

Every result below is read from the stored runs when this paper is built. @map-section gives medians of runs, and the rest means unless we say otherwise. A cell of the map is five runs, each of about 40~ms of sequential work. Ratios are taken run by run,
and square brackets hold 95% intervals.

= Which strategy pays when <map-section>

#plot("map/grid", wide: true)[The map: throughput on two threads over the hand-written loop's. Below 1 the loop is faster. Fewer keys mean more conflicts.
A transfer touches two accounts, and a session promises its one key. _Ordered-locks_ and _doradd_ are given hints. Every run gave the sequential result.] <map>

== Over work and contention

#let transfer(executor, work, keys) = times(cell("transfers", executor, work, keys))
#let sessions(part, work) = times(median("cost", "loop_speedup", part: part, workload: "sessions", executor: "speculative", work: work))
#let least(executor) = times(calc.min(..medians("map", "speedup", part: "grid", executor: executor)), places: if executor == "block-stm" { 3 } else { 2 })
@map has four regions.

*With no work, the loop wins.* An event is then little more than a look-up, which costs more through our tables. The engine has
#span(cells("speculative", work: 0), times) of the loop's throughput, and no rival more than #times(calc.max(..rivals.map(rival => cells(rival, work: 0)).flatten())).

*With one key an event, owners win* from 100~ns, though on two keys not in every run: nothing is logged, locked or redone. In a finer sweep, sessions of 50~ns gain
#sessions("as written", 50) with their promise (#times(median("targets", "loop_speedup", part: "sessions", work: 50)) in another experiment), and have #sessions("promise withheld", 50) without. By 10~µs the promise hardly matters if conflicts are rare: #sessions("as written", 10000) and #sessions("promise withheld", 10000).

*With several keys and few conflicts, speculation wins.* At 1~µs it gains #transfer("speculative", 1000, 100) among 100 accounts and
#transfer("speculative", 1000, 10000) among 10,000. Its threshold there is near 100~ns, where the map has #transfer("speculative", 100, 10000) and the finer sweep
#times(median("cost", "loop_speedup", workload: "transfers", executor: "speculative", work: 100)). At 10~µs the executors with hints are about level with it.

*With costly events that often conflict, hints lead.* Among ten accounts at 10~µs, _doradd_ gains #transfer("doradd", 10000, 10), _ordered-locks_
#transfer("ordered-locks", 10000, 10) and the engine #transfer("speculative", 10000, 10). The ranges overlap. Among two accounts nothing can gain, and the engine returns to one thread.

That retreat is much of the engine's lead. Its worst cell has #least("speculative") of our sequential executor's throughput, where _ordered-locks_ has #least("ordered-locks"),
_doradd_ #least("doradd") and _block-stm_ #least("block-stm"). They could be given the same retreat.

== Operators, graphs and timely

#plot("map/operators-wide", wide: true)[Three operators with string keys or values on the heap, and two graphs, with no added work, on two threads.] <operators>

#let timely(keys, way) = times(beside-timely(keys).at(way) / beside-timely(keys).timely)
Operators as people write them have little work of their own (@operators). Under owners an order book's price levels gain #times(operator("price-levels")) over their loop, and a rolling median
#times(operator("rolling-median")). Under private sums a word count has #times(operator("word-count")). These move with the machine: another experiment's longer runs gave
#("price-levels", "rolling-median", "word-count").map(workload => times(median("targets", "loop_speedup", workload: workload))).join(", ", last: " and "), so only the rolling median clearly beats its loop in both.

Graphs lose. A trading graph has #times(operator("trading")) of its hand-written loop's throughput, and NEXMark's query~5 #times(operator("nexmark-q5")). Most of the loss is there on one thread,
since a graph's general windows and joins keep their state in our tables, and the engine loses about a tenth more by trying a second. We also ran a filter and a keyed tumbling sum beside the crate _timely_~@naiad, version~0.32.
On one thread we have #timely(100, "ours") of its one worker's throughput with 100 keys, and #timely(10000, "ours") with 10,000. On two threads we have #timely(100, "ours-on-two") and #timely(10000, "ours-on-two") of that, and
_timely_ itself #timely(100, "timely-on-two") and #timely(10000, "timely-on-two"). Our window emits its keys in order, which that job doesn't, and runs on one of the two threads.

== A real trace

#plot("trace/speedup")[A ledger over real payments, on two threads. Keys and conflicts are real, and the work is synthetic.] <trace>

#let ledger(executor, work) = median("trace", "speedup", executor: executor, work: work)
#let hinted(work) = span(("ordered-locks", "doradd", "bohm").map(executor => ledger(executor, work)), times)
Real keys are skewed. We replay a ledger over #whole(median("trace", "events", executor: "speculative", work: 0)) Ethereum payments of March 2017~@raphtory, of which three senders make 29% (@trace).
The ledger has no hand-written loop, so speed-ups are over the sequential executor. With no added work the engine has #times(ledger("speculative", 0)). At 1~µs it has #times(ledger("speculative", 1000)) and the executors with hints #hinted(1000), and at 10~µs
#times(ledger("speculative", 10000)) and #hinted(10000). The engine leads, as on the map where conflicts are rare, but the gain at 1~µs is much smaller.

== Standard benchmarks, and more cores

#plot("protocols/measured")[Speed-up on two cores, with 10~µs of work an event and a skew of 0.6. The third workload is derived from TPC-C.] <protocols>

#let protocol(workload, executor, ..point) = times(mean("protocols", "speedup", workload: workload, executor: executor, ..point))
#let measured(workload) = protocol(workload, "speculative", part: "measured")
#let best-hinted(workload) = times(calc.max(..means("protocols", "speedup", workload: workload, part: "measured", executor: ("ordered-locks", "doradd", "bohm"))))
In means of three runs on two cores (@protocols), the engine gains #measured("ycsb") on YCSB, #measured("smallbank") on SmallBank and #measured("tpcc") on TPC-C. The best executor that keeps order by hints gains
#best-hinted("ycsb"), #best-hinted("smallbank") and #best-hinted("tpcc"). So the engine loses on TPC-C, also to its own basic scheme, which gains #protocol("tpcc", "speculative-basic", part: "measured"). _Aria_, _bohm_ and _block-stm_ each get the best of three batch sizes.

#plot("many-cores/epyc")[Our Block-STM, simulated, beside published runs of another on two EPYC 7742s~@cpp-block-stm. Transfers of 114~µs among 1,000 accounts.] <epyc>

#let workers(executor, keys) = times(median("scaling", "speedup", part: "workers", executor: executor, threads: 32, keys: keys), places: 1)
#let best(executor) = times(calc.max(..means("protocols", "speedup", workload: "tpcc", executor: executor, part: "skew", skew: 0)))
#let graviton(work) = times(mean("many-cores", "speedup", part: "graviton", work: work), places: 1)
On 32 simulated workers, transfers of 100~µs among 10,000 accounts gain #workers("speculative", 10000) under the engine, #workers("block-stm", 10000) under _block-stm_ and #workers("ordered-locks", 10000) under _ordered-locks_.
Among 100 they gain #workers("speculative", 100), #workers("block-stm", 100) and #workers("ordered-locks", 100). TPC-C is again the engine's bad case: on 16 workers with no skew it gains #protocol("tpcc", "speculative", part: "skew", skew: 0), where _block-stm_ gains #best("block-stm"), _bohm_ #best("bohm") and _ordered-locks_ #best("ordered-locks").
Part of both losses lay in the tuner. It judged the plain loop by a few events of unlike cost, and read uncommitted writes even where an event's many keys made that too costly. We changed it after this run. The new one still trails, and the manual has its figures.
Take all simulated gains as upper estimates. Set beside a real 128-core run of another program, to which nothing was fitted, the simulation levels off at the same place but
#times(mean("many-cores", "speedup", part: "epyc", threads: 128) / 23.2, places: 1) as high (@epyc). Beside _pevm_ on 32 cores~@pevm it gives #graviton(64000) for 22× at 64~µs, but #graviton(6600) for 4.1× at 6.6~µs.

#let half-load(executor, field) = median("targets", field, part: "half load", executor: executor)
#let micros(executor, field) = [#whole(half-load(executor, field))~µs]
Parallelism need not cost an idle system anything. At half of one thread's capacity the engine keeps #fixed(half-load("speculative", "busy_cores"), 1) cores busy. Its median latency is #micros("speculative", "latency_p50_us") and its 99th percentile
#micros("speculative", "latency_p99_us"), where the sequential executor has #micros("sequential", "latency_p50_us") and #micros("sequential", "latency_p99_us").

= Published claims <claims>

Each claim has _checks_, which test its sentence, and _guards_, which show that its mechanism ran: that events did abort, say, or that a checkpoint was taken.
One rule judges all. A claim is tested at every point that meets its premise; for claims about aborts, over 10% of events must abort, and order must leave room for a speed-up of 1.25.
A ratio of two runs is judged on a log scale, but for T1's global lock, B1's overhead, S7's rejections and our own findings, by its whole 95% interval, which is widened by 5% each way if it comes from the simulator of cores. Exactness must hold in every run, while S1's peak and collapse need show at only one point. A simulated point that is over
25% off its real run is not judged. With its guards met, a claim _holds_ if it does at every point, and fails if it clearly doesn't at one. A failure is _refuted here_, or _no longer applies_
if the claim was about its day's systems. Otherwise the claim is _too noisy_, or _not testable_ on this machine. A claim about figures
that were measured on more cores than we have is not testable, whatever the simulation gives. @verdicts has the verdicts.

#figure(
  placement: top,
  scope: "parent",
  caption: [From claim to verdict. A verdict is that of the claim's worst test, and the last column counts the tests that hold. S1 to E1 are in @seda-appendix.],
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
    T10: [Optimistic delivery and forwarding cut active replication's median latency~@srds],
    B1: [Block-STM on 32 threads gains 17 to 21×, or up to 8× under contention, and at worst costs 30%~@block-stm],
    S1: [With a thread for each task, throughput peaks and then collapses~@seda],
    S2: [An event loop holds its throughput, and its latency grows linearly~@seda],
    S3: [A staged server has the best throughput and tail; a pool is unfair, with the best mean~@seda],
    S4: [The pool controller finds the threads that its load needs~@seda],
    S5: [The batch controller settles near the smallest batch that keeps throughput~@seda],
    S6: [Admission control holds the 90th percentile near its target through a spike~@usits],
    S7: [Shedding costly requests keeps cheap ones fast; a priority class is rejected less~@usits],
    S8: [A pool for every stage costs context switches, and one shared pool does better (second-hand)],
    E1: [An elastic operator finds a good thread count, and follows the load~@elastic],
  )),
) <verdicts>

== Speculation

#let transfers(executor, field, keys) = mean("conflict", field, executor: executor, part: "keys", keys: keys)
#claim("T1", "holds") Among 100 accounts a global lock gives a speed-up of #times(transfers("global-lock", "speedup", 100)), and
per-key locks #times(transfers("fine-locks", "speedup", 100)) (@keys). Those apply
#percent(transfers("fine-locks", "violation_share", 100), places: 1) of events out of order, and
#percent(transfers("fine-locks", "violation_share", 10)) among ten accounts.

#let speculating = runs("conflict").filter(run => run.executor.starts-with("speculative"))
#claim("T2", "holds") Of #speculating.len() speculative runs, which threw away #whole(speculating.map(run => run.aborts).sum())
executions, #speculating.filter(run => run.outputs_match and run.state_matches).len() gave the sequential outputs and state.

#let horizon(length) = times(mean("scaling", "speedup", part: "horizon", keys: 100, horizon: length))
#claim("T3", "too noisy") Two simulated points leave it open. On our two cores it holds at every point: among ten accounts the basic scheme aborts #percent(transfers("speculative-basic", "abort_share", 10)) of events
and still gains #times(transfers("speculative-basic", "speedup", 10)), and its least gain is #decided("conflict", "T3"). Two accounts leave no room for a gain, and give #times(transfers("speculative-basic", "speedup", 2)).
On 32 simulated workers and 100 accounts it depends on the horizon, because re-runs are serial: #horizon(8) at 8, but #horizon(64) at 64 and #horizon(128) at 128. There the gain is gone, and what is left is within the simulator's 5%.

#let counted(part, threads, commutative) = mean("counter", "speedup", part: part, threads: threads, executor: "speculative-basic", commutative: commutative)
#claim("T4", "holds") A counter that every event increments holds the speed-up to #times(counted("measured", 2, false)), and to
#times(counted("simulated", 32, false)) on 32 simulated workers. Deferring the additions to commit gives
#times(counted("measured", 2, true)) and #times(counted("simulated", 32, true), places: 1).

#let delayed(executor, share) = ms(median("disorder", "latency_p50_us", part: "share", executor: executor, disorder: share))
#claim("T5", "holds") On one thread at half load, with 3% of events delayed by an injected 1~ms, starting on the others lowers median latency from
#delayed("sequential", 0.03) to #delayed("speculative", 0.03), and with 10% from #delayed("sequential", 0.1) to #delayed("speculative", 0.1) (medians of runs). The gain shrinks as more are late, to a ratio of
#decided("disorder", "T5", format: ratio => fixed(ratio, 3)) at 30%. We don't judge where no executor could gain: where the median event hardly waits, or is itself late, or all events conflict.

#let throttled(field, throttle, ..point) = mean("predictors", field, throttle: throttle, ..point)
#let far-ahead(throttle) = times(throttled("speedup", throttle, part: "horizon", horizon: 256))
#let skewed(field, throttle) = throttled(field, throttle, part: "skew", skew: 0.99)
#claim("T6", "refuted here") The refutation is narrow: one simulated point, of the learning predictor. Predictors do rescue a horizon that is too long: at 256, on eight workers, the speed-up is #far-ahead("none") with none,
#far-ahead("learned") with one that learns hot keys, and #far-ahead("hints") with one that is given hints. But an adaptive horizon leaves less to save. At a skew of 1.2, learning lowers the speed-up from #times(throttled("speedup", "none", part: "skew", skew: 1.2)) to #times(throttled("speedup", "learned", part: "skew", skew: 1.2)),
a ratio of #decided("predictors", "T6-parallelism"). At 0.99 it
raises aborts from #fixed(skewed("abort_share", "none"), 2) to #fixed(skewed("abort_share", "learned"), 2) an event, because it can only stop an event once that reads a hot key, and
#percent(skewed("aborts_interrupted", "learned") / skewed("aborts", "learned")) of its aborts are such stops. They come before the synthetic work, so wasted work falls from #percent(skewed("wasted_work", "none")) to #percent(skewed("wasted_work", "learned")).
But each stop takes time, and the share of time in discarded executions does not fall: it is #percent(skewed("wasted_share", "none"), places: 1) without and #percent(skewed("wasted_share", "learned"), places: 1) with. On two real cores learning helps at that skew of 1.2, with #times(throttled("speedup", "learned", part: "measured", skew: 1.2)) against #times(throttled("speedup", "none", part: "measured", skew: 1.2)). Their worst ratio of throughput is
#decided("predictors", "T6-measured"), which decides nothing.

#let block-stm(keys) = means("scaling", "speedup", part: "block-stm", keys: keys)
#claim("B1", "not testable") It needs 32 cores. In simulation, with the published accesses and block sizes, our Block-STM gains #span(block-stm(10000), whole) times with 10,000 accounts, where 17 to 21 were published, and #span(block-stm(100), whole)
times with 100, for 8. With two accounts its overhead is #span(block-stm(2).map(gain => 1 / gain - 1), percent), for at most 30%. The simulator is as optimistic in @epyc, so this says nothing against the claim.

== Replication

#let crashed = runs("failover").filter(run => run.part == "union")
#claim("T7", "holds") Two sources race into operators whose outputs depend on the interleaving and on their own clocks, so only
the log can repeat them. In #crashed.len() runs, #crashed.map(run => run.failovers).sum() injected crashes revoked
#whole(crashed.map(run => run.revoked_outputs).sum()) speculative outputs. In #crashed.filter(run => run.outputs_match).len() of those runs the final
outputs equal those of a run with no failure that makes the same decisions. A graph with a merge, windows and a join also
recovers to the sequential outputs and state.

#plot("passive-latency/latency")[Latency to a final output, through a chain of operators in one process. Each syncs a real log, with 5~ms injected, and takes checkpoints.] <passive>

#let chain(field, speculate, part: "chain") = ms(mean("passive-latency", field, part: part, speculate: speculate, operators: 5))
#claim("T8", "holds") Without speculation each operator waits for its log, and with it the logs overlap (@passive). With 5~ms injected in each of five logs,
the median falls from #chain("latency_p50_us", false) to #chain("latency_p50_us", true), and the 99th percentile from
#chain("latency_p99_us", false) to #chain("latency_p99_us", true). With nothing injected, on logs that really sync, the median falls from #chain("latency_p50_us", false, part: "synced") to #chain("latency_p50_us", true, part: "synced").

#let diverged(engine, field, keys) = percent(median("divergence", field, engine: engine, keys: keys))
#claim("T9", "holds") Given the agreed order, with no optimistic delivery, two replicas of two threads on the engine never differ in a value, in order or in state. On per-key locks, in
the median run, #diverged("fine-locks", "changed_share", 10) of outputs have another value among ten accounts. Among 100,000 accounts
#diverged("fine-locks", "changed_share", 100000) do, and #diverged("fine-locks", "moved_share", 100000) only come in another place.

#let agreed(speculate) = ms(mean("active-latency", "latency_p50_us", part: "agreement", speculate: speculate, agreement_latency: 1000000))
#claim("T10", "holds") We test it where the cores have room for redone work. The two replicas have one thread each. With 1~ms each of modelled agreement and work, and no wrong guess, median latency falls from #agreed(false) to
#agreed(true). Over 10,000 events, with 300~µs of each and injected misordering, its worst ratio is #decided("active-latency", "T10"), on four keys with most guesses wrong. Forwarding speculative results gives at worst
#decided("active-latency", "T10-forwarding") of the latency of forwarding final ones. Two findings are our own, and both too noisy to call. At that worst point the 99th percentile is
#decided("active-latency", "active-tail") times that of replicas that wait. And behind 4~ms of agreement, where there is little work to hide and redone work competes for the cores, the median is #decided("active-latency", "active-crowded") times theirs.

#let saturated(executor) = median("replication-cost", "throughput", part: "saturated", executor: executor, work: 10000)
*Its price.* At 10~µs an event, passive replication with a real sync keeps #percent(saturated("passive") / saturated("speculative")) of the unreplicated throughput, as a ratio of medians.

#let killed = runs("cluster").filter(run => run.part == "kill")
*On real processes,* five operators that talk through NATS, with 5~ms injected in each log, answer in #ms(processes(true, 5000000)) with speculation and #ms(processes(false, 5000000))
without (medians of runs). With nothing injected they take #ms(processes(true, 0)) and #ms(processes(false, 0)): a single server acknowledges before it syncs, so there is little to hide.
When one of three gets SIGKILL, its standby takes over after a lease of 300~ms. The worst latency is then #ms(median("cluster", "latency_max_us", part: "kill")), and
#killed.filter(run => run.outputs_match).len() of #killed.len() runs end with the sequential output.

= Related work

*Speculation in streams.* Brito and others process out-of-order events under a transactional memory~@debs, use speculation to cut
the latency of logging~@icdcs, and replicate multi-threaded operators actively~@srds. A survey~@survey places this among later
transactional stream processors.

*Block-STM*~@block-stm keeps a block's order with a multi-version store, and redoes stale transactions in parallel. Its scheduler takes several shared steps
for each transaction, which is nothing beside the 100~µs or more of a blockchain's, and most of the time at ours. The engine's chunks share those steps among many events.

*DORADD*~@doradd aims at events of microseconds. One dispatcher turns known keys into a graph of dependencies, with no batches or barriers. Its design has cores for dispatching alone, which
two cores can't spare, so our executor in its style understates it. Bohm~@bohm also needs keys beforehand, and Aria~@aria gives up the input's order to do without them.

*TStream*~@tstream postpones a batch's accesses, and sorts them by key into chains that run side by side without locks. That needs an operator in three steps,
before, at and after its state, which ours are not. So we take its four applications and not its scheme. Owners are its idea for events of one key, and are how timely dataflow~@naiad and
most stream processors scale, though those don't restore one order of outputs.

= Threats to validity <threats>

*Sources.* We had only the abstracts of Brito's papers and thesis, his summary and a survey's account. We test his sentences on our own
workloads, and don't say that we match his figures. E1 rests on an abstract, and S8 on a second-hand account of Welsh's retrospective. We tuned our own engine for longer than its rivals,
on workloads that are in the map, and most rivals miss the speed-ups that we expected of them at 1~µs, so stronger ones may exist. Words such as "little" and "near" needed a tolerance, which is ours: under half of the possible gain
in T1, 1.25× in T4, half in S1, 20% in S2, 90 to 98% of the best throughput in S5, half the target in S6 and S7, and 5% in E1.

*Set-ups changed after an earlier run.* The rule and the set-ups were committed before this run, but after we had seen others. Those led us to change these:
T3 and T6 got their premise, T4 the common rule, and the predictors now rest while conflicts are rare. T5 got runs of seconds, and leaves out points where no executor could gain.
T7 got more crashes. For T8 outputs now leave before a checkpoint's pause, and a log with no added delay is judged too. T10 got 10,000 events and work near the agreement time, and its tail is no longer part of it. Nor is the point at which redone work competes for the cores, which would leave it too noisy.
B1 got the published number of accesses, and needs real cores. S1 got more threads and a working set, S3 a test in which the server's model is the limit, and S4 a smallest stable pool.
S5 got more runs. S6 got closed-loop users, is judged over the whole spike, and no longer by the share refused. S8 is repeated across sittings.

#let stolen = rows-of("claims").map(claim => claim.experiment).dedup().map(name => float(read(root + name + "/steal.txt").trim()))
*The machine.* Two shared cores are few and noisy. The host moves them, so the time to pass a cache line between them changes severalfold from one
run to the next, and results at 1~µs of work and below move with it. Intervals don't cover other machines or days, and are not corrected for the number of checks.
The host can also take the cores away. An experiment that lost over 3% of its time, by the kernel's count, was run once more, and the attempt that lost least is kept, whatever its verdicts. The most that a stored one lost is #fixed(calc.max(..stolen), 1)%, in the test of T8.
The test of T6 was run three times, since the first two attempts had simulated points that were off. The first showed the same loss as the last. That one was undecided after five runs a point, so we made it fifteen. Our judge then skipped guards at points that were off, which could hide a failure elsewhere; we mended it, and that changed no stored verdict. The first five sittings of S8 were dropped, as their loss had not been recorded.

#let errors(..point) = means("calibration", "simulation_error", ..point)
#let accuracy(ratios) = [#span(ratios, ratio => fixed(ratio, 2)) times the measured one, and within 15% at #ratios.filter(ratio => calc.abs(ratio - 1) <= 0.15).len() of #ratios.len() points]
*The simulator* knows nothing of memory bandwidth, and can be checked only on two workers. There, over twelve executors and six workloads with 10~µs of work, simulated throughput is
#accuracy(errors(threads: 2, work: 10000)). With no work, and a seventh workload, it is #accuracy(errors(threads: 2, work: (0, ""))), so we simulate no events that short.
The simulated queues behind S6, S7 and E1 have service times of our choosing, and no such check.

*Models.* Outside the cluster, replication runs in one process: logs and syncs are real, while the network, agreement and crashes are modelled. The cluster's
processes share two cores with their load. A web server has one core, and its load the other.

= Conclusion

No one way of keeping order wins. On two cores the loop is best for bare look-ups in a small state. Above that, promise a key if events have one; speculate if they have several and seldom conflict; and
try declaring keys if they are costly and often do. An engine that measures itself can follow most of that map without being told. It has not made cheap graphs competitive. Speculation's other use, to hide logs and agreement, lowers median latency,
in the direction published. One command makes these results again, and a machine with more cores could replace the simulated ones.

#{
  set text(size: 8.5pt)
  bibliography("references.yml", title: [References])
}

#counter(heading).update(0)
#set heading(numbering: "A", supplement: [Appendix])
= Stages and servers <seda-appendix>

SEDA~@seda runs an application as _stages_: bounded queues with thread pools, whose size, batches and admission~@usits are set by controllers. The harness has these, and four models of an HTTP server.

#let tasks(model) = whole(calc.round(calc.max(..means("concurrency", "throughput", model: model)), digits: -3))
#claim("S1", "holds") Threads that are woken for every task, each with 32~KiB of its own, peak at #tasks("threads") tasks a second. At 16,000 threads they keep
#decided("concurrency", "S1-collapse", format: percent) of their throughput at eight. The collapse comes later than on Linux~2.2, which kept 11% at 1,024, where we keep
#percent(mean("concurrency", "throughput", model: "threads", tasks: 1024) / mean("concurrency", "throughput", model: "threads", tasks: 8)).

#claim("S2", "holds") From 64 to 4,096 tasks, one event loop keeps at worst #decided("concurrency", "S2-throughput", format: percent)
of its throughput at eight. Its latency for each task under way is at most #decided("concurrency", "S2-latency", check: 1) times that at eight.

#let served(model, field) = mean("web", field, part: "paper", model: model)
#claim("S3", "not testable") Its throughput can't be judged: where only the server's model costs time, our load generator fills its one core first. The other three tests hold, with 1,024 clients, an accept queue of 128 and 500~µs of work a request. For the
staged server, the event loop and a pool of 150 threads, the worst latency is #seconds(served("staged", "latency_max_us")),
#seconds(served("event-loop", "latency_max_us")) and #seconds(served("pool", "latency_max_us")), the last capped by the run's length. Jain's
index of fairness is #fixed(served("staged", "fairness"), 2), #fixed(served("event-loop", "fairness"), 2) and #fixed(served("pool", "fairness"), 2). The pool
has the best mean, #ms(served("pool", "answered_mean_us")) against the staged server's #ms(served("staged", "answered_mean_us")), but only over the requests that it answers.

#claim("S4", "too noisy") One thread falls behind, and the controller clears the queue. The load keeps three threads busy, and four are the fewest that drain a backlog. After 24~s the controller has
#decided("pool-controller", "S4-threads", format: threads => fixed(threads, 1)), which may or may not round to four.

#let batch(field) = whole(mean("batch-controller", field, part: "real-time"))
#claim("S5", "too noisy") On a stage that writes to a file, fixed batches of #batch("batch_for_90") give 90% of the best throughput and #batch("batch_for_98") give 98%. With the constants of SEDA's code, the controller settles at
#decided("batch-controller", "S5") times the first, and #decided("batch-controller", "S5", check: 1) times the second, which it should not pass.

#let spike(policy, field) = times(mean("overload", field, part: "paper", policy: policy), places: 1)
#claim("S6", "too noisy") We allow 1.5 times the target. Over a whole simulated spike from 3 users to 1,000, SEDA's controller holds the 90th percentile at #decided("overload", "S6-target") times it, against #spike("none", "spike_p90_over_target") with no control.
A real server at ten times the pace has #decided("web-overload", "S6-web-target"). The onset is the trouble: the simulated spike's first half has #spike("token-bucket", "onset_p90_over_target"), and its second
#spike("token-bucket", "p90_over_target"). Our own bound on the backlog, from Little's law, has #spike("backlog", "onset_p90_over_target") and #spike("backlog", "p90_over_target").

#let cheap(policy) = ms(1000 * mean("overload", "cheap_p90_ms", part: "costs", policy: policy))
#let refused(class) = percent(mean("overload", class + "_rejected_share", part: "classes", policy: "token-bucket"))
#claim("S7", "holds") In one simulated queue, again late in a spike, rejecting
#percent(mean("overload", "costly_rejected_share", part: "costs", policy: "token-bucket")) of costly requests cuts the cheap ones' 90th percentile from #cheap("none") to
#cheap("token-bucket"). Of two classes of 128 users, #refused("urgent") of the urgent one's requests are rejected and #refused("ordinary") of the
other's. That is the published direction, with a wider gap than its 49% and 88%.

#let switches(model) = whole(mean("stage-fusion", "switches_per_1000_events", model: model, stages: 16))
#claim("S8", "refuted here") With 16 stages, a pool for each makes #switches("pool-per-stage") context switches for 1,000 events, and a shared pool
#switches("shared-pool"). That part holds. But on two cores it gains nothing, and the refutation is narrow: over ten sittings the two tie at four stages, and at 16 the shared pool's throughput is #decided("stage-fusion", "S8-throughput") of the other's.

#let phases(field) = (1, 2, 3).map(phase => field(str(phase)))
#let elastic(field) = mean("elastic", field, part: "blocking", controller: "elastic")
#let shares = phases(phase => elastic("throughput_" + phase) / calc.max(..means("elastic", "throughput_" + phase, part: "blocking", controller: "none")))
#claim("E1", "holds") Our controller follows the cited one's successor in IBM Streams, with a periodic probe of our own. Through three simulated
phases of load it settles on #phases(phase => whole(elastic("workers_" + phase))).join(", ", last: " and ")
threads, and has at least #percent(calc.min(..shares), places: 1) of the best fixed size's throughput in each. That simulation of a queue has no noise, and its ratios are not widened. If they were, E1 would be undecided.
