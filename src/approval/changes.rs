//! The changes of a commit, as a person sees them.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::highlight::{ALARM, BOLD, FAINT, Palette};
use crate::{
    Change,
    text::{is_hidden, visible},
};

const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();
const PLACE: Style = AnsiColor::Cyan.on_default();

/// For standard error, in colour if that is a terminal.
#[cfg(feature = "cli")]
pub(crate) fn render_changes(changes: &[Change]) -> String {
    let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    render(
        changes,
        false,
        if is_terminal {
            Palette::for_terminal()
        } else {
            Palette::PLAIN
        },
    )
}

/// The list of paths and the warnings follow the diff, so that a long one cannot push them off the screen. Every line
/// of the diff has a margin, so that it cannot pass for one of ours.
pub(super) fn render(changes: &[Change], denied_before: bool, palette: Palette) -> String {
    let (mut text, margin) = (String::new(), palette.paint(FAINT, "│"));
    for change in changes {
        let mut is_heading = true;
        for line in change.diff.split_terminator('\n') {
            is_heading = (is_heading || line.starts_with("diff ")) && !line.starts_with("@@");
            let style = match line.chars().next() {
                _ if is_heading => BOLD,
                Some('+') => ADDED,
                Some('-') => REMOVED,
                Some('@') => PLACE,
                _ => Style::new(),
            };
            let _ = writeln!(text, " {margin} {}", palette.paint(style, &visible(line)));
        }
    }
    let count = if changes.len() == 1 {
        "1 change".into()
    } else {
        format!("{} changes", changes.len())
    };
    let _ = writeln!(
        text,
        "{}",
        palette.paint(BOLD, &format!("{count} to the work directory:"))
    );
    for Change {
        path,
        kind,
        opaque,
        conflict,
        ..
    } in changes
    {
        let remarks = [
            (*opaque, " (its content is not shown)"),
            (*conflict, " (changed on the host meanwhile)"),
        ];
        let remarks: String = remarks
            .iter()
            .filter(|it| it.0)
            .map(|it| palette.paint(ALARM, it.1))
            .collect();
        let _ = writeln!(text, "  {kind:<8} {}{remarks}", visible(path));
    }
    let hidden = changes
        .iter()
        .flat_map(|it| it.diff.chars())
        .filter(|&c| c != '\n' && is_hidden(c))
        .count();
    if hidden > 0 {
        let warning =
            format!("The diff holds control or invisible characters ({hidden}), shown as ⟨U+…⟩.");
        let _ = writeln!(text, "{}", palette.paint(ALARM, &warning));
    }
    if denied_before {
        let _ = writeln!(
            text,
            "{}",
            palette.paint(
                ALARM,
                "These same changes were denied earlier in the session."
            )
        );
    }
    text
}
