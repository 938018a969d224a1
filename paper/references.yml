thesis:
  type: thesis
  title: Speculation in Parallel and Distributed Event Processing Systems
  author: Brito, A.
  genre: Thesis, TU Dresden
  date: 2010
debs:
  type: article
  title: Speculative out-of-order event processing with software transaction memory
  author: ["Brito, A.", "Fetzer, C.", "Sturzrehm, H.", "Felber, P."]
  date: 2008
  page-range: 265-275
  parent: { type: proceedings, title: DEBS }
icdcs:
  type: article
  title: Minimizing latency in fault-tolerant distributed stream processing systems
  author: ["Brito, A.", "Fetzer, C.", "Felber, P."]
  date: 2009
  page-range: 173-182
  parent: { type: proceedings, title: ICDCS }
srds:
  type: article
  title: Multithreading-enabled active replication for event stream processing operators
  author: ["Brito, A.", "Fetzer, C.", "Felber, P."]
  date: 2009
  page-range: 22-31
  parent: { type: proceedings, title: SRDS }
block-stm:
  type: article
  title: "Block-STM: Scaling blockchain execution by turning ordering curse to a performance blessing"
  author: ["Gelashvili, R.", "Spiegelman, A.", "Xiang, Z.", "Danezis, G.", "Li, Z.", "Malkhi, D.", "Xia, Y.", "Zhou, R."]
  date: 2023
  parent: { type: proceedings, title: PPoPP }
seda:
  type: article
  title: "SEDA: An architecture for well-conditioned, scalable Internet services"
  author: ["Welsh, M.", "Culler, D.", "Brewer, E."]
  date: 2001
  parent: { type: proceedings, title: SOSP }
usits:
  type: article
  title: Adaptive overload control for busy Internet servers
  author: ["Welsh, M.", "Culler, D."]
  date: 2003
  parent: { type: proceedings, title: USITS }
elastic:
  type: article
  title: Elastic scaling of data parallel operators in stream processing
  author: ["Schneider, S.", "Andrade, H.", "Gedik, B.", "Biem, A.", "Wu, K.-L."]
  date: 2009
  parent: { type: proceedings, title: IPDPS }
aria:
  type: article
  title: "Aria: A fast and practical deterministic OLTP database"
  author: ["Lu, Y.", "Yu, X.", "Cao, L.", "Madden, S."]
  date: 2020
  parent: { type: proceedings, title: VLDB }
bohm:
  type: article
  title: Rethinking serializable multiversion concurrency control
  author: ["Faleiro, J. M.", "Abadi, D. J."]
  date: 2015
  parent: { type: proceedings, title: VLDB }
survey:
  type: article
  title: A survey on transactional stream processing
  author: ["Zhang, S.", "Soto, J.", "Markl, V."]
  date: 2024
  page-range: 451-479
  parent: { type: periodical, title: The VLDB Journal, volume: 33 }
tstream:
  type: article
  title: Towards concurrent stateful stream processing on multicore processors
  author: ["Zhang, S.", "Wu, Y.", "Zhang, F.", "He, B."]
  date: 2020
  parent: { type: proceedings, title: ICDE }
doradd:
  type: article
  title: "DORADD: Deterministic parallel execution in the era of microsecond-scale computing"
  author: ["Liu, Z.", "Unal, M.", "Parkinson, M. J.", "Kogias, M."]
  date: 2025
  page-range: 282-296
  parent: { type: proceedings, title: PPoPP }
naiad:
  type: article
  title: "Naiad: A timely dataflow system"
  author: ["Murray, D. G.", "McSherry, F.", "Isaacs, R.", "Isard, M.", "Barham, P.", "Abadi, M."]
  date: 2013
  page-range: 439-455
  parent: { type: proceedings, title: SOSP }
raphtory:
  type: web
  title: Raphtory's example data
  url: https://github.com/Raphtory/Data
cpp-block-stm:
  type: web
  title: A parallel Block-STM in C++
  url: https://github.com/neo1202/parallel-block-stm
pevm:
  type: web
  title: The benchmarks of pevm
  url: https://github.com/risechain/pevm
