//! Whether a session can give a block the input and the limits that a call asks for.

use super::{RunOptions, Session};
use crate::{Block, Language, Limits, backend::BlockSetting};

impl Session {
    /// `block` with the call's input, which is then a part of what is approved.
    pub(super) fn with_input(&self, block: Block, options: &RunOptions) -> Block {
        let mut input = options.input.clone();
        input.limits.take_if(|it| *it == self.limits);
        block.with_input(&input)
    }

    pub(super) fn limits_for<'a>(&'a self, block: &'a Block) -> &'a Limits {
        (block.input().and_then(|it| it.limits.as_ref())).unwrap_or(&self.limits)
    }

    pub(super) fn flaw_in_input(&self, block: &Block) -> Option<String> {
        let (input, backend, name) = (block.input()?, &self.backend.backend, self.backend());
        let is_cell = self.is_stateful && block.language() == Language::Python;
        let is_resident = is_cell || self.keeps_shell && block.language() != Language::Python;
        let (own, usual) = (self.limits_for(block), &self.limits);
        let resources = |it: &Limits| (it.memory, it.processes, it.descriptors, it.max_artifacts);
        if input.has_data() && !backend.heeds(BlockSetting::Input) {
            Some(format!(
                "The {name} backend cannot give a block stdin, args, env or cwd."
            ))
        } else if input.has_data() && is_resident && !backend.heeds(BlockSetting::InputToResident) {
            Some(format!(
                "The {name} backend cannot give stdin, args, env or cwd to a notebook's cell or a kept shell."
            ))
        } else if (own.disk, own.files) != (usual.disk, usual.files) {
            Some(
                "The limits on disk and files are the session's, and cannot be set for one block."
                    .into(),
            )
        } else if own.timeout != usual.timeout && !backend.heeds(BlockSetting::Timeout) {
            Some(format!(
                "The {name} backend cannot set a timeout for one block."
            ))
        } else if resources(own) != resources(usual)
            && (is_cell || self.keeps_shell || !backend.heeds(BlockSetting::Resources))
        {
            Some("The limits on memory, processes, descriptors and artifacts can be set for one block only on the wasm \
                  backend, outside a notebook and a kept shell.".into())
        } else {
            None
        }
    }
}
