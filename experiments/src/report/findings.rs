//! One verdict for each published claim, from every experiment that tests it.

use indexmap::IndexSet;

use super::Judged;
use crate::Fields;
use crate::analyse::claims::{Judgement, Verdict};
use crate::fields::group_by;
use crate::store::results::Results;

pub const HEADER: &str = "claim,source,verdict,mode,guarded,quick,tested_by,statement,evidence";

pub struct Finding<'a> {
    pub id: &'a str,
    pub tests: Vec<(&'a Results, &'a Judgement<'a>)>,
}

/// The claims that have a source, gathered by the published claim that they test, T2 before T10.
pub fn findings<'a>(all: &'a [Judged<'a>]) -> Vec<Finding<'a>> {
    let tests =
        (all.iter()).flat_map(|judged| judged.judgements.iter().map(|it| (judged.results, it)));
    let published = tests.filter(|(_, judgement)| judgement.claim.source.is_some());
    let mut by_id = group_by(published, |&(_, Judgement { claim, .. })| {
        claim.part_of.as_deref().unwrap_or(&claim.id)
    });
    by_id.sort_by_cached_key(|&id, _| (id.trim_end_matches(char::is_numeric), id.len(), id));
    by_id
        .into_iter()
        .map(|(id, tests)| Finding { id, tests })
        .collect()
}

impl Finding<'_> {
    /// The worst of its tests' verdicts.
    pub fn verdict(&self) -> Verdict {
        let verdicts = self.tests.iter().map(|(_, judgement)| judgement.verdict);
        verdicts.min().unwrap_or(Verdict::Inconclusive)
    }

    /// Why the tests with that verdict don't hold.
    pub fn kind(&self) -> String {
        let worst =
            (self.tests.iter()).filter(|(_, judgement)| judgement.verdict == self.verdict());
        let kinds = IndexSet::<_>::from_iter(worst.map(|(_, judgement)| judgement.kind));
        Vec::from_iter(kinds).join("; ")
    }

    pub fn source(&self) -> String {
        self.listed(|_, judgement| judgement.claim.source.clone().unwrap_or_default())
    }

    /// Each distinct text that its tests give.
    fn listed(&self, text: impl Fn(&Results, &Judgement) -> String) -> String {
        let texts: IndexSet<_> = self
            .tests
            .iter()
            .map(|(results, judgement)| text(results, judgement))
            .collect();
        Vec::from_iter(texts).join("; ")
    }

    /// A line of `findings.csv`.
    pub fn line(&self) -> Fields {
        let judgements = || self.tests.iter().map(|(_, judgement)| judgement);
        let measured = judgements().any(|judgement| judgement.measured);
        let simulated = judgements().any(|judgement| judgement.simulated);
        Fields::new()
            .with("claim", self.id)
            .with("source", self.source())
            .with("verdict", self.verdict().to_string())
            .with("mode", Judgement::mode_of(measured, simulated))
            .with(
                "guarded",
                judgements().all(|judgement| !judgement.claim.guards.is_empty()),
            )
            .with(
                "quick",
                self.tests.iter().any(|(results, _)| results.manifest.quick),
            )
            .with(
                "tested_by",
                self.listed(|results, judgement| {
                    format!("{}/{}", results.name(), judgement.claim.id)
                }),
            )
            .with(
                "statement",
                self.listed(|_, judgement| judgement.claim.text.clone()),
            )
            .with(
                "evidence",
                self.listed(|results, judgement| {
                    format!("{}: {}", results.name(), judgement.all_evidence())
                }),
            )
            .with("kind", self.kind())
    }
}
