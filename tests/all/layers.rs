//! Imports among the top-level modules of `src/` point one way. The compiler does the same for the crates.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

/// Each may use only those after it.
const LAYERS: [&str; 11] = [
    "main",
    "cli",
    "mcp",
    "config",
    "dispatch",
    "backend",
    "approval",
    "extension",
    "block",
    "audit",
    "text",
];

/// The words and marks of Rust source, without its comments.
fn tokens(source: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for line in source.lines().filter(|it| !it.trim().starts_with("//")) {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            let (token, after) = rest.split_at(word.max(first.len_utf8()));
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

/// The first name of a path, or of each path of a `{group}`.
fn first_names<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let (mut names, mut depth) = (Vec::new(), 0);
    if tokens[0] != "{" {
        return vec![tokens[0]];
    }
    for pair in tokens.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair[0]) {
            (0, _) => break,
            (1, "{" | ",") if pair[1] != "}" => names.push(pair[1]),
            _ => {}
        }
    }
    names
}

/// What a module that lies `depth` below the crate's root takes from that root.
fn names_from_root(source: &str, depth: usize) -> Vec<&str> {
    let tokens = tokens(source);
    let upwards = ["super", ":", ":"].repeat(depth);
    let mut names = Vec::new();
    for at in 0..tokens.len() {
        for way in [&["crate", ":", ":"][..], &upwards] {
            names.extend(tokens[at..].strip_prefix(way).map(first_names));
        }
    }
    names.concat()
}

/// The module of each name that the root exports or imports.
fn homes(root: &str) -> BTreeMap<&str, &str> {
    let mut homes = BTreeMap::from(LAYERS.map(|layer| (layer, layer)));
    let tokens = tokens(root);
    for statement in tokens.split(|token| *token == ";") {
        let path = statement.iter().skip_while(|token| **token != "use");
        let mut words = path
            .skip(1)
            .filter(|it| it.starts_with(char::is_alphabetic) && **it != "crate");
        if let Some(module) = words.next().filter(|it| LAYERS.contains(it)) {
            homes.extend(words.map(|name| (*name, *module)));
        }
    }
    homes
}

/// What `source`, a file of `module`, uses of the layers above that.
fn upward_imports<'a>(root: &str, module: &str, depth: usize, source: &'a str) -> Vec<&'a str> {
    let rank = |module| LAYERS.iter().position(|layer| *layer == module);
    let own = rank(module).unwrap_or_else(|| panic!("give `{module}` a place in LAYERS"));
    let homes = homes(root);
    let mut names = names_from_root(source, depth);
    names.retain(|name| homes.get(name).is_some_and(|home| rank(home) < Some(own)));
    names
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap().map(|it| it.unwrap().path());
    let files = entries.flat_map(|it| if it.is_dir() { sources(&it) } else { vec![it] });
    (files.filter(|it| it.extension().is_some_and(|it| it == "rs"))).collect()
}

/// The top-level module, the depth and the text of every file of `src/` but its root.
fn modules() -> Vec<(String, usize, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let describe = |file: &PathBuf| {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let parts: Vec<_> = path.iter().filter(|part| *part != "mod").collect();
        let module = parts[0].to_str().unwrap().to_owned();
        (module, parts.len(), fs::read_to_string(file).unwrap())
    };
    let all = sources(&src);
    all.iter()
        .map(describe)
        .filter(|it| it.0 != "lib")
        .collect()
}

const ROOT: &str = include_str!("../../src/lib.rs");

#[test]
fn no_module_imports_one_above_it() {
    for (module, depth, source) in modules() {
        let names = upward_imports(ROOT, &module, depth, &source);
        let heading = source.lines().next().unwrap_or_default();
        assert!(names.is_empty(), "{module} uses {names:?} in: {heading}");
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_spelt() {
    for (source, found) in [
        ("use crate::dispatch::Session;", &["dispatch"][..]),
        (
            "use crate::{Block, text::{clean, quote}, Session};",
            &["Session"],
        ),
        ("use crate::{\n    config::{self, Config},\n};", &["config"]),
        ("fn f() { super::super::cli::main([]); }", &["cli"]),
        ("/// [`crate::Session`]\nuse crate::{Request, Tool};", &[]),
    ] {
        assert_eq!(upward_imports(ROOT, "backend", 2, source), found);
    }
}

#[test]
fn only_the_dispatcher_puts_blocks_to_the_gate() {
    for (module, _, source) in modules() {
        let is_path = |it: &[&str]| it == [":", ":", "gate"];
        let uses_gate = tokens(&source).windows(3).any(is_path);
        assert!(
            !uses_gate || ["dispatch", "approval"].contains(&&*module),
            "{module}"
        );
    }
}
