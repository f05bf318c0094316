const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const AS_TEXT: char = '\u{fe0e}';
const AS_EMOJI: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';

/// Without control, invisible, direction and tag characters. A joiner or selector stays where it
/// shapes an emoji or a script, but never a run of them, which could spell something.
pub fn visible(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let before = kept.chars().next_back().unwrap_or(' ');
        let after = chars.peek().copied().unwrap_or(' ');
        let keep = match c {
            '\n' | '\t' => true,
            NON_JOINER => joins(before),
            JOINER => joins(before) || (is_emoji(before) || before == AS_EMOJI) && is_emoji(after),
            AS_TEXT | AS_EMOJI => is_emoji(before) || after == KEYCAP,
            _ => !c.is_control() && !is_invisible(c),
        };
        if keep {
            kept.push(c);
        }
    }
    kept
}

/// Unicode's default-ignorable code points, and the marks for interlinear notes.
fn is_invisible(c: char) -> bool {
    matches!(
        u32::from(c),
        0xad | 0x34f
            | 0x61c
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x202a..=0x202e
            | 0x2060..=0x206f
            | 0x3164
            | 0xfe00..=0xfe0f
            | 0xfeff
            | 0xffa0
            | 0xfff0..=0xfffb
            | 0x1bca0..=0x1bca3
            | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

/// Arabic and its neighbours, the scripts of India and South-East Asia, and Mongolian.
fn joins(c: char) -> bool {
    matches!(u32::from(c), 0x600..=0x109f | 0x1780..=0x18af | 0xfb50..=0xfdff | 0xfe70..=0xfefc)
}

fn is_emoji(c: char) -> bool {
    matches!(
        u32::from(c),
        0xa9 | 0xae | 0x203c | 0x2049 | 0x2100..=0x2bff | 0x3030 | 0x303d | 0x3297 | 0x3299
            | 0x1f000..=0x1faff
    )
}
