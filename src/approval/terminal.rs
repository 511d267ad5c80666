//! Asks the person at the terminal.

use std::{
    ffi::OsStr,
    io::{self, IsTerminal},
    os::{fd::AsFd, unix::ffi::OsStrExt},
};

use async_trait::async_trait;
use rustix::{
    fs::{Mode, OFlags},
    termios::{QueueSelector, tcflush, ttyname},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe::{Receiver, Sender},
    sync::Mutex,
};

use super::{
    Approver, ApproverError, Decider, Decision, Request,
    highlight::{BOLD, Palette},
};

/// Sessions take turns, so that an answer cannot be taken for another prompt's.
static TURN: Mutex<()> = Mutex::const_new(());

/// Shows each block on the terminal and asks. With no terminal, it denies.
///
/// The terminal is that of standard input or, if that is redirected, of standard error.
#[derive(Clone, Copy, Debug, Default)]
pub struct TerminalApprover;

impl TerminalApprover {
    /// Whether there is a terminal to ask on.
    pub fn is_available() -> bool {
        io::stdin().is_terminal() || io::stderr().is_terminal()
    }
}

#[async_trait]
impl Approver for TerminalApprover {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        if !Self::is_available() {
            return Ok(Decision::deny(
                Decider::policy("terminal"),
                "there is no terminal to ask on, and the operator gave no standing approval (--yes)",
            ));
        }
        let shown = request.render(Palette::for_terminal());
        let human = Decider::human("terminal");
        Ok(match ask(&shown, &request.question()).await? {
            Some(true) => Decision::approve(human),
            Some(false) => Decision::deny(human, "the operator said no"),
            None => Decision::deny(human, "the operator gave no answer"),
        })
    }
}

/// Shows `shown`, and asks for a yes or a no. `None` at the end of input.
pub(crate) async fn ask(shown: &str, question: &str) -> io::Result<Option<bool>> {
    let _turn = TURN.lock().await;
    let mut terminal = Terminal::open()?;
    // What was typed before the block was shown is no answer to it.
    tcflush(&terminal.input, QueueSelector::IFlush)?;
    terminal.write(&format!("\n{shown}")).await?;
    let question = Palette::for_terminal().paint(BOLD, &format!("{question}? [y/N] "));
    loop {
        terminal.write(&question).await?;
        let Some(answer) = terminal.read_line().await? else {
            terminal.write("\n").await?;
            return Ok(None);
        };
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(Some(true)),
            "" | "n" | "no" => return Ok(Some(false)),
            _ => {}
        }
    }
}

/// A descriptor of our own, which can be non-blocking without disturbing the shell's. A prompt that is
/// cancelled therefore leaves no thread behind to swallow the next line.
struct Terminal {
    input: Receiver,
    output: Sender,
}

impl Terminal {
    fn open() -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = |path: &OsStr| rustix::fs::open(path, flags, Mode::empty());
        let descriptor = [io::stdin().as_fd(), io::stderr().as_fd()]
            .into_iter()
            .find_map(|stream| ttyname(stream, Vec::new()).ok())
            .and_then(|name| open(OsStr::from_bytes(name.as_bytes())).ok())
            // After `su`, the device belongs to someone else but is still the controlling terminal.
            .map_or_else(|| open("/dev/tty".as_ref()), Ok)?;
        // What is left unchecked is that it is a pipe, and a terminal is polled in the same way.
        Ok(Self {
            output: Sender::from_owned_fd_unchecked(descriptor.try_clone()?)?,
            input: Receiver::from_owned_fd_unchecked(descriptor)?,
        })
    }

    async fn write(&mut self, text: &str) -> io::Result<()> {
        self.output.write_all(text.as_bytes()).await
    }

    /// `None` at the end of input.
    async fn read_line(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            let mut byte = [0];
            match (self.input.read(&mut byte).await?, byte) {
                (0, _) => return Ok(None),
                (_, [b'\n' | b'\r']) => return Ok(Some(String::from_utf8_lossy(&line).into())),
                (_, [byte]) => line.push(byte),
            }
        }
    }
}
