//! Code in a model's reasoning is a draft.

use fumehood::Reply;

use super::codes;
use crate::support::assert_has;

const DRAFT: &str = "```sh\nrm a\n```";
const ANSWER: &str = "```sh\nls\n```";

#[test]
fn reasoning_of_any_spelling_holds_drafts() {
    for (open, close) in [
        ("<think>", "</think>"),
        ("<Thinking>", "</THINKING>"),
        ("<think>", "</thinking>"),
        ("<thought step=\"1\">", "</thought >"),
        ("<reasoning>", "</reasoning>"),
        ("<reflection>", "</reflection>"),
        ("<scratch_pad>", "</scratch_pad>"),
        ("<seed:think>", "</seed:think>"),
        ("<REASONING_SCRATCHPAD>", "</REASONING_SCRATCHPAD>"),
        ("<inner_thoughts>", "</inner_thoughts>"),
        ("<|channel>thought", "<channel|>"),
        ("[THINK]", "[/THINK]"),
        ("[thinking]", "[/thinking]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        (
            "<|channel|>analysis<|message|>",
            "<|end|><|channel|>final<|message|>",
        ),
    ] {
        for gap in ["", " ", "\n", "\n\n"] {
            for open in [open, ""] {
                let reply = [open, DRAFT, close, ANSWER].join(gap);
                assert_eq!(codes(&reply), ["ls\n"], "{reply:?}");
                assert_has(&Reply::parse(&reply).unwrap().notes[0], "draft");
            }
        }
    }
}

#[test]
fn reasoning_may_come_between_blocks_and_nest() {
    let thought = format!("<think>\n<reflection>No.</reflection>\n{DRAFT}\nso no</think> then");
    let reply = format!("{ANSWER}\n{thought}\n{ANSWER}\nWait {thought}\n{ANSWER}");
    assert_eq!(codes(&reply), ["ls\n"; 3]);
}

#[test]
fn a_folded_section_is_reasoning_if_its_title_says_so() {
    for (title, count) in [
        ("Thought for 3 seconds", 2),
        ("Thinking…", 2),
        ("Analysis script", 3),
    ] {
        let folded = format!("<details>\n<summary>{title}</summary>\n\n{ANSWER}\n</details>");
        assert_eq!(
            codes(&format!("{ANSWER}\n{folded}\n{ANSWER}")).len(),
            count,
            "{title}"
        );
    }
}

#[test]
fn reasoning_may_start_in_the_middle_of_a_sentence() {
    let start = format!("{ANSWER}\nLet me <think>try this\n{DRAFT}\n");
    assert_eq!(codes(&start), ["ls\n"]);
    assert_eq!(codes(&format!("{start}</think>\n{ANSWER}")), ["ls\n"; 2]);
}

#[test]
fn reasoning_that_is_never_closed_runs_to_the_end() {
    let reply = format!("{ANSWER}\n<think>\n{DRAFT}\n{DRAFT}");
    assert_eq!(codes(&reply), ["ls\n"]);
    let notes = Reply::parse(&reply).unwrap().notes;
    assert_has(&notes[0], "`<think>` at line 4 is never closed");
}

#[test]
fn a_broken_draft_does_not_take_the_answer_with_it() {
    for draft in [
        "```py\nx = (",
        "```py\nx = 1 # no",
        "```py\n'''\n```",
        "```sh\ncat <<E\n```",
        "```sh\necho \"a\n```",
        "```\nfirst",
        "I will use ```python\nfor it",
    ] {
        let reply = format!("<think>\n{draft}\n</think>\nIt's this:\n{ANSWER}");
        assert_eq!(codes(&reply), ["ls\n"], "{reply:?}");
    }
    assert_eq!(
        codes(&format!("```py\nx = (\n</think>\n{ANSWER}")),
        ["ls\n"]
    );
    let drafts = format!("{DRAFT}\n").repeat(Reply::MAX_BLOCKS + 1);
    assert_eq!(
        codes(&format!("<think>\n{drafts}</think>{ANSWER}")),
        ["ls\n"]
    );
}

#[test]
fn a_tag_in_code_or_spoken_of_is_only_text() {
    for code in [
        "cat <<E\n<think>\nE\n",
        "echo '\n</think>\n'\n",
        "ls # </think>\n",
    ] {
        let block = format!("```sh\n{code}```\n");
        assert_eq!(codes(&block.repeat(2)), [code; 2]);
        assert_eq!(
            codes(&format!("<think>\n{block}{DRAFT}\n</think>{ANSWER}")),
            ["ls\n"]
        );
    }
    for prose in [
        "`<think>`",
        "``</think>``",
        "This strips the <think> tag.",
        "It stops at </think>, as asked.",
        "All from <think> to </think> is cut.",
        "```xml\n</think>\n```",
        "<think/>",
        "<thinker>",
        "<no_thinking>",
        "[Analysis]",
        "[Thinking](notes.md)",
    ] {
        let reply = format!("{ANSWER}\n{prose}\n{ANSWER}");
        assert_eq!(codes(&reply), ["ls\n"; 2], "{prose}");
    }
}
