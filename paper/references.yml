thesis:
  type: thesis
  title: Speculation in Parallel and Distributed Event Processing Systems
  author: Brito, A.
  genre: Thesis, TU Dresden
  date: 2010
debs:
  type: article
  title: Speculative out-of-order event processing with software transaction memory
  author: [Brito, Fetzer, Sturzrehm, Felber]
  date: 2008
  page-range: 265-275
  parent: { type: proceedings, title: DEBS }
icdcs:
  type: article
  title: Minimizing latency in fault-tolerant distributed stream processing systems
  author: [Brito, Fetzer, Felber]
  date: 2009
  page-range: 173-182
  parent: { type: proceedings, title: ICDCS }
srds:
  type: article
  title: Multithreading-enabled active replication for event stream processing operators
  author: [Brito, Fetzer, Felber]
  date: 2009
  page-range: 22-31
  parent: { type: proceedings, title: SRDS }
block-stm:
  type: article
  title: "Block-STM: Scaling blockchain execution by turning ordering curse to a performance blessing"
  date: 2023
  parent: { type: proceedings, title: PPoPP }
seda:
  type: article
  title: "SEDA: An architecture for well-conditioned, scalable Internet services"
  author: [Welsh, Culler, Brewer]
  date: 2001
  parent: { type: proceedings, title: SOSP }
usits:
  type: article
  title: Adaptive overload control for busy Internet servers
  author: [Welsh, Culler]
  date: 2003
  parent: { type: proceedings, title: USITS }
elastic:
  type: article
  title: Elastic scaling of data parallel operators in stream processing
  author: [Schneider, Andrade, Gedik, Biem, Wu]
  date: 2009
  parent: { type: proceedings, title: IPDPS }
aria:
  type: article
  title: "Aria: A fast and practical deterministic OLTP database"
  author: [Lu, Yu, Cao, Madden]
  date: 2020
  parent: { type: proceedings, title: VLDB }
bohm:
  type: article
  title: Rethinking serializable multiversion concurrency control
  author: [Faleiro, Abadi]
  date: 2015
  parent: { type: proceedings, title: VLDB }
survey:
  type: article
  title: A survey on transactional stream processing
  date: 2023
  parent: { type: periodical, title: The VLDB Journal }
