//! Fences that share a line with prose, code or each other.

use fumehood::Reply;

use super::{assert_ambiguous, codes};
use crate::support::assert_has;

#[test]
fn a_fence_may_share_its_line() {
    for markdown in [
        "```sh\na\n``````py\nb\n```",
        "```sh\na\n``` ```py\nb\n```",
        "~~~sh\na\n~~~~~~py\nb\n~~~",
        "```sh\na\n```That's it. Next:\n\n```py\nb\n```Done",
        "```sh\na\n``` and then: ```py\nb\n```.",
        "First: ```sh\na\n```\nthen run ```py\nb\n```",
        "```sh\na```\nThen:\n```py\nb ``` Done.",
        "```sh\na``````py\nb```",
        "```sh a``` and then ```py b```",
        "<code>```sh\na\n```</code><code>```py\nb\n```</code>",
        "1. First: ```sh\n   a\n   ```\n2. Next: ```py\nb\n```",
        "```sh\na\n```Python comes next.\n```py\nb\n```",
        "```sh\na\n```It prints:\n```\n1\n```\n```py\nb\n```",
        "```sh\na\n``````\n1\n```\n```py\nb\n```",
        "```sh\na\n``````text\n1\n``````py\nb\n```",
        "```json\n{}```\n```sh\na\n```\n```text\n1\n```Next: ```py\nb\n```",
        "It prints: ```text\n1\n```\n```sh\na\n```\n```py\nb\n```",
    ] {
        assert_eq!(codes(markdown), ["a\n", "b\n"], "{markdown:?}");
    }
}

#[test]
fn a_whole_block_may_be_on_one_line() {
    for (markdown, code) in [
        ("```sh echo 1 > a```", "echo 1 > a\n"),
        ("```bash ls ```\n\nDone.", "ls\n"),
        ("Count: ```py print('```')``` That's all.", "print('```')\n"),
        ("- ```sh echo `date````", "echo `date`\n"),
        ("```sh ls # all```", "ls # all\n"),
        ("Here it is, ```sh ls```", "ls\n"),
        ("~~~py print(1)~~~", "print(1)\n"),
    ] {
        assert_eq!(codes(markdown), [code], "{markdown:?}");
    }
    assert_eq!(
        codes("```sh a``````py b``` Then: ```sh c```"),
        ["a\n", "b\n", "c\n"]
    );
}

#[test]
fn a_fence_in_a_comment_is_the_end_only_if_the_reply_ends_there() {
    assert_eq!(codes("```py\na\nb  # done```\n"), ["a\nb  # done\n"]);
    assert_eq!(codes("```py\n# cut ```\nb\n```"), ["# cut ```\nb\n"]);
    let cut_off = Reply::parse("```py\n# cut ```\nb").unwrap();
    assert_has(cut_off.blocks[0].flaw().unwrap(), "cut off");
}

#[test]
fn code_may_start_on_the_line_of_its_fence() {
    for (markdown, code) in [
        (
            "```python import os\nos.sync()\n```",
            "import os\nos.sync()\n",
        ),
        ("Run: ```sh cd a\nls\n```", "cd a\nls\n"),
        ("```sh ls\n```", "ls\n"),
        ("```py # filename: a.py\nb\n```", "# filename: a.py\nb\n"),
        ("```sh setup.sh\nls\n```", "ls\n"),
        ("```sh title=\"Set up\" copy\nls\n```", "ls\n"),
        ("```py {1, 3}\nb\n```", "b\n"),
    ] {
        assert_eq!(codes(markdown), [code], "{markdown:?}");
    }
}

#[test]
fn a_fence_that_prose_speaks_of_is_not_run() {
    for (prose, note) in [
        ("Never run ```rm a``` here.", None),
        ("```python -m venv a```", Some("command line")),
        ("```ls -l```", Some("does not start with the tag")),
        ("It goes in a ```python block:", None),
        ("It goes in a ```python``` block:", None),
        ("Blocks start with ```python", None),
        ("Open with `` ```sh `` and close with ` ``` `.", None),
        ("Ends with ```", None),
    ] {
        let markdown = format!("{prose}\n\n```sh\nls\n```");
        assert_eq!(codes(&markdown), ["ls\n"], "{prose}");
        let notes = Reply::parse(&markdown).unwrap().notes;
        assert_eq!(notes.len(), usize::from(note.is_some()), "{prose}");
        note.inspect(|note| assert_has(&notes[0], note));
    }
}

#[test]
fn a_fence_with_two_readings_is_ambiguous() {
    for (markdown, why) in [
        (
            "```sh\na\n```py\nb\n```",
            "the fence at line 3 opens another",
        ),
        (
            "```sh\na\nThen: ```py\nb\n```",
            "the fence at line 3 opens another",
        ),
        ("```sh\na\n```output\n1\n```", "line 3 shares its line"),
        ("```sh\necho ``` >> a\nls\n```", "line 2 shares its line"),
        (
            "Never run ```sh rm a```.\n```sh\nls\n```",
            "inside a sentence",
        ),
        ("```sh cd a``` and ```sh ls``` do it.", "inside a sentence"),
        ("```sh pwd\nls\n```", "attributes or a first line"),
        ("```py x=1\nprint(x)\n```", "attributes or a first line"),
    ] {
        assert_ambiguous(markdown, why);
    }
}
