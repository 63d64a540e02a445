//! Makes a failing case small by editing the decisions that generated it, so that it stays valid.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use crate::{Case, Choices, generate};

/// The simplest case found that still `fails`, starting from the decisions of one that does. It asks `fails` at most
/// `attempts` times.
pub fn shrink(failing: &Choices, attempts: usize, fails: impl FnMut(&Case) -> bool) -> Case {
    let mut choices = Choices::replay(failing.kind(), failing.made().to_vec());
    let case = generate(&mut choices);
    let verdicts = HashMap::from([(case.to_string(), true)]);
    let mut shrinker = Shrinker { choices, case, verdicts, attempts, fails };
    loop {
        let before = shrinker.choices.made().to_vec();
        shrinker.edit_spans(|_, _| vec![Vec::new()]);
        shrinker.edit_spans(|_, span| vec![vec![0; span.len()], vec![0; 1], vec![0; 2], vec![0; 3]]);
        shrinker.edit_spans(inner_parts);
        shrinker.lower_decisions();
        if shrinker.choices.made() == before {
            return shrinker.case;
        }
    }
}

/// The largest parts within a part, each of which may be able to stand in its place.
fn inner_parts(choices: &Choices, outer: &Range<usize>) -> Vec<Vec<u64>> {
    let is_inside = |span: &&Range<usize>| *span != outer && outer.start <= span.start && span.end <= outer.end;
    let mut inner: Vec<_> = choices.spans().iter().filter(is_inside).collect();
    inner.sort_by_key(|span| Reverse(span.len()));
    inner.into_iter().take(6).map(|span| choices.made()[span.clone()].to_vec()).collect()
}

struct Shrinker<F> {
    choices: Choices,
    case: Case,
    /// Many edits give a case that was seen before, and running one costs far more than generating it.
    verdicts: HashMap<String, bool>,
    attempts: usize,
    fails: F,
}

impl<F: FnMut(&Case) -> bool> Shrinker<F> {
    /// Replaces a stretch of the decisions if that makes them shorter or lower, and the case still fails.
    fn try_edit(&mut self, stretch: Range<usize>, replacement: Vec<u64>) -> bool {
        if self.attempts == 0 {
            return false;
        }
        let mut decisions = self.choices.made().to_vec();
        decisions.splice(stretch, replacement);
        let mut choices = Choices::replay(self.choices.kind(), decisions);
        let case = generate(&mut choices);
        let (new, old) = (choices.made(), self.choices.made());
        let improves = (new.len(), new) < (old.len(), old)
            && *self.verdicts.entry(case.to_string()).or_insert_with(|| {
                self.attempts -= 1;
                (self.fails)(&case)
            });
        if improves {
            (self.choices, self.case) = (choices, case);
        }
        improves
    }

    /// Tries replacements for each part, outer parts before inner ones and later before earlier. Nothing depends on
    /// the last statement, so it is the likeliest to go.
    fn edit_spans(&mut self, replacements: impl Fn(&Choices, &Range<usize>) -> Vec<Vec<u64>>) {
        let mut done = 0;
        while let Some(span) = self.choices.spans().iter().nth_back(done).cloned() {
            let mut candidates = replacements(&self.choices, &span).into_iter();
            if !candidates.any(|replacement| self.try_edit(span.clone(), replacement)) {
                done += 1;
            }
        }
    }

    fn lower_decisions(&mut self) {
        let mut place = 0;
        while let Some(&decision) = self.choices.made().get(place) {
            // A large decision is a seed, of which a near one is no simpler.
            let lower = if decision < 1 << 16 { vec![0, 1, decision / 2, decision.saturating_sub(1)] } else { vec![0] };
            if !lower.into_iter().any(|lower| lower < decision && self.try_edit(place..place + 1, vec![lower])) {
                place += 1;
            }
        }
    }
}
