//! What an approver is asked, and how it is shown to a person.

use std::{any::Any, fmt::Write, sync::Arc};

use super::highlight::{ALARM, BOLD, FAINT, Palette};
use crate::{
    Block, ToolCall,
    digest::sha256_of_parts,
    text::{is_hidden, visible},
};

/// One block, put to an [`Approver`](super::Approver).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The block.
    pub block: Block,
    /// SHA-256 over its language, file name, backend and code, as in the audit log.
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
        for warning in self.warnings() {
            let _ = writeln!(text, "{}", palette.paint(ALARM, &warning));
        }
        text
    }

    /// What the prompt calls the block, after the word "block".
    pub(super) fn label(&self) -> String {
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
