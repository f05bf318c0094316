use sprag_github::{
    command,
    text::{LIMIT, clean, inert, inert_title},
};

#[test]
fn what_github_hides_is_removed() {
    for written in [
        "a <!-- secret --> z",
        "a\r\n\r\n<!--\r\nsecret\r\n\r\nsecret\r\n-->\r\nz",
        "a z\n\n<!-- secret",
        "a\n\n<div><!--\n\nsecret\n\n--> z",
        "a <?secret?> <![CDATA[secret]]> z",
        "a\n\n[//]: # (secret)\n[//]: # (secret)\n\nz",
        "a\n\n> [comment]: <> 'secret\n> secret'\n\n- z",
        "[a][1] z\n\n[1]: /page \"secret\"\n[1]: /secret",
        "a z\n\n[^note]: a secret here",
        "a\n\n\u{200b}```\n<!-- secret -->\nz",
        "a | z\n-|-\n`a <!-- secret --> | b`",
    ] {
        let shown = clean(written);
        assert!(!shown.contains("secret"), "{written:?} gave {shown:?}");
        assert!(shown.contains('a') && shown.contains('z'), "{written:?} gave {shown:?}");
    }
    assert_eq!(clean("a\u{200b}\u{202e}\u{e0041}\u{feff}\u{1b}\u{200d}\u{fe0f}\u{2066}z"), "az");
    assert_eq!(clean("👩\u{200d}\u{200d}\u{200c}\u{e0100}"), "👩");
    assert!(clean("[a][1]\n\n[1]: /page").contains("[1]: /page"));
}

#[test]
fn what_github_shows_is_kept() {
    for written in [
        "`<!-- code -->` and\n\n```\n<!-- code -->\n[//]: # (code)\n```\n\n    <!-- code -->",
        "- [ ] one [two]\n- [three](/x)\n  - \\[four]\n\n> [!NOTE]\n> a <!-- b",
        "a[^1]\n\n[^1]: a note\n\n| [a] | b |\n|-|-|\n| c | <b>d</b> |",
        "👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 👍🏽 1\u{fe0f}\u{20e3}",
        "می\u{200c}خواهم क्\u{200d}ष",
    ] {
        assert_eq!(clean(written), written);
    }
}

#[test]
fn outgoing_text_sets_nothing_off() {
    for (written, sent) in [
        ("@bob, (@acme/team) _@al_", "@|bob, (@|acme/team) _@|al_"),
        ("&#64;bob &#x0040;bob \\@bob <b>@bob</b>", "&#64;|bob &#x0040;|bob \\@|bob <b>@|bob</b>"),
        ("<div>\n@bob", "<div>\n@|bob"),
        (
            "Fixes #1, closed: a/b#2, **resolve** GH-3",
            "F|ixes #1, c|losed: a/b#2, **r|esolve** GH-3",
        ),
        ("fix https://x.example/a/b/issues/4", "f|ix https://x.example/a/b/issues/4"),
        ("a\r\n/sprag approve\n/sprga no", "a\n\\/sprag approve\n\\/sprga no"),
        ("<!-- sprag:status:00 -->", "<!-- |sprag:status:00 -->"),
    ] {
        assert_eq!(inert(written).replace('\u{200b}', "|"), sent);
        assert_eq!(inert(&inert(written)), inert(written));
        assert_eq!(command::parse(&clean(&inert(written))), None);
    }
}

#[test]
fn code_addresses_and_plain_words_go_out_as_they_are() {
    let text = "Type `/sprag approve`; `@Test` fixes it, see #1 or prefix #2. Mail a@b.example or \
        see https://npm.example/@types/node\n\n```\n@Override\n/sprag fix\n```";
    assert_eq!(inert(text), text);
}

#[test]
fn long_text_is_cut_between_characters_with_a_notice() {
    let sent = inert(&format!("````\n{}", "🦀".repeat(LIMIT)));
    assert!((LIMIT - 1000..LIMIT).contains(&sent.encode_utf16().count()));
    assert!(sent.ends_with("🦀\n````\n\n*The rest is cut: GitHub takes no more.*"));
    assert!(!inert(&format!("`@bob {}`", "a".repeat(LIMIT))).contains("@bob"));
    let title = inert_title(&"word\n".repeat(100));
    assert!(title.chars().count() <= 256 && title.ends_with('…') && !title.contains('\n'));
}

#[test]
fn any_mix_of_markup_is_read_and_comes_out_inert() {
    let pieces: Vec<_> =
        "<!--,-->,<div>,<?,>,\n,\n\n,\r,`,```,[a],[^a],: ,(,- ,    ,é,\u{200b},\\,|,\
        -|-,@b,&,;,/sprag go,fixes #1,\t,<code>,-- ,\u{a0}"
            .split(',')
            .collect();
    let mut seed = 1u64;
    for _ in 0..20_000 {
        let piece = |_| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pieces[(seed >> 33) as usize % pieces.len()]
        };
        let text: String = (0..10).map(piece).collect();
        command::parse(&text);
        assert!(!clean(&text).contains(['\r', '\u{200b}']), "{text:?}");
        assert_eq!(command::parse(&inert(&text)), None, "{text:?}");
    }
}
