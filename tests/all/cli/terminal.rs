//! The approval prompt, in a real pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::Child,
};

use fumehood::text::clean;
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{Mode, OFlags},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};

use super::{BINARY, ENDLESS, ON_HOST, User};
use crate::support::{PATIENCE, assert_has};

pub(super) struct Terminal {
    keyboard: File,
    pub child: Child,
    screen: Vec<u8>,
    /// How much of the screen has been waited for.
    seen: usize,
}

impl Terminal {
    /// Runs a shell command, in which `"$@"` stands for `fumehood run` on the user's backend.
    pub(super) fn start(user: &User, shell: &str) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let side = || rustix::fs::open(&name, flags, Mode::empty()).unwrap();
        let child = user
            .program("setsid")
            .args(["--ctty", "sh", "-c", shell, "sh", BINARY, "run"])
            .args(user.backend)
            .env("TERM", "xterm")
            .env_remove("NO_COLOR")
            .stdin(side())
            .stdout(side())
            .stderr(side())
            .spawn()
            .unwrap();
        Self {
            keyboard: master.into(),
            child,
            screen: Vec::new(),
            seen: 0,
        }
    }

    /// False once the terminal has been closed.
    fn read_more(&mut self) -> bool {
        let mut ready = [PollFd::new(&self.keyboard, PollFlags::IN)];
        let count = poll(&mut ready, Some(&PATIENCE.try_into().unwrap())).unwrap();
        assert_eq!(count, 1, "stuck at {}", self.raw());
        let mut bytes = [0; 4096];
        let length = self.keyboard.read(&mut bytes).unwrap_or(0);
        self.screen.extend(&bytes[..length]);
        length > 0
    }

    pub(super) fn raw(&self) -> String {
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    /// Waits for `text` to appear, and then types `keys`.
    pub(super) fn answer(&mut self, text: &str, keys: &str) {
        while !String::from_utf8_lossy(&self.screen[self.seen..]).contains(text) {
            assert!(self.read_more(), "{text:?} is not in {}", self.raw());
        }
        self.seen = self.screen.len();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Closes the window, as it were.
    pub(super) fn hang_up(self) -> Child {
        self.child
    }

    /// The exit code, and all that was shown, without its colours.
    pub(super) fn finish(mut self) -> (i32, String) {
        while self.read_more() {}
        (
            self.child.wait().unwrap().code().unwrap(),
            clean(&self.raw()),
        )
    }
}

const TWO_BLOCKS: &str = "```py\nprint(6 * 7)\n```\n```sh\necho $((8 * 9))\n```";

#[test]
fn g1_each_block_is_shown_and_asked_about_and_recorded_as_a_humans_decision() {
    let user = User::new(ON_HOST);
    user.write("reply.md", TWO_BLOCKS);
    let mut terminal = Terminal::start(&user, r#"cat reply.md | "$@" -"#);
    terminal.answer("Run block 1 of 2? [y/N]", "perhaps\n");
    terminal.answer("Run block 1 of 2? [y/N]", "Y\n");
    terminal.answer("Run block 2 of 2? [y/N]", "\n");
    let (code, screen) = terminal.finish();
    assert_eq!(code, 126);
    let places = [
        "Block 1 of 2: python",
        "1 │ print(6 * 7)",
        "HOST EXECUTION",
        "\n42\n",
        "1 │ echo $((8 * 9))",
        "denied",
    ];
    let places = places.map(|text| screen.find(text).unwrap_or_else(|| panic!("{screen}")));
    assert!(places.is_sorted() && !screen.contains("\n72\n"), "{screen}");
    assert_eq!(user.recorded("intent", "decision"), ["approved", "denied"]);
    assert_eq!(user.recorded("intent", "decider_kind"), ["human"; 2]);
}

#[test]
fn g2_an_answer_typed_ahead_does_not_approve_a_block_not_yet_shown() {
    let user = User::new(ON_HOST);
    user.write("reply.md", TWO_BLOCKS);
    let mut terminal = Terminal::start(&user, r#"exec "$@" reply.md"#);
    terminal.answer("Run block 1 of 2?", "y\ny\n");
    terminal.answer("Run block 2 of 2?", "\x04");
    assert_eq!(terminal.finish().0, 126);
    assert_eq!(user.recorded("intent", "decision"), ["approved", "denied"]);
}

#[test]
fn g2_the_terminal_gets_all_of_a_long_block_highlighted_and_none_of_its_control_characters() {
    let user = User::new(ON_HOST);
    let long = "x = 1\n".repeat(3000);
    user.write(
        "a.py",
        format!("import os # \x1b[2K\u{202e}\n{long}the_end()"),
    );
    let mut terminal = Terminal::start(&user, r#"exec "$@" a.py"#);
    terminal.answer("Run block 1?", "n\n");
    let raw = terminal.raw();
    assert_has(&raw, "\x1b[35mimport\x1b[0m");
    assert!(!raw.contains("\x1b[2K") && !raw.contains('\u{202e}'));
    let (_, screen) = terminal.finish();
    assert_has(&screen, "# ⟨U+001B⟩[2K⟨U+202E⟩");
    assert_has(&screen, "3002 │ the_end()");
    assert_eq!(screen.matches("│ x = 1").count(), 3000);
}

pub(super) fn ctrl_c_cancels_at_the_prompt_and_in_mid_block(user: &User) {
    user.write("endless.py", ENDLESS);
    for answers in [
        &[("Run block 1?", "\x03")][..],
        &[("Run block 1?", "y\n"), ("STARTED", "\x03")],
    ] {
        let mut terminal = Terminal::start(user, r#"exec "$@" endless.py"#);
        for (text, keys) in answers {
            terminal.answer(text, keys);
        }
        let (code, screen) = terminal.finish();
        assert_eq!(code, 125, "{screen}");
        assert_has(screen, "cancelled");
    }
    assert_eq!(user.recorded("intent", "decision"), ["none", "approved"]);
    assert_eq!(user.recorded("result", "status"), ["cancelled"; 2]);
    assert_eq!(user.temporary_files(), 0);
}

#[test]
fn g10_ctrl_c_cancels_cleanly() {
    ctrl_c_cancels_at_the_prompt_and_in_mid_block(&User::new(ON_HOST));
}
