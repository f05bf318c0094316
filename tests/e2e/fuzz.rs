//! Seeded mutations of what strangers can write: comments and tokens.

use fastrand::Rng;
use sprag_github::{
    command::{self, Command},
    text,
};
use sprag_protocol::{RunId, SandboxId, WorkspaceId};
use sprag_service::Tokens;

const PIECES: [&str; 30] = [
    "/sprag",
    " approve",
    "\n",
    "\r\n",
    "\n\n",
    "> ",
    "`",
    "```",
    "~~~",
    "    ",
    "\t",
    "<!--",
    "-->",
    "@ada",
    "fixes #1",
    "- ",
    "# ",
    "[a]: ",
    "(",
    ")",
    "\u{200b}",
    "\u{202e}",
    "é",
    "🦀",
    "\\",
    "<div>",
    "&#47;",
    "*",
    "On Monday, Ada wrote:",
    " ",
];

fn comment(dice: &mut Rng) -> String {
    (0..dice.usize(1..14)).map(|_| dice.choice(PIECES).unwrap()).collect()
}

#[test]
fn no_comment_breaks_the_parser_and_none_that_sprag_posts_or_that_is_quoted_is_a_command() {
    let (mut dice, mut commands) = (Rng::with_seed(0), 0);
    let is_command = |text: &str| matches!(command::parse(text), Some(Command::Typed { .. }));
    for _ in 0..20_000 {
        let written = comment(&mut dice);
        commands += usize::from(is_command(&written));
        assert!(!text::clean(&written).contains('\u{202e}'), "{written:?}");
        assert!(!is_command(&text::inert(&written)), "{written:?}");
        let quoted: String = written.lines().map(|line| format!("> {line}\n")).collect();
        assert!(!is_command(&quoted), "{written:?}");
    }
    assert!(commands > 100, "{commands}");
}

#[test]
fn no_change_to_a_sandboxs_token_leaves_it_valid() {
    let (tokens, mut dice) = (Tokens::new("admin", "key"), Rng::with_seed(0));
    let token = tokens.for_sandbox(
        RunId(uuid::Uuid::from_u128(7 << 100)),
        SandboxId { workspace: WorkspaceId(1), generation: 2 },
    );
    for _ in 0..20_000 {
        let mut changed = token.clone();
        let at = dice.usize(..token.len());
        changed.replace_range(
            at..token.len().min(at + dice.usize(..3)),
            dice.choice(["", "0", "+", ".", "-", "A", "é", "99999999999999999999"]).unwrap(),
        );
        assert_eq!(tokens.identify(&changed).is_some(), changed == token, "{changed}");
    }
}
