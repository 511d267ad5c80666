//! What an approver is asked, and how it is shown to a person.

use std::{any::Any, fmt::Write, sync::Arc};

use super::{
    changes,
    highlight::{ALARM, BOLD, FAINT, Palette},
};
use crate::{
    Block, Change, Input, Mount, ToolCall,
    digest::sha256_of_parts,
    text::{is_hidden, quote, visible},
};

/// One block, put to an [`Approver`](super::Approver).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The block.
    pub block: Block,
    /// SHA-256 over its language, file name, backend, code and any input, as in the audit log.
    pub hash: String,
    /// The session's identifier.
    pub session: String,
    /// The block's number in the session, from 1.
    pub number: u64,
    /// Its place among the blocks of its reply or list, from 1.
    pub position: usize,
    /// How many blocks that reply or list has; 1 for a block that came alone.
    pub total: usize,
    /// The name of the backend that would run it.
    pub backend: String,
    /// Whether it would run on the host, with no isolation.
    pub host_execution: bool,
    /// Whether the session keeps its shell. Jobs that earlier blocks started then run while this block does, and
    /// those that it starts go on in later ones.
    pub keep_shell: bool,
    /// Who sent it, if the host said.
    pub source: Option<String>,
    /// Why the session is halted, if it is. A human's approval resumes it, so they must be shown this.
    pub halt: Option<String>,
    /// Whether the same block was denied earlier in the session.
    pub denied_before: bool,
    /// Set if the question is not about running a block but about a call that the running block `number`
    /// makes of a host tool. `block` then shows the call as code.
    pub tool_call: Option<ToolCall>,
    /// Set if the question is not about running a block but about committing these changes to the work directory.
    /// `block` then holds their diff, and `hash` stands for all that would be written.
    pub changes: Option<Arc<[Change]>>,
    /// The host's directories, beside the work directory, that the block can change.
    pub writable_mounts: Vec<Mount>,
    /// The destinations that the block can reach, each as its [`Rule`](crate::Rule).
    pub network: Vec<String>,
    /// The name of each secret that it can have sent, and where to.
    pub secrets: Vec<(String, String)>,
    /// The last 20 files that a framework's file tools or a batch's job wrote, the latest first. Nobody has reviewed
    /// them, and the block could run them.
    pub unreviewed: Vec<String>,
    pub(crate) context: Option<Arc<dyn Any + Send + Sync>>,
}

