//! `docs/system-calls.md` is made from the table of system calls.

use std::{env, fmt::Write, fs, path::Path};

use crate::{CHANNEL_CALLS, calls::table::SECTIONS};

const UPDATE: &str = "FUMEHOOD_UPDATE_DOCS";

const INTRODUCTION: &str = "\
# System calls

On the `wasm` backend, programs make Linux's system calls, and fumehood's own kernel answers them. The numbers and
structures are those of Linux's generic 64-bit interface, which RISC-V uses. A call that is not listed here fails with
`ENOSYS`, except for `mmap` and the other calls that manage memory, which the [guests' C library](guests.md) serves itself.

A call with no remark works as on Linux. A call that is *ignored* succeeds and does nothing, and one that is *refused*
always fails.

This page is made from `crates/kernel/src/calls/table.rs`, and a test fails when the two differ. To make it again:

    FUMEHOOD_UPDATE_DOCS=1 cargo test --release -p fumehood-kernel documentation
";

fn page() -> String {
    let mut page = String::from(INTRODUCTION);
    for (title, rows) in SECTIONS {
        write!(
            page,
            "\n## {title}\n\n| Call | Number | Remark |\n|---|---|---|\n"
        )
        .unwrap();
        for row in *rows {
            let remark = match row.support {
                None => String::new(),
                Some(("partly" | "private", note)) => format!("{note} "),
                Some(("ignored", note)) => format!("Ignored. {note} "),
                Some(("refused", note)) => format!("Refused with {note} "),
                Some((other, _)) => panic!("{} has the unknown mark `{other}`", row.name),
            };
            let name = row.name.to_lowercase();
            writeln!(page, "| `{name}` | {} | {remark}|", row.number).unwrap();
        }
    }
    let (first, last) = CHANNEL_CALLS.into_inner();
    page + &format!(
        "\nThe kernel passes the calls from {first} to {last} on to the host, which uses them for notebooks, kept shells and \
         host tools.\n"
    )
}

#[test]
fn the_page_of_system_calls_says_what_the_table_does() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/system-calls.md");
    if env::var_os(UPDATE).is_some() {
        fs::write(&path, page()).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == page();
    assert!(is_current, "run this test again with {UPDATE}=1");
}
