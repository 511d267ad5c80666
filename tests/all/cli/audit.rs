use std::fs;

use super::{ON_HOST, User};
use crate::support::assert_has;

#[test]
fn show_lists_what_ran_and_keeps_it_as_text() {
    let user = User::new(ON_HOST);
    user.run(&["--yes", "-c", "print('first') # \x1b[2J\nprint(2 + 3)"]);
    user.run(&["-c", "print('second')"]);
    let shown = user.fumehood(&["audit", "show"]).stdout;
    let line = |code| shown.lines().find(|line| line.contains(code)).unwrap();
    for part in [
        "local (HOST)",
        "approved (standing)",
        "exited 0",
        "⟨U+001B⟩",
    ] {
        assert_has(line("first"), part);
    }
    assert_has(line("second"), "denied 126");
    let full = user.fumehood(&["audit", "show", "--full"]).stdout;
    assert_has(&full, "│ print(2 + 3)\n    > first\n    > 5\n");
    assert!(!full.contains('\x1b'));
}

#[test]
fn verify_tells_a_sound_log_from_a_changed_one_and_a_missing_one() {
    let user = User::new(ON_HOST);
    assert_eq!(user.fumehood(&["audit", "verify"]).code, 2);
    for code in ["print('one')", "print('two')"] {
        user.run(&["--yes", "-c", code]);
    }
    let sound = user.fumehood(&["audit", "verify"]);
    assert_eq!(sound.code, 0);
    assert_has(sound.stdout, "4 records");

    let text = fs::read_to_string(user.log()).unwrap();
    user.write(
        "changed.jsonl",
        text.replacen("print('one')", "print('uno')", 1),
    );
    for command in ["verify", "show"] {
        let broken = user.fumehood(&["audit", command, "changed.jsonl"]);
        assert_eq!(broken.code, 1);
        assert_has(broken.stderr, "line 1 of");
        assert_eq!(broken.stdout.contains("two"), command == "show");
    }
}
