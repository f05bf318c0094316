//! A terminal's recent output, for whoever joins it.

use std::collections::BTreeMap;

const KEPT: usize = 256 << 10;
const ESCAPE: u8 = 0x1b;

#[derive(Default)]
pub(super) struct Replay {
    bytes: Vec<u8>,
    /// How many bytes came before those.
    dropped: u64,
    /// Each private mode, such as the other screen, with the last `h` or `l` that those gave it.
    modes: BTreeMap<u16, char>,
}

impl Replay {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() < 2 * KEPT {
            return;
        }
        let mut cut = 0;
        for piece in pieces(&self.bytes) {
            if cut >= self.bytes.len() - KEPT {
                break;
            }
            cut += piece.len();
            if let [ESCAPE, b'[', b'?', numbers @ .., set @ (b'h' | b'l')] = piece {
                let numbers = str::from_utf8(numbers).unwrap_or_default().split(';');
                let modes = numbers.filter_map(|number| Some((number.parse().ok()?, *set as char)));
                self.modes.extend(modes);
            }
        }
        self.bytes.drain(..cut);
        self.dropped += cut as u64;
    }

    /// What brings a terminal up to date, and the place to go on from. It asks the terminal
    /// nothing, since the answers would reach the program as typing.
    pub fn recent(&self) -> (Vec<u8>, u64) {
        let modes =
            self.modes.iter().flat_map(|(mode, set)| format!("\x1b[?{mode}{set}").into_bytes());
        let shown = pieces(&self.bytes).filter(|piece| !is_question(piece)).flatten().copied();
        (modes.chain(shown).collect(), self.end())
    }

    /// What is still kept of the output after `place`, which moves to the end.
    pub fn since(&self, place: &mut u64) -> Vec<u8> {
        let from = std::mem::replace(place, self.end()).saturating_sub(self.dropped);
        self.bytes[from as usize..].to_vec()
    }

    pub fn is_partial(&self) -> bool {
        self.dropped > 0
    }

    fn end(&self) -> u64 {
        self.dropped + self.bytes.len() as u64
    }
}

/// Splits output into escape sequences and lines of text.
fn pieces(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let after = |from: usize, ends: &dyn Fn(usize) -> bool| {
            (from..rest.len()).find(|at| ends(*at)).map_or(rest.len(), |at| at + 1)
        };
        let length = match rest {
            [] => return None,
            [ESCAPE, b'[', ..] => after(2, &|at| (0x40..0x7f).contains(&rest[at])),
            [ESCAPE, b']' | b'P' | b'_', ..] => {
                after(2, &|at| rest[at] == 7 || rest[at - 1] == ESCAPE)
            }
            _ => after(0, &|at| rest[at] == b'\n' || rest.get(at + 1) == Some(&ESCAPE)),
        };
        rest.split_off(..length.min(KEPT))
    })
}

fn is_question(piece: &[u8]) -> bool {
    matches!(
        piece,
        [ESCAPE, b'[', .., b'c' | b'n' | b't']
            | [ESCAPE, b'[', .., b'$', b'p']
            | [ESCAPE, b'[', b'>', .., b'q']
            | [ESCAPE, b'[', b'?', .., b'u' | b'm']
            | [ESCAPE, b']', .., b'?', 7]
            | [ESCAPE, b']', .., b'?', ESCAPE, b'\\']
            | [ESCAPE, b'P' | b'_', ..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_keeps_the_drawing_and_leaves_out_the_questions() {
        let mut replay = Replay::default();
        replay
            .push(b"a\x1b[6n\x1b[31mb\x1b]11;?\x1b\\\x1b[c\x1b[?uc\x1b]0;title\x07\x1b[?2026$p\n");
        assert_eq!(replay.recent().0, b"a\x1b[31mbc\x1b]0;title\x07\n");
    }

    #[test]
    fn old_output_goes_by_whole_lines_and_its_modes_stay() {
        let (mut replay, mut place) = (Replay::default(), 0);
        replay.push(b"\x1b[?1049;25h\x1b[?25lfirst\n");
        (0..KEPT).for_each(|_| replay.push(b"a line\n"));
        let recent = replay.recent().0;
        assert!(recent.starts_with(b"\x1b[?25l\x1b[?1049ha line\n") && recent.len() < 3 * KEPT);
        assert!(replay.since(&mut place).starts_with(b"a line\n"));
        replay.push(b"last");
        assert_eq!(replay.since(&mut place), b"last");
    }
}
