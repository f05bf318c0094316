use sprag_github::command::{Command, parse, suggest};

fn typed(word: &str, text: &str) -> Option<Command> {
    Some(Command::Typed { word: word.into(), text: text.into() })
}

#[test]
fn line_ends_case_and_spaces_do_not_matter() {
    for comment in [
        "/sprag approve",
        "/sprag approve\r\n",
        "  /SPRAG \t Approve.  ",
        "\u{a0}/sprag\u{a0}approve",
        "Looks good\r\n/sprag approve",
        "> quoted\n\n/sprag approve",
        "<blockquote>a</blockquote>\n\n/sprag approve",
        "/sprga no\n\n/sprag approve",
    ] {
        assert_eq!(parse(comment), typed("approve", ""), "{comment:?}");
    }
    assert_eq!(parse("/sprag"), typed("", ""));
    assert_eq!(parse("/sprag request_changes\n---"), typed("request_changes", "---"));
}

#[test]
fn examples_and_other_peoples_words_are_inert() {
    for comment in [
        "",
        "> /sprag approve",
        "> she wrote\n/sprag approve",
        "`/sprag approve`",
        "`a\n/sprag approve\nb`",
        "```\n/sprag approve\n```",
        "~~~\n/sprag approve",
        "    /sprag approve",
        "- /sprag approve",
        "# /sprag approve",
        "\\/sprag approve",
        "Type /sprag approve",
        "<!-- /sprag approve -->",
        "<!--\n\n/sprag approve\n\n-->",
        "a <!--\n/sprag approve\n-->",
        "<div><!--\n\n/sprag approve",
        "<blockquote>\n\n/sprag approve\n\n</blockquote>",
        "a <code>\n/sprag approve\n</code>",
        "Hm\n\nOn Mon, 4 Jan 2027, Bot <a@example.com> wrote:\n\n/sprag approve",
        "Hm\n\nOn Mon, 4 Jan 2027, Bot <\na@example.com> wrote:\n\n/sprag approve",
        "Hm\n\nAm 4. Jan. schrieb Bot ***@***.***>:\n\n/sprag approve",
        "Hm\r\n\r\n-----Original Message-----\r\n/sprag approve",
        "Hm\n________________\nFrom: Bot\nSent: Monday\n\n/sprag approve",
        "/spragging approve",
        "/sprag/docs is a folder",
    ] {
        assert_eq!(parse(comment), None, "{comment:?}");
    }
}

#[test]
fn the_text_is_the_rest_as_written_less_what_is_hidden_or_mailed() {
    let code = "use *this*:\n\n```html\n<!-- kept -->\n-- \n```\n> and this";
    assert_eq!(parse(&format!("/sprag fix {code}").replace('\n', "\r\n")), typed("fix", code));
    assert_eq!(parse("/sprag fix\n\n    indented"), typed("fix", "    indented"));
    assert_eq!(parse("/sprag fix: a<!-- b -->\u{200b}c"), typed("fix", "ac"));
    assert_eq!(parse("/sprag fix it\n-- \nAlice"), typed("fix", "it"));
    assert_eq!(parse("/sprag fix it\n\nOn 4 Jan, Bot wrote:\n> old"), typed("fix", "it"));
}

#[test]
fn a_slip_is_reported_with_a_suggestion() {
    let slip = Command::Misspelt { typed: "/sprga".into(), word: "approve".into() };
    assert_eq!(parse("/sprga approve"), Some(slip));
    assert_eq!(suggest("aprove", ["fix", "approve"]), Some("approve"));
    assert_eq!(suggest("merge", ["fix", "approve"]), None);
}
