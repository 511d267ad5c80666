//! Replies as models write them and editors save them.

mod drafts;
mod literals;
mod shared_lines;

use fumehood::{Language, Reply, text::decode};
use proptest::prelude::*;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::support::{assert_has, python, seeded};

#[track_caller]
fn codes(markdown: &str) -> Vec<String> {
    let blocks = Reply::parse(markdown).unwrap().blocks;
    assert!(
        blocks.iter().all(|block| block.flaw().is_none()),
        "{blocks:?}"
    );
    blocks.iter().map(|block| block.code().to_owned()).collect()
}

/// Asserts that the reply has a block which is rejected as ambiguous, for a reason that holds `why`.
#[track_caller]
fn assert_ambiguous(markdown: &str, why: &str) {
    let blocks = Reply::parse(markdown).unwrap().blocks;
    let flaw = blocks.iter().find_map(|block| block.flaw());
    let flaw = flaw.unwrap_or_else(|| panic!("{markdown:?} gave {blocks:?}"));
    assert_has(flaw, "is ambiguous");
    assert_has(flaw, why);
}

#[test]
fn tags_are_read_in_any_case_with_aliases_and_attributes() {
    let python = "python|Python|PY|python3|python3.12| python |python title=\"a.py\"|{python}|{.python .x}|python:a.py|python{1,3}|python,ignore|language-python";
    for (tags, language) in [
        (python, Language::Python),
        ("bash|BASH", Language::Bash),
        ("sh|Shell", Language::Sh),
    ] {
        for tag in tags.split('|') {
            let reply = Reply::parse(&format!("```{tag}\nx\n```")).unwrap();
            assert_eq!(reply.blocks[0].language(), language, "{tag}");
        }
    }
    for tag in [
        "",
        "pycon",
        "python2",
        "python-repl",
        "console",
        "text python",
        "rust",
    ] {
        let reply = Reply::parse(&format!("Look:\n```{tag}\nx\n```")).unwrap();
        assert_eq!(reply.blocks, [], "{tag}");
        assert_has(&reply.notes[0], "line 2");
    }
}

#[test]
fn fences_follow_commonmark() {
    for (markdown, code) in [
        ("\u{feff}```py\r\na\r\n\r\nb\r\n```\r\n", "a\n\nb\n"),
        ("~~~py\n```\n~~~", "```\n"),
        ("````py\n```sh\nx\n```\n`````  \n", "```sh\nx\n```\n"),
        (
            "```py\nprint('```')\n    ```\n```",
            "print('```')\n    ```\n",
        ),
        (
            "1. Run:\n\n   ```py\n   if a:\n       b\n   ```\n2. Done",
            "if a:\n    b\n",
        ),
        ("- a\n  - b\n    ```py\n    x\n\n    y\n    ```", "x\n\ny\n"),
        (
            "- a\n\n\t```sh\n\tcat <<-E\n\t\tx\n\tE\n\t```",
            "cat <<-E\n\tx\nE\n",
        ),
        ("> ```py\n> x\n> ```", "x\n"),
        ("```py\n```", ""),
        (
            "<answer>\n```py\n'''\n\n<b>\n'''\n```\n</answer>",
            "'''\n\n<b>\n'''\n",
        ),
    ] {
        assert_eq!(codes(markdown), [code], "{markdown:?}");
    }
}

#[test]
fn a_closing_fence_may_have_any_blanks_around_it() {
    for (first, margin) in [("", ""), ("> ", "> "), ("1. ", "   "), ("- > ", "  > ")] {
        for (open, close) in [
            ("```", "```"),
            ("~~~", "~~~"),
            ("```", "`````"),
            ("~~~~", "~~~~"),
        ] {
            for before in ["", "  ", "      ", "\t"] {
                for after in ["\t", " \t ", "\u{a0}", "\u{3000}", "\u{c}", "\t\r"] {
                    let block = |tag| {
                        format!("{first}{open}{tag}\n{margin}a\n{margin}{before}{close}{after}\n")
                    };
                    let reply = format!(
                        "{}\nThen:\n\n{}\n{}Done.",
                        block("sh"),
                        block("text"),
                        block("py")
                    );
                    assert_eq!(codes(&reply), ["a\n", "a\n"], "{reply:?}");
                }
            }
        }
    }
}