impl Request {
    /// The value given to [`RunOptions::context`](crate::RunOptions::context), if it is a `T`.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.as_deref()?.downcast_ref()
    }

    /// A hash of all that a person's answer rests on: the block, the session, the source and any halt.
    ///
    /// An answer that was collected beforehand, with [`Session::preview`](crate::Session::preview), holds only
    /// for a request with the same fingerprint.
    pub fn fingerprint(&self) -> String {
        sha256_of_parts(&[
            &self.hash,
            &self.session,
            self.source.as_deref().unwrap_or_default(),
            self.halt.as_deref().unwrap_or_default(),
        ])
    }

    /// The request as plain text for a person: every line of the code, with hidden characters spelt out.
    pub fn prompt(&self) -> String {
        self.render(Palette::PLAIN)
    }

    /// The warnings follow the code, so that a long block cannot push them off the screen. Every line of
    /// code has a margin, so that it cannot pass for one of ours.
    pub(super) fn render(&self, palette: Palette) -> String {
        if let Some(changes) = &self.changes {
            return changes::render(changes, self.denied_before, palette);
        }
        let code = self.block.code();
        let lines: Vec<&str> = code.split_terminator('\n').collect();
        let width = lines.len().to_string().len();

        let mut text = palette.paint(BOLD, &self.heading(lines.len()));
        text.push('\n');
        for (index, line) in lines.iter().enumerate() {
            let margin = palette.paint(FAINT, &format!("{:>width$} │", index + 1));
            let line = palette.highlight(self.block.language(), &visible(line));
            let _ = writeln!(text, " {margin} {line}");
        }
        if let Some(input) = self.block.input() {
            text += &render_input(input, palette);
        }
        for warning in self.warnings() {
            let _ = writeln!(text, "{}", palette.paint(ALARM, &warning));
        }
        text
    }

    /// What a person is asked, in a few words.
    pub(crate) fn question(&self) -> String {
        match self {
            Self {
                changes: Some(_), ..
            } => "Commit these changes".into(),
            Self {
                tool_call: Some(_), ..
            } => "Allow this call".into(),
            _ => format!("Run block {}", self.label()),
        }
    }

    /// What the prompt calls the block, after the word "block".
    fn label(&self) -> String {
        match self.total {
            1 => self.number.to_string(),
            total => format!("{} of {total}", self.position),
        }
    }

    fn heading(&self, lines: usize) -> String {
        if let Some(ToolCall { tool, .. }) = &self.tool_call {
            return format!(
                "Block {} calls the host tool {tool}, outside the sandbox",
                self.label()
            );
        }
        let mut heading = format!(
            "Block {}: {}, {lines} line{}, on {}",
            self.label(),
            self.block.language(),
            if lines == 1 { "" } else { "s" },
            self.backend
        );
        // Records and alerts go by the number.
        if self.total > 1 && self.number != self.position as u64 {
            let _ = write!(heading, ", number {} in the session", self.number);
        }
        if let Some(source) = &self.source {
            let _ = write!(heading, ", from {source}");
        }
        if let Some(name) = self.block.filename() {
            let _ = write!(heading, ", saved as {name}");
        }
        let _ = write!(heading, " (sha256 {:.12})", self.hash);
        visible(&heading).into_owned()
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let code = self.block.code().chars();
        let hidden = code.filter(|&c| c != '\n' && is_hidden(c)).count();
        if hidden > 0 {
            warnings.push(format!(
                "The code holds control or invisible characters ({hidden}), shown as ⟨U+…⟩."
            ));
        }
        if self.keep_shell && self.tool_call.is_none() {
            warnings.push(
                "The shell is kept: the functions and background jobs of earlier blocks can run in this one."
                    .into(),
            );
        }
        for Mount { host, guest, .. } in self
            .writable_mounts
            .iter()
            .filter(|_| self.tool_call.is_none())
        {
            let warning = format!(
                "It can change {} on the host, which it sees at {}.",
                host.display(),
                guest.display()
            );
            warnings.push(visible(&warning).into_owned());
        }
        if !self.network.is_empty() && self.tool_call.is_none() {
            warnings.push(
                visible(&format!(
                    "It can reach the network at: {}.",
                    self.network.join("; ")
                ))
                .into_owned(),
            );
            warnings.extend(
                self.secrets
                    .iter()
                    .map(|(name, host)| format!("It can use the secret {name} at {host}.")),
            );
        }
        if !self.unreviewed.is_empty() && self.tool_call.is_none() {
            let names = Vec::from_iter(self.unreviewed.iter().map(|name| quote(name))).join(", ");
            warnings.push(format!(
                "It can use files that were written without review, most recently {names}."
            ));
        }
        if self.denied_before {
            warnings.push("This same block was denied earlier in the session.".into());
        }
        if let Some(halt) = &self.halt {
            warnings.push(format!("THE SESSION IS HALTED: {}", visible(halt)));
            warnings.push("Approving this block resumes the session.".into());
        }
        if self.host_execution {
            warnings.push("HOST EXECUTION: this runs on your machine with no isolation.".into());
        }
        warnings
    }
}

/// Each argument and value is in quotes, so that its ends show.
fn render_input(input: &Input, palette: Palette) -> String {
    let mut text = String::new();
    let mut show = |label: &str, value: String| {
        _ = writeln!(text, "{} {}", palette.paint(BOLD, label), visible(&value))
    };
    if !input.args.is_empty() {
        show("Arguments:", format!("{:?}", input.args));
    }
    for (name, value) in &input.env {
        show("Variable:", format!("{name}={value:?}"));
    }
    if let Some(directory) = &input.cwd {
        show("Directory:", format!("{directory:?}"));
    }
    if let Some(limits) = &input.limits {
        show(
            "Limits, in seconds and bytes:",
            serde_json::json!(limits).to_string(),
        );
    }
    if let Some(stdin) = &input.stdin {
        let (head, has_more) = stdin.head();
        show(
            "Standard input:",
            format!(
                "{stdin:?}{}",
                if has_more { ", which starts:" } else { ":" }
            ),
        );
        for line in head.split_terminator('\n') {
            let _ = writeln!(text, " {} {}", palette.paint(FAINT, "<"), visible(line));
        }
    }
    text
}
