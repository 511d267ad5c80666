//! `fumehood approve`.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, ensure};

use crate::{
    TerminalApprover,
    approval::{
        desk::{self, Desk, Question},
        terminal,
    },
    text::visible,
};

/// A yes that was on its way to a withdrawn question must not reach the next.
const PAUSE: Duration = Duration::from_secs(2);

pub(super) async fn run() -> anyhow::Result<u8> {
    ensure!(
        TerminalApprover::is_available(),
        "`fumehood approve` needs a terminal to ask on"
    );
    let desk = Desk::open(&desk::directory()?).context("cannot wait for blocks")?;
    let say = |text: &str| writeln!(io::stderr(), "{text}");
    say("Waiting for the blocks of `fumehood mcp`. Ctrl-C ends this.")?;
    loop {
        let mut line = desk.next().await?;
        let Ok(Question {
            from,
            shown,
            question,
        }) = line.question().await
        else {
            continue;
        };
        let shown = String::from_iter(
            from.lines()
                .chain(shown.lines())
                .map(|it| visible(it) + "\n"),
        );
        let question = visible(&question);
        let answer = tokio::select! {
            biased;
            () = line.withdrawn() => None,
            answer = terminal::ask(&shown, &question) => Some(answer?),
        };
        let was_taken = match answer {
            Some(Some(approved)) => line.answer(approved).await.is_ok(),
            Some(None) => return Ok(0),
            None => false,
        };
        if !was_taken {
            say("\nThe server has stopped waiting for that answer, so nothing was approved.")?;
            tokio::time::sleep(PAUSE).await;
        }
    }
}
