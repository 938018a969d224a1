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

#let peer(executor, work, keys) = median("peers", "speedup", executor: executor, work: work, keys: keys)
#let scaled(executor, keys) = times(median("scaling", "speedup", executor: executor, threads: 32, keys: keys), places: 1)
#let chain(speculate) = median("passive-latency", "latency_p50_us", speculate: speculate, operators: 5, log_latency: 5000000)

#place(top + center, float: true, scope: "parent", clearance: 1.5em)[
  #text(size: 16pt, weight: "bold", title)
  #v(0.4em)
  The inorder developers
]

#heading(numbering: none)[Abstract]
inorder runs one stateful stream operator under interchangeable executors, and checks every run against the sequential one.
Its speculative engine keeps the sequential result. On two cores, with events of 1~µs, it reaches a speed-up of
#times(peer("speculative", 1000, 10000)) where conflicts are rare and #times(peer("speculative", 1000, 2)) where every event
conflicts; our implementation of Block-STM reaches #times(peer("block-stm", 1000, 10000)) and #times(peer("block-stm", 1000, 2)).
Speculation also cuts the latency of five logging operators from #ms(chain(false)) to #ms(chain(true)). We state
#claims.len() conditions, drawn from work on speculation and on SEDA and from our own targets: #count("holds") hold,
#count("fails") fail and #count("inconclusive") are inconclusive.

= Problem

A stateful operator is hard to run in parallel. One lock around its state gives no speed. A lock for each key gives some,
but lets a later event overtake an earlier one, so results vary from run to run and replicas drift apart. Brito's
thesis~@thesis runs events as transactions that commit in input order~@debs, and uses the same speculation to hide the cost
of passive~@icdcs and active~@srds replication. Block-STM~@block-stm applies a like idea to blocks of transactions.
SEDA~@seda treats another problem of the same systems, overload, with stages, queues and controllers~@usits@elastic.

These results come from different programs, machines and decades. We put the ideas in one harness, so that they can be
compared on the same operators and tested on a current kernel.

= Design

An operator is a deterministic function of one event and a set of typed tables. It takes time, random numbers and synthetic
work from its context, and knows no executor.

== The engine

Workers take chunks of consecutive events, and run them against the committed state and a private write buffer. Chunks commit
in input order. The committer checks each event's reads, and either applies its writes or runs that event again. Only the
holder of the turn writes the state, and only what it has validated, so scheduling cannot change a result. A panic or an
endless loop over a state that no sequential run reaches is contained.

The engine measures itself and picks a plan: the plain loop, if events are cheap or nearly all conflict; parallel parsing
alone; chunks; or, for costly events on many workers, _forwarding_. There an event reads the writes of earlier ones that have
finished but not committed, and a predictor makes it wait for a likely writer. Additions to a counter are deferred to commit,
where they don't conflict. The executor _speculative-basic_ is the same engine held to one transaction an event.

== Replication

A passively replicated operator logs the order of its inputs and its clock stamps. With speculation, its outputs leave before
the log is synced, and the next operator works on them in transactions that stay open until they turn final or are revoked.
Active replicas start on optimistic delivery, commit in the agreed order, and redo only what a wrong guess touched. A voter
compares their outputs.

== Stages

A stage is a bounded queue, a handler and a thread pool, and a controller can set its threads, batch size and admission.
Operator graphs and one of four HTTP server models run on stages.

= Method

Measurements come from #machine.cores cores of a shared #machine.cpu host under Linux~#machine.kernel.split("-").first().
Synthetic work is real computation on the values that an event read. A speed-up compares two runs of the same events in one
process, moments apart, and repeats are interleaved in a seeded order. Latency is open-loop: it runs from an event's intended
arrival. Order violations are counted by a checker outside the executors, in a second run that notes the write that each
access saw.

For more workers, a simulator runs the real executors as coroutines in virtual time, with costs calibrated on the host.
Every simulated figure says so. Each experiment states its claims as conditions, fixed before its first run and judged on
95% intervals or on medians. Numbers in the text are medians, and all are read from one full run when this paper is built.

= Results

== Speculation

#plot("conflict/keys")[Transfers of 10~µs on two threads. Locks lose the order of events as accounts get fewer. Speculation pays with aborts instead.] <keys>

#let contended(executor, field) = median("conflict", field, executor: executor, part: "keys", keys: 10)
Among ten accounts, per-key locks apply #percent(contended("fine-locks", "violation_share")) of events out of order, and the
engine #percent(contended("speculative", "violation_share")) (@keys). With 10,000 accounts the engine gains
#times(peer("speculative", 100, 10000)) at 100~ns of work and #times(peer("speculative", 10000, 10000)) at 10~µs (@peers). With
no work it falls back to the plain loop, and keeps #percent(peer("speculative", 0, 10000)) of its throughput.

#plot("peers/speedup")[Speed-up on two threads. The lower two executors don't keep order.] <peers>

On 32 simulated workers with events of 100~µs, the engine gains #scaled("speculative", 10000) with 10,000 accounts and
#scaled("speculative", 100) with 100, and Block-STM #scaled("block-stm", 10000) and #scaled("block-stm", 100) (@scaling). The
basic scheme gains only #scaled("speculative-basic", 100) with 100 accounts, because its re-runs are serial.

#plot("scaling/contention")[Thirty-two simulated workers. Forwarding and Block-STM both redo stale events in parallel.] <scaling>

