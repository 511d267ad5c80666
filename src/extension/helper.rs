//! A Python module of the operator's. To the host it is only ever text.

use std::fmt;

use super::{ExtensionError, TOOLS_MODULE};

/// How many lines of a definition a prompt shows.
const MAX_HEADING_LINES: usize = 24;

#[derive(Clone)]
pub(crate) struct Helper {
    pub name: String,
    pub source: String,
}

impl Helper {
    pub(super) fn check(&self) -> Result<(), ExtensionError> {
        let name = self.name.clone();
        let why = if [TOOLS_MODULE, "sitecustomize", "__main__"].contains(&name.as_str()) {
            "has a name that the sandbox uses itself"
        } else if self.source.contains('\0') {
            "holds a NUL byte"
        } else {
            return Ok(());
        };
        Err(ExtensionError::Helper { name, why })
    }

    /// The headings of its public definitions, each with the first line of its docstring.
    pub(super) fn describe(&self) -> String {
        let mut text = format!("Python can import the read-only module `{}`.", self.name);
        let lines: Vec<&str> = self.source.lines().collect();
        for (index, line) in lines.iter().enumerate() {
            let keywords = ["def ", "async def ", "class "];
            let name = keywords.iter().find_map(|word| line.strip_prefix(word));
            if name.is_some_and(|name| !name.starts_with('_')) {
                text = text + "\n  " + &summary(&lines[index..]);
            }
        }
        text
    }
}

fn summary(definition: &[&str]) -> String {
    let mut lines = definition.iter().map(|line| line.trim());
    let mut heading = Vec::new();
    for line in lines.by_ref().take(MAX_HEADING_LINES) {
        heading.push(line);
        let count = |marks: &[char]| heading.iter().flat_map(|it| it.matches(marks)).count();
        if count(&['(', '[']) <= count(&[')', ']']) {
            break;
        }
    }
    let quotes = ['"', '\''];
    let opening = lines.next().filter(|line| line.starts_with(quotes));
    let docstring = match opening.map(|line| line.trim_matches(quotes)) {
        Some("") => lines.next(),
        other => other,
    };
    heading.extend(docstring);
    heading.join(" ")
}

impl fmt::Debug for Helper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
