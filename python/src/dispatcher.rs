//! Makes a dispatcher from Python's keyword arguments, which have the shape of the configuration file.

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
    sync::{Arc, Once},
};

use fumehood::{Alert, ApproveAll, Approver, Config, SessionOptions, backend::azure::Azure};
use pyo3::prelude::*;

use crate::{
    batch::Batch,
    call::{Answer, Call, Event, Mailbox, json},
    failure::Failure,
    process::Owned,
    question::Caller,
    session::Session,
    tool::Definition,
};

#[pyclass(frozen, module = "fumehood._native")]
pub struct Dispatcher {
    inner: Owned<fumehood::Dispatcher>,
    defaults: SessionOptions,
    has_directories: bool,
    /// In seconds.
    #[pyo3(get)]
    approval_timeout: f64,
}

impl Dispatcher {
    fn options(
        &self,
        settings: &str,
        given: &[String],
        source: Option<String>,
        tools: Vec<Definition>,
    ) -> Result<SessionOptions, Failure> {
        let mut options = self.defaults.clone();
        if !given.is_empty() {
            options = Config::load_with(None, settings)?.lay_over(options, given)?;
        }
        let options = source.into_iter().fold(options, SessionOptions::source);
        Ok(tools
            .into_iter()
            .map(Into::into)
            .fold(options, SessionOptions::tool))
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*, file, settings, other_backends, approves_all, has_credential, tools))]
    fn new(
        py: Python<'_>,
        file: Option<PathBuf>,
        settings: &str,
        other_backends: Vec<String>,
        approves_all: bool,
        has_credential: bool,
        tools: Vec<Definition>,
    ) -> Result<Self, Failure> {
        py.detach(|| {
            let config = Config::load_with(file.as_deref(), settings)?;
            // A standing approval needs no round trip to Python.
            let approver: Arc<dyn Approver> = if approves_all {
                Arc::new(ApproveAll)
            } else {
                Arc::new(Caller)
            };
            let mut builder = config.builder_without_backend(approver)?.alerts(post_alert);
            for tool in tools {
                builder = builder.tool(tool.into());
            }
            for name in std::iter::once(&config.backend).chain(&other_backends) {
                builder = match name.as_str() {
                    "wasm" => {
                        builder.backend(config.wasm.backend().on_progress(|_| explain_wait()))
                    }
                    "azure" if has_credential => {
                        let options = config.azure.clone();
                        builder.backend(Azure::with_token_provider(options, Arc::new(Caller))?)
                    }
                    _ => builder.named_backend(name, config.make_backend(name)?),
                };
            }
            Ok(Self {
                inner: Owned::unclaimed(builder.build()?),
                has_directories: config.work_dir.is_some() || !config.mounts.is_empty(),
                defaults: config.session_options(),
                approval_timeout: config.approval_timeout.as_secs_f64(),
            })
        })
    }

    /// `settings` have the shape of the configuration file, and `given` names those that replace the dispatcher's.
    fn session(
        &self,
        py: Python<'_>,
        settings: &str,
        given: Vec<String>,
        source: Option<String>,
        tools: Vec<Definition>,
    ) -> Result<Session, Failure> {
        let (dispatcher, options) = (
            self.inner.get()?,
            self.options(settings, &given, source, tools)?,
        );
        // Only a directory of the caller's makes it use the disk.
        let session = match settings.is_empty() && !self.has_directories {
            true => dispatcher.session_with(options),
            false => py.detach(|| dispatcher.session_with(options)),
        };
        Ok(Session::new(session?, self.inner.1.clone()))
    }

    /// Starts a batch whose sessions have these settings.
    fn batch(
        &self,
        settings: &str,
        given: Vec<String>,
        source: Option<String>,
        jobs: usize,
    ) -> Result<(Batch, Call), Failure> {
        let (dispatcher, options) = (
            self.inner.get()?,
            self.options(settings, &given, source, Vec::new())?,
        );
        self.inner.1.claim();
        Batch::start(dispatcher, options, jobs)
    }

    #[getter]
    fn backends(&self) -> Result<Vec<&str>, Failure> {
        Ok(self.inner.get()?.backends().collect())
    }

    #[getter]
    fn audit_log(&self) -> Result<PathBuf, Failure> {
        Ok(self.inner.get()?.audit_log().to_owned())
    }

    #[getter]
    fn limits(&self) -> Answer {
        json(self.inner.get()?.limits())
    }
}

fn post_alert(alert: &Alert) {
    match Mailbox::current() {
        Some(mailbox) => mailbox.post(Event::Alert(alert.clone())),
        None => say(alert),
    }
}

fn explain_wait() {
    static SAID: Once = Once::new();
    SAID.call_once(|| say("preparing the sandbox, once; `fumehood prepare` does this beforehand"));
}

fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "fumehood: {line}");
}