#let counter(commutative) = times(median("counter", "speedup", part: "measured", executor: "speculative", commutative: commutative))
#let delayed(executor) = ms(median("disorder", "latency_p50_us", part: "share", executor: executor, disorder: 0.1))
#let wasted(predictor) = percent(median("predictors", "wasted_work", part: "skew", skew: 0.99, predictor: predictor))
A counter that every event increments holds the speed-up to #counter(false), and deferring the additions raises it to
#counter(true). When a tenth of events arrive 1~ms late, starting on the early ones lowers median latency from
#delayed("sequential") to #delayed("speculative"). On eight simulated workers with skewed keys, learning the hot keys cuts
wasted work from #wasted("none") to #wasted("learned").

== Replication

#plot("passive-latency/latency")[Latency to a final output, through a chain of operators that each sync a log.] <passive>

#let agreed(speculate) = ms(median("active-latency", "latency_p50_us", part: "agreement", speculate: speculate, agreement_latency: 1000000))
#let saturated(executor) = median("replication-cost", "throughput", part: "saturated", executor: executor, work: 10000)
Without speculation each operator in a chain waits for its log. With it the logs overlap, and latency hardly grows with the
chain (@passive). With 1~ms each of agreement and work, active replicas answer in #agreed(true) in place of #agreed(false).
At saturation, passive replication with a real sync keeps #percent(saturated("passive") / saturated("speculative")) of the
unreplicated throughput. Replicas on per-key locks disagree on
#percent(median("divergence", "divergent_batch_share", engine: "fine-locks", keys: 1000)) of batches with 1,000 accounts, and
replicas on the engine on #percent(median("divergence", "divergent_batch_share", engine: "speculative", keys: 1000)).

== Stages and servers

#let kept(model) = percent(median("concurrency", "throughput", model: model, tasks: 1024) / median("concurrency", "throughput", model: model, tasks: 8))
#let queued(model, field) = median("web", field, part: "short-queue", model: model)
The collapse of one thread a task, which motivated SEDA, depends on what the threads do. At 1,024 threads that run until
they are preempted, throughput is #kept("threads") of that at eight. If each gives up its core after every task, it is
#kept("yielding-threads"). The unfairness of a bounded pool does remain: with 1,024 clients and a short accept queue its Jain
index is #fixed(queued("pool", "fairness"), 2), against #fixed(queued("staged", "fairness"), 2) for the staged server. That
server's throughput is #times(queued("staged", "throughput") / queued("event-loop", "throughput")) that of a plain event loop.

#plot("overload/spike")[A simulated spike to ten times capacity, with a target of 1~s for the 90th percentile.] <spike>

#let spike(policy, field) = median("overload", field, part: "paper", policy: policy)
Through an open-loop spike (@spike), SEDA's token bucket leaves the 90th percentile at
#times(spike("token-bucket", "p90_over_target")) its target, with goodput at #percent(spike("token-bucket", "goodput_share"))
of capacity. It cuts its rate only after the queue has grown, and restores it slowly. A bound on the backlog from Little's
law is in place before the spike, and gives #times(spike("backlog", "p90_over_target")) and
#percent(spike("backlog", "goodput_share")).

== Verdicts

@verdicts lists every condition that doesn't hold. The report in `results/reference` has the evidence for all of them.

#figure(
  placement: auto,
  scope: "parent",
  caption: [The conditions that don't hold. T, S and B name claims from the thesis, SEDA and Block-STM; the others are our own targets.],
  {
    set text(size: 8pt)
    set par(justify: false)
    table(
      columns: (auto, auto, 1fr, auto),
      align: left,
      stroke: none,
      inset: (x: 4pt, y: 2.5pt),
      table.hline(),
      table.header[*Experiment*][*Claim*][*Statement*][*Verdict*],
      table.hline(stroke: 0.5pt),
      ..for claim in claims.filter(claim => claim.verdict != "holds") {
        let simulated = if claim.mode == "simulated" { " (simulated)" } else { "" }
        (claim.experiment, claim.claim, claim.statement, claim.verdict + simulated)
      },
      table.hline(),
    )
  },
) <verdicts>

= Threats to validity

*Sources.* We had only the abstracts of Brito's papers and thesis, his summary and a survey's account. We test his claims
with our own workloads and thresholds, and don't say that we match his figures. Block-STM here is our implementation of its
description. Our overload experiments are open-loop, where SEDA's had a fixed number of users.

*The machine.* Two shared cores are few and noisy. The host moves them, so the time to pass a cache line between them changes
severalfold from one run to the next, and results at 1~µs of work and below move with it. Intervals don't cover other
machines or days, and are not corrected for the number of claims.

#let error(executor, work) = {
  let throughput(mode) = median("calibration", "throughput", executor: executor, threads: 2, keys: 10000, work: work, mode: mode)
  times(throughput("simulated") / throughput("measured"))
}
*Simulation.* It knows nothing of memory bandwidth, cache capacity or sockets, and can be checked only up to two workers.
There, at 100~µs, it gives #error("speculative", 100000) the engine's measured throughput and #error("block-stm", 100000)
Block-STM's. At 1~µs it gives #error("speculative", 1000) and #error("block-stm", 1000).

*Models.* The replication experiments run in one process: logs and syncs are real, while the network, agreement and crashes
are modelled. The servers are loaded over loopback, where the generator can be the limit.

#set text(size: 8.5pt)
#bibliography("references.yml", title: [References])
