// Reads numbers, verdicts and figures from the reference run.

#let root = "/results/reference/"
#let rows-of(file) = csv(root + file + ".csv", row-type: dictionary)
#let findings = rows-of("findings")
#let machine = json(root + "targets/manifest.json").machine

// The lines of a table that have these settings. An array is any of its values. Durations are in nanoseconds.
#let select(file, settings) = {
  let spelling(value) = if type(value) == bool { repr(value) } else { str(value) }
  let matches(row) = settings.pairs().all(((name, values)) => row.at(name) in (values,).flatten().map(spelling))
  let rows = rows-of(file).filter(matches)
  assert(rows.len() > 0, message: file + " has no " + repr(settings))
  rows
}
#let only(values) = {
  assert.eq(values.len(), 1, message: "not one point: " + repr(values))
  values.first()
}

// A statistic of `field` at each point with these settings, or at the only one.
#let column(experiment, name, settings) = select(experiment + "/summary", settings).map(row => float(row.at(name)))
#let means(experiment, field, ..settings) = column(experiment, field + "_mean", settings.named())
#let medians(experiment, field, ..settings) = column(experiment, field + "_median", settings.named())
#let mean(..point) = only(means(..point))
#let median(..point) = only(medians(..point))

// The fields of each run of an experiment, with its settings.
#let runs(experiment) = read(root + experiment + "/runs.jsonl").trim().split("\n").map(line => {
  let run = json(bytes(line))
  run.point + run.fields
})

// Millions of events a second in the benchmark against timely.
#let beside-timely(keys) = {
  let lines = read(root + "timely.txt").trim().split("\n").map(line => line.split())
  let rates = only(lines.filter(cells => cells.first() == str(keys))).slice(1, 5).map(float)
  ("ours", "ours-on-two", "timely", "timely-on-two").zip(rates).to-dict()
}

#let fixed(number, places) = {
  let digits = str(calc.round(float(number), digits: places)).split(".")
  let fraction = digits.at(1, default: "")
  digits.first() + if places > 0 { "." + fraction + "0" * (places - fraction.len()) }
}
#let whole(number) = fixed(number, 0).clusters().rev().chunks(3).map(array.join).join(",").rev()
#let times(number, places: 2) = fixed(number, places) + "×"
#let percent(share, places: 0) = fixed(100 * share, places) + "%"
#let ms(microseconds) = fixed(microseconds / 1e3, if microseconds < 2e3 { 2 } else if microseconds < 1e4 { 1 } else { 0 }) + "\u{a0}ms"
#let seconds(microseconds) = fixed(microseconds / 1e6, 1) + "\u{a0}s"
#let span(values, format) = (calc.min(..values), calc.max(..values)).map(format).dedup().join(" to ")

// The prose explains particular verdicts. If a new run changes one, the build stops until the prose is read again.
#let outcome(finding) = if finding.kind == "" { finding.verdict } else { finding.kind.split("; ").first().replace(" on this machine", "") }
#let claim(id, expected) = {
  let found = outcome(only(findings.filter(finding => finding.claim == id)))
  assert.eq(found, expected, message: id + " is now: " + found)
  strong(id + if found in ("holds", "no longer applies") { " " } else { " is " } + found + ".")
}

// The mean that decided a check, which is that of its worst point, and its 95% interval.
#let decided(experiment, id, check: 0, format: number => fixed(number, 2)) = {
  let evidence = only(select("claims", (experiment: experiment, claim: id))).evidence.split("; ").at(check)
  let numbers = evidence.match(regex("(\\S+) \\(95% interval (\\S+) to (\\S+)\\)")).captures
  let (mean, low, high) = numbers.map(float).map(format)
  [#mean \[#low,~#high\]]
}

#let name-of(claim) = claim.experiment + "/" + claim.claim
#let count(claims, verdict) = claims.filter(claim => claim.verdict == verdict).len()

#let plot(name, caption, wide: false) = figure(
  image(root + name + ".pdf"),
  caption: caption,
  placement: if wide { top } else { auto },
  scope: if wide { "parent" } else { "column" },
)

// A row for each finding, under its short wording.
#let verdicts(wordings) = {
  assert.eq(wordings.keys().sorted(), findings.map(finding => finding.claim).sorted())
  set text(size: 8pt)
  set par(justify: false)
  table(
    columns: (auto, 1fr, auto, auto, auto),
    align: left,
    stroke: none,
    inset: (x: 4pt, y: 2.2pt),
    table.hline(),
    table.header[][*Claim*][*Evidence*][*Verdict*][*Tests*],
    table.hline(stroke: 0.5pt),
    ..for (id, wording) in wordings {
      let finding = only(findings.filter(finding => finding.claim == id))
      let own = rows-of("claims").filter(test => name-of(test) in finding.tested_by.split("; "))
      (id, wording, finding.mode.replace("measured and simulated", "both"), outcome(finding), [#count(own, "holds") of #own.len()])
    },
    table.hline(),
  )
}
