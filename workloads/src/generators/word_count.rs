use std::time::Duration;

use inorder_stm::params::ParamError;
use inorder_stm::{Context, Hints, Map, Operator, Reject, Schema};

use super::{Generator, KeyLaw, MAX_RECORDS};
use crate::{HandLoop, Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "50000", 1..=MAX_RECORDS, "how many different words there are"),
    WORDS = integer("words", "12", 1..=10_000, "how many words a line has"),
    SKEW = real("skew", "1", 0.0..=4.0, "the exponent of the words' Zipf law; 0 is uniform"),
] }

pub(super) const WORKLOAD: Generator = Generator {
    name: "word-count",
    help: "splits a line of text, and counts each of its words",
    params: PARAMS,
    event_cost: Some(|params| Duration::from_nanos(30 * WORDS.get(params))),
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::new(KEYS.get(&plan.params) as u32, SKEW.get(&plan.params));
    let words = WORDS.get(&plan.params);
    let mut schema = Schema::new();
    let counts = Counts(schema.map("counts").borrowed());
    Instance::generate_with_loop(plan, schema, counts, |_, rng| {
        let mut line = String::new();
        for _ in 0..words {
            spell(law.draw(rng), &mut line);
            line.push(' ');
        }
        line.pop();
        line
    })
}

/// Appends the word of this rank. As in a language, the more frequent words are the shorter.
fn spell(rank: u32, line: &mut String) {
    const CONSONANTS: &[u8; 8] = b"tnsrldmk";
    const VOWELS: &[u8; 4] = b"aeio";
    let mut rest = rank as usize;
    loop {
        line.push(CONSONANTS[rest % 8].into());
        line.push(VOWELS[rest / 8 % 4].into());
        rest /= 32;
        if rest == 0 {
            return;
        }
    }
}

struct Counts(Map<String, u64, str>);

impl Operator for Counts {
    type Event = String;
    type Output = u32;

    #[inline]
    fn process(&self, line: &String, cx: &mut impl Context<u32>) -> Result<(), Reject> {
        let mut words = 0;
        for word in line.split_ascii_whitespace() {
            self.0.add(cx, word, 1);
            words += 1;
        }
        cx.emit(words);
        Ok(())
    }

    fn hints(&self, line: &String, hints: &mut Hints) -> bool {
        (line.split_ascii_whitespace()).for_each(|word| self.0.hint_write(hints, word));
        true
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }
}

impl HandLoop for Counts {
    type Tables = foldhash::HashMap<String, u64>;

    fn tables(&self) -> Self::Tables {
        Self::Tables::default()
    }

    fn run_by_hand(&self, counts: &mut Self::Tables, lines: &[String], outputs: &mut Vec<u32>) {
        for line in lines {
            let mut words = 0;
            for word in line.split_ascii_whitespace() {
                match counts.get_mut(word) {
                    Some(count) => *count += 1,
                    None => _ = counts.insert(word.to_owned(), 1),
                }
                words += 1;
            }
            outputs.push(words);
        }
    }
}

#[cfg(test)]
mod tests {
    use inorder_stm::{Job, stream};

    use super::*;

    /// The outputs alone don't show the counts.
    #[test]
    fn the_operator_and_the_loop_count_alike() {
        let lines = ["ta na ta", "", " na  sa "].map(str::to_owned);
        let mut schema = Schema::new();
        let counts = Counts(schema.map("counts").borrowed());
        let mut state = schema.state();
        (Job::new(&counts, stream::slice(&lines), Vec::new()).run(&mut state)).unwrap();
        let mut by_hand = counts.tables();
        counts.run_by_hand(&mut by_hand, &lines, &mut Vec::new());
        for (word, count) in [("ta", 2), ("na", 2), ("sa", 1)] {
            assert_eq!(*counts.0.peek(&state, word).unwrap(), count);
            assert_eq!(by_hand[word], count);
        }
    }
}