#[test]
fn a_list_items_block_may_stand_at_the_left_edge() {
    for (markdown, code) in [
        ("1. Run:\n   ```py\n   a\n```\n2. Done", "a\n"),
        ("1. Run:\n   ```py\nif a:\n    b\n   ```", "if a:\n    b\n"),
        (
            "- ```sh\n  cat <<E\na:\n    b\nE\n  ls\n  ```",
            "cat <<E\na:\n    b\nE\nls\n",
        ),
        ("- ```sh\n  cat <<E\n  a\nE\n  ```", "cat <<E\na\nE\n"),
    ] {
        assert_eq!(codes(markdown), [code], "{markdown:?}");
    }
}

#[test]
fn what_only_looks_like_a_fence_is_not_run() {
    for markdown in [
        "````markdown\n```py\nx\n```\n````",
        "<!--\n```py\nx\n```\n-->",
        "Use ```x``` here.",
        "Text\n\n    ```py\n    x\n    ```",
    ] {
        assert_eq!(codes(markdown), [""; 0], "{markdown:?}");
    }
    assert_has(
        &Reply::parse("    ```py\n    x\n    ```").unwrap().notes[0],
        "indented",
    );
}

#[test]
fn an_unclosed_fence_is_a_flaw() {
    for markdown in [
        "```py",
        "```py\n",
        "```py\nx",
        "```py\nx\n``",
        "````py\nx\n```\n",
        "~~~py\nx\n```",
        "- ```py\n  x",
    ] {
        let reply = Reply::parse(markdown).unwrap();
        assert_has(reply.blocks[0].flaw().unwrap(), "cut off");
    }
    let reply = Reply::parse("- ```py\n  a\nb\n  ```\n").unwrap();
    assert_has(reply.blocks[0].flaw().unwrap(), "list item");
    assert_has(&Reply::parse("```json\n{").unwrap().notes[0], "cut off");
}

#[test]
fn a_filename_line_names_the_file() {
    for (code, name) in [
        ("# filename: a.py\nx", Some("a.py")),
        ("#Filename:  ./src/my file.py \r\nx", Some("src/my file.py")),
        ("\n#!/bin/sh\n# filename: `run.sh`", Some("run.sh")),
        ("# filename: /workspace/a.py", Some("a.py")),
        ("x = 1\n# filename: a.py", None),
        ("# filenames: a, b", None),
    ] {
        assert_eq!((python(code).filename(), python(code).flaw()), (name, None));
    }
}

#[test]
fn text_is_decoded_or_refused_with_its_line() {
    let (saved, text) = ("é😀\r\n```py\rx\n", "é😀\n```py\nx\n");
    let marked = format!("\u{feff}{saved}");
    assert_eq!(decode(saved.as_bytes()).unwrap(), text);
    assert_eq!(decode(marked.as_bytes()).unwrap(), text);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        assert_eq!(decode(&utf16(&marked)).unwrap(), text);
        for unmarked in [saved, "print(1)\n"] {
            assert_has(decode(&utf16(unmarked)).unwrap_err(), "byte order mark");
        }
    }
    assert_has(
        decode(b"a\ncaf\xe9\n").unwrap_err(),
        "line 2 is not valid UTF-8",
    );
    assert_has(
        decode(b"some text\n\0more text").unwrap_err(),
        "line 2 holds a NUL",
    );
    assert_has(decode(b"\xff\xfea\0b").unwrap_err(), "not valid UTF-16LE");
}

#[test]
fn a_reply_past_a_limit_is_refused_and_its_notes_are_bounded() {
    assert_has(
        Reply::parse(&" ".repeat(Reply::MAX_BYTES + 1)).unwrap_err(),
        "2 MiB",
    );
    assert_eq!(codes(&"```py\n```\n".repeat(1000)).len(), 1000);
    assert_has(
        Reply::parse(&"```py\n```\n".repeat(1001)).unwrap_err(),
        "1000 blocks",
    );
    let notes = Reply::parse(&"```c\n```\n".repeat(5000)).unwrap().notes;
    assert_eq!(
        (notes.len(), notes[20].as_str()),
        (21, "4980 more blocks were not run.")
    );
}

