//! `fumehood doctor`: tries the audit log and each backend, and runs no block.

use std::io::{self, Write};

use super::{args::Settings, prepare::make_backend};
use crate::{Config, Error, audit::Log, text::clean};

pub(super) async fn run(settings: Settings) -> anyhow::Result<u8> {
    let config = settings.into_config()?;
    config.limits.check()?;
    let mut can_run = report("audit log", &examine_log(&config).await)?;

    let selected = format!("{} (selected)", config.backend);
    can_run &= report(&selected, &examine(&config, &config.backend).await)?;
    for name in Config::BACKENDS
        .iter()
        .filter(|name| **name != config.backend)
    {
        report(name, &examine(&config, name).await)?;
    }
    Ok(u8::from(!can_run))
}

async fn examine_log(config: &Config) -> Result<String, Error> {
    let log = Log::open(&config.audit)?;
    log.flush().await?;
    Ok(log.path().display().to_string())
}

async fn examine(config: &Config, name: &str) -> Result<String, Error> {
    let backend = make_backend(config, name)?;
    if backend.runs_on_host() && !config.allow_host_execution {
        let why =
            "It runs code on this machine with no isolation, and needs --allow-host-execution.";
        return Err(Error::Config(why.into()));
    }
    let state = backend.check().await?;
    if name != config.backend {
        return Ok(state);
    }
    let description = backend.describe(&config.limits).await?;
    Ok(if description == state {
        state
    } else {
        format!("{state}\n{description}")
    })
}

/// Prints one finding, and returns whether it was good.
fn report(subject: &str, finding: &Result<String, Error>) -> io::Result<bool> {
    let (verdict, details) = match finding {
        Ok(details) => ("usable", details.clone()),
        Err(error) => ("not usable", error.to_string()),
    };
    let mut stdout = io::stdout();
    writeln!(stdout, "{}: {verdict}", clean(subject))?;
    for line in clean(&details).lines() {
        writeln!(stdout, "    {line}")?;
    }
    Ok(finding.is_ok())
}
