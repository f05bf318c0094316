//! Telling that an agent has run away.

const MOST_CALLS: u32 = 256;
const MOST_REPEATS: u32 = 4;

/// The tool calls of one attempt.
#[derive(Default)]
pub(super) struct Calls {
    count: u32,
    last: String,
    repeats: u32,
}

impl Calls {
    /// Counts a call, given as text that is equal for equal calls. An error says how it ran away.
    pub fn count(&mut self, call: String) -> Result<(), String> {
        self.count += 1;
        self.repeats = if call == self.last { self.repeats + 1 } else { 1 };
        self.last = call;
        if self.repeats >= MOST_REPEATS {
            Err(format!("it made the same call {MOST_REPEATS} times running: {:.200}", self.last))
        } else if self.count >= MOST_CALLS {
            Err(format!("it made {MOST_CALLS} tool calls"))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs_away_at(calls: impl Iterator<Item = u32>) -> Option<usize> {
        let mut counted = Calls::default();
        calls
            .map(|call| counted.count(call.to_string()))
            .position(|result| result.is_err())
            .map(|index| index + 1)
    }

    #[test]
    fn the_same_call_four_times_running_is_a_runaway() {
        assert_eq!(runs_away_at([1, 1, 1, 2, 1, 1, 1].into_iter()), None);
        assert_eq!(runs_away_at([2, 1, 1, 1, 1].into_iter()), Some(5));
    }

    #[test]
    fn the_256th_call_is_a_runaway() {
        assert_eq!(runs_away_at(0..1000), Some(256));
    }
}