/// Each of these would take minutes if any part of the reply were read once for each repeat.
#[test]
fn large_contrived_replies_are_parsed() {
    for unit in [
        "```py\n\\\"\"\"\n```\n",
        "<think>\n```sh\ncat <<E\n```\n</think>\n",
        "<think>\n```\n```a\n</think>\n",
        "a ```py ~~~py ",
        "```py a``` ",
        "```a\n",
        "- ",
        "> - a\n\n",
        "<think ",
        "` `` ",
        "a ``` b\n",
    ] {
        let reply = unit.repeat(Reply::MAX_BYTES / 4 / unit.len());
        match Reply::parse(&reply) {
            Ok(reply) => assert!(
                reply.blocks.len() < 20 && reply.notes.len() <= 21,
                "{unit:?}"
            ),
            Err(error) => assert_has(error, "1000 blocks"),
        }
    }
}

/// The code of the fences that a CommonMark parser finds.
fn commonmark(markdown: &str) -> Vec<String> {
    let (mut found, mut code) = (Vec::new(), None);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(kind)) if kind.is_fenced() => code = Some(String::new()),
            Event::Text(text) => code.iter_mut().for_each(|code| code.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => found.extend(code.take()),
            _ => {}
        }
    }
    found
}

/// A block in lists and quotations that are nested in any way.
fn nested() -> impl Strategy<Value = String> {
    let markers = prop::sample::select(vec!["> ", ">", "- ", "*   ", "1. ", "10) ", " - "]);
    let lines = prop::collection::vec("[ \t]{0,3}[a-c]{1,3}", 1..4);
    (prop::collection::vec(markers, 0..4), " {0,2}", lines).prop_map(|(markers, indent, lines)| {
        let first = markers.concat();
        // A space after `>` belongs to the marker, so without one the next marker's margin would be short.
        let spaced = markers.iter().map(|&it| if it == ">" { "> " } else { it });
        let margin = spaced.collect::<String>().replace(|c| c != '>', " ");
        let body: String = lines.iter().map(|it| format!("{margin}{it}\n")).collect();
        format!("{first}Run:\n{margin}\n{margin}{indent}```py\n{body}{margin}{indent}```\n")
    })
}

/// A block's code, and a reply that holds it in some container.
fn fenced() -> impl Strategy<Value = (String, String)> {
    let lines = prop::collection::vec("( {0,5}|```|~~~|<p>|<!--|> |- )[a-c`~é<> ]{0,6}", 0..6);
    let container =
        prop::sample::select(vec![("", ""), ("1. ", "   "), ("> ", "> "), ("<a>\n", "")]);
    (lines, "`{10,12}|~{10,12}", container).prop_map(|(lines, fence, (first, margin))| {
        let code: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let body: String = lines
            .iter()
            .map(|line| format!("{margin}{line}\n"))
            .collect();
        (code, format!("{first}{fence}python\n{body}{margin}{fence}"))
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_code_comes_back_out_of_its_fence(blocks in prop::collection::vec(fenced(), 1..4), crlf: bool) {
        let (expected, parts): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        let reply = parts.join("\n\nAnd then:\n\n").replace('\n', if crlf { "\r\n" } else { "\n" });
        prop_assert_eq!(codes(&reply), expected);
    }

    #[test]
    fn lists_and_quotations_are_read_as_commonmark_reads_them(blocks in prop::collection::vec(nested(), 1..3)) {
        let reply = blocks.join("\nAnd then:\n\n");
        prop_assert_eq!(codes(&reply), commonmark(&reply), "{:?}", reply);
    }

    #[test]
    fn a_reply_cut_anywhere_never_yields_part_of_a_block((code, reply) in fenced(), cut: prop::sample::Index) {
        let cut = &reply[..reply.floor_char_boundary(cut.index(reply.len()))];
        for block in Reply::parse(cut).unwrap().blocks {
            prop_assert!(block.flaw().is_some() || block.code() == code, "{cut:?}");
        }
    }

    #[test]
    fn any_text_parses_and_no_name_leaves_the_workspace(
        text in "(```|~~~|py|\n|\n|\r|\t| |> |- |1\\. |<|<<E|E|'|\"|\\$\\(|<think>|</think>|◁|é|\0|\n```sh\n# filename: |\\.\\.|/|a){0,40}",
    ) {
        for block in Reply::parse(&text).unwrap().blocks {
            let mut parts = block.filename().unwrap_or("a").split('/');
            prop_assert!(parts.all(|part| !matches!(part, "" | "." | "..")));
        }
    }
}
