//! Reads what follows an opening fence on its line: a tag, and then attributes or code.

use crate::Language;

/// Attributes that documentation tools and chat products put after a tag.
const ATTRIBUTES: &str = "caption class copy diff edit editable exec expandable file filename filepath \
    highlight hl_lines icon id ignore label lang linenos linenums lines live mode name no_run nocopy \
    noeval path run runnable script showlinenumbers skip startline tab terminal theme title wrap";
const PYTHON_STATEMENTS: &str = "assert async class def for from if import try: while with";

/// What the words after a tag are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Words {
    Attributes,
    Code,
    Unclear,
}

/// Splits the tag from what follows it, in `python title="a.py"`, `{.python}`, `python:a.py` and the like.
pub(super) fn split_tag(info: &str) -> (&str, &str) {
    let info =
        info.trim_start_matches(|c: char| c != '\n' && c.is_whitespace() || "{.".contains(c));
    let info = info.strip_prefix("language-").unwrap_or(info);
    let end = info.find(|c: char| c.is_whitespace() || ",;:={}([`~".contains(c));
    info.split_at(end.unwrap_or(info.len()))
}

pub(super) fn language(info: &str) -> Option<Language> {
    let (tag, _) = split_tag(info);
    (!tag.is_empty()).then(|| tag.parse().ok())?
}

/// Whether the text after a fence makes it an opening one. Prose starts with a blank or a capital.
pub(super) fn is_tagged(info: &str) -> bool {
    info.starts_with(|c: char| c.is_ascii_lowercase()) || language(info).is_some()
}

/// Tells attributes from a first line of code, in the text after the tag.
pub(super) fn classify(after_tag: &str, language: Language) -> Words {
    let text = after_tag.trim();
    let Some(first) = text.split_whitespace().next() else {
        return Words::Attributes;
    };
    let is_alone = first == text;
    let (key, value) = first.split_once('=').unwrap_or((first, ""));
    let is_python = language == Language::Python;
    if !after_tag.starts_with(char::is_whitespace)
        || is_bracketed(text)
        || is_file_name(text)
        || is_listed(ATTRIBUTES, key) && text.split_whitespace().nth(1) != Some("=")
        || is_alone && matches!(value.trim_matches('"'), "true" | "false")
    {
        Words::Attributes
    } else if text.starts_with('#') {
        Words::Code
    } else if is_python {
        if is_listed(PYTHON_STATEMENTS, first) || text.contains(" = ") || first.contains('(') {
            Words::Code
        } else if text.contains(['=', '(']) {
            Words::Unclear
        } else {
            Words::Attributes
        }
    } else if !is_alone && text.starts_with(|c: char| c.is_ascii_lowercase()) {
        Words::Code
    } else {
        Words::Unclear
    }
}

/// Whether `code` is the rest of a command line, as in `python -m venv` or `bash setup.sh`.
pub(super) fn is_arguments(code: &str) -> bool {
    let first = code.split_whitespace().next().unwrap_or_default();
    first.starts_with('-')
        || is_file_name(first) && (first.ends_with(".py") || first.ends_with(".sh"))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

fn is_bracketed(text: &str) -> bool {
    let ends = [('{', '}'), ('[', ']'), ('(', ')')];
    (ends.iter()).any(|&(open, close)| text.starts_with(open) && text.ends_with(close))
}

fn is_file_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "._-/".contains(c);
    text.contains('.') && !text.starts_with("./") && text.chars().all(is_plain)
}
