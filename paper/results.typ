// Reads numbers, verdicts and figures from the reference run.

#let root = "/results/reference/"
#let claims = csv(root + "claims.csv", row-type: dictionary)
#let machine = json(root + "targets/manifest.json").machine

// The median of `field` at the one point with these settings. Durations are in nanoseconds.
#let median(experiment, field, ..settings) = {
  let matches(row) = settings.named().pairs().all(((name, value)) => {
    row.at(name) == if type(value) == bool { repr(value) } else { str(value) }
  })
  let rows = csv(root + experiment + "/summary.csv", row-type: dictionary).filter(matches)
  assert.eq(rows.len(), 1, message: experiment + ": " + repr(settings) + " is not one point")
  float(rows.first().at(field + "_median"))
}

#let fixed(number, places) = {
  let digits = str(calc.round(number, digits: places)).split(".")
  let fraction = digits.at(1, default: "")
  digits.first() + if places > 0 { "." + fraction + "0" * (places - fraction.len()) }
}
#let times(number, places: 2) = fixed(number, places) + "×"
#let percent(share) = fixed(100 * share, 0) + "%"
#let ms(microseconds) = fixed(microseconds / 1000, if microseconds < 1e4 { 2 } else { 0 }) + "\u{a0}ms"

#let count(verdict) = claims.filter(claim => claim.verdict == verdict).len()
#let plot(name, caption) = figure(image(root + name + ".pdf"), caption: caption, placement: auto)
