//! Fences inside strings, here-documents and Markdown files.

use fumehood::Reply;

use super::{assert_ambiguous, codes};

/// Asserts that `code` comes back whole, with prose and another block after it, in any container.
#[track_caller]
fn assert_whole(tag: &str, code: &str) {
    for (first, margin) in [("", ""), ("> ", "> "), ("1. ", "   ")] {
        let body: String = code.lines().map(|it| format!("{margin}{it}\n")).collect();
        let reply =
            format!("{first}```{tag}\n{body}{margin}```\n\nThat's \"it\".\n\n```sh\nls\n```");
        assert_eq!(codes(&reply), [code, "ls\n"], "{reply:?}");
    }
}

const TEXTS: [&str; 6] = [
    "# Title\n\n```sh\nmake\n```\n\nMore.",
    "```\nplain\n```",
    "```py\na\n```\n```\nb\n```\n```json\n{}\n```",
    "```",
    "Answer:\n```python",
    "````md\n```sh\na\n```\n````",
];

#[test]
fn a_fence_in_a_here_document_or_a_shells_string_is_its_text() {
    for text in TEXTS {
        for (open, close) in [
            ("cat > a <<'EOF'\n", "\nEOF"),
            ("cat << \"THE END\" | tee a # it's\n", "\nTHE END"),
            ("cat <<-\\E\n", "\n\tE"),
            ("cat <<A <<B\nit's\nA\n", "\nB"),
            ("a=\"$(cat <<'E'\n\"\n", "\nE\n)\""),
            ("a=$(cat <<'E'\n", "\nE)"),
            ("cat <<E \\\n  > a\n E\n", "\nE"),
            ("echo '\n", "\n' > a"),
            ("echo 'Read:\n", "' > a"),
            ("printf $'it\\'s\n", "\n'"),
            ("echo \"a \\\" ${b:-'}\n", "\n\""),
        ] {
            assert_whole("bash", &format!("{open}{text}{close}\nwc a\n"));
        }
    }
}

#[test]
fn a_fence_in_a_python_string_is_its_text() {
    for text in TEXTS {
        for (open, close) in [
            ("a = \"\"\"\n", "\n\"\"\""),
            ("a = rf'''it's \"\"\" \\'''\n", "\n'''"),
            ("f('#', \"\"\"\\\n", "\"\"\")"),
            ("%%bash\ncat <<E\n", "\nE"),
        ] {
            assert_whole("python", &format!("{open}{text}{close}\nprint(a)\n"));
        }
    }
    assert_whole("python", "a = '''```sh\nls\n```\n'''\n");
    assert_whole("python", "a = 'b\\\n```\\\n'\n");
    assert_whole("python", "a = \"```py\\nb\\n```\"  # cut at ```\n");
    assert_whole("python", &format!("%%writefile a.md\n{}\n", TEXTS[0]));
}

#[test]
fn what_only_looks_like_the_start_of_a_literal_hides_no_fence() {
    for code in [
        "echo $((1 << 2)) $[1<<2]; ((a <<= (1)))",
        "a[1<<2]=b",
        "cat <<< word",
        "ls # don't <<E",
        "echo \\' \"it's\" '\"' '<<E' ${#a} $# a#'b'",
        "echo \"$(echo \"it's\")\"",
        "echo \"$(case a in a) echo \"it's\";; esac)\"",
        "echo \"${a//\\\"/b}\" \"cost: $\" '\\'",
    ] {
        assert_whole("bash", &format!("{code}\n"));
    }
    for code in [
        "# '''",
        "a = '\"\"\"'",
        "a = '''b''' + ''",
        "a = 1 <<E",
        "!echo it's",
    ] {
        assert_whole("python", &format!("{code}\n"));
    }
}

#[test]
fn a_stray_quote_is_left_for_the_interpreter_to_report() {
    assert_whole("bash", "echo it's here\n");
    assert_whole("python", "a = '''b\n");
    assert_eq!(codes("```sh\necho \"a\n```\nDone."), ["echo \"a\n"]);
}

#[test]
fn a_literal_that_may_have_swallowed_the_end_is_ambiguous() {
    for (markdown, why) in [
        (
            "```sh\ncat <<E\n```sh\na\n```\nMore",
            "here-document that starts at line 2 never ends",
        ),
        ("```sh\ncat <<E\na\n  E\n```", "never ends"),
        (
            "```py\na = '''\n```sh\nb\n```\n",
            "string that starts at line 2 never ends",
        ),
        (
            "```sh\ncat <<E\n```\nNext:\n```sh\ncat <<E\nE\n```",
            "line 3 may be its end",
        ),
        (
            "```py\n'''a\n```\n```py\n'''b'''\n```",
            "line 3 may be its end",
        ),
        (
            "```sh\necho 'a\n```\nThat's one.\n```sh\nls\n```",
            "line 3 may be its end",
        ),
        ("```sh\necho 'a\n```\nThat's all.", "line 3 may be its end"),
    ] {
        assert_ambiguous(markdown, why);
    }
}

#[test]
fn a_reply_cut_inside_a_here_document_never_yields_half_a_file() {
    for text in TEXTS {
        let code = format!("cat > a <<'E'\n{text}\nE\n");
        let reply = format!("```sh\n{code}```");
        for cut in 0..reply.len() {
            let blocks = Reply::parse(&reply[..cut]).unwrap().blocks;
            assert!(
                blocks.iter().all(|it| it.flaw().is_some()),
                "{:?}",
                &reply[..cut]
            );
        }
    }
}

#[test]
fn the_examples_in_a_markdown_file_are_not_run() {
    for tag in ["markdown", "text", ""] {
        let file = format!("```{tag}\n# A\n```sh\nrm a\n```\nOr:\n```sh\nrm b\n```\n");
        assert_eq!(codes(&format!("{file}```\n```sh\nls\n```")), ["ls\n"]);
        assert_ambiguous(&file, "line 5 may be its end or that of a block inside it");
    }
}
