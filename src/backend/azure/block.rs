//! Turns a block into an execution, and the execution into the block's output and end.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Pool,
    execute::{Execution, Job, Status},
    remote::Remote,
};
use crate::{
    Block,
    backend::{
        BackendError, End, Finished, OutputSink, SessionSetup, Stream,
        os_process::{Launch, helpers},
    },
    digest::random_name,
};

pub(super) const WORK_DIR: &str = "/mnt/data";

/// The service ends every execution at 220 s, and the launcher must come first.
pub(super) const LONGEST_RUN: Duration = Duration::from_secs(210);

/// What the service gets on top of a block's time, so that the launcher's timeout comes first.
const SERVICE_GRACE: Duration = Duration::from_secs(5);

/// The length at which the service cuts a stream, unless it is asked for another.
const DEFAULT_STREAM_LENGTH: u64 = 4096;

/// The bounds on the length that it is asked for.
const STREAM_LENGTHS: (u64, u64) = (1 << 20, 8 << 20);

/// How the service begins `stderr` when it ends an execution itself.
const TIMED_OUT: &str = "Request timed out waiting";
const KERNEL_LOST: [&str; 2] = ["Execution aborted", "Kernel restarted"];

/// The exit code that the launcher's timeout leaves.
const KILLED: u8 = 137;

/// What `relay.py` reports.
#[derive(Deserialize)]
struct Relayed {
    code: u8,
    dropped: u64,
    output: Vec<(u8, String)>,
}

/// Runs blocks in one remote session.
pub(super) struct Runner<'a> {
    pub remote: &'a Remote,
    pub setup: &'a SessionSetup,
    pub output: &'a dyn OutputSink,
}

impl Runner<'_> {
    pub fn timeout(&self) -> Duration {
        // To timeout(1), zero means none.
        (self.setup.limits.timeout).clamp(Duration::from_millis(1), LONGEST_RUN)
    }

    fn max_stream(&self) -> u64 {
        if self.remote.client.options.legacy() {
            return DEFAULT_STREAM_LENGTH;
        }
        let wanted = self.setup.limits.max_output.saturating_mul(2);
        wanted.clamp(STREAM_LENGTHS.0, STREAM_LENGTHS.1)
    }

    /// Runs the block as a script in a fresh process: its own `file`, if the session has that.
    pub async fn in_process(
        &self,
        block: &Block,
        file: Option<&str>,
    ) -> Result<Finished, BackendError> {
        let Launch { argv, stdin } = self.launch(block, file);
        let (timeout, max_stream) = (self.timeout() + SERVICE_GRACE, self.max_stream());
        let cell;
        let job = match self.remote.client.options.pool {
            Pool::Shell => Job::Command {
                argv: &argv,
                stdin: &stdin,
            },
            Pool::Python => {
                let keep = self.setup.limits.max_output.clamp(1, STREAM_LENGTHS.1);
                cell = relay_cell(&argv, &stdin, keep);
                Job::Code(&cell)
            }
        };
        let execution = self.remote.execute(job, timeout, max_stream).await?;
        let mut finished = match execution.status {
            Status::Succeeded => self.relayed(&execution.value).ok_or_else(|| {
                let cause =
                    "its answer lacks the block's result. Is `pool` set to the pool's type?";
                self.remote.client.cannot("report on the block", cause)
            })?,
            _ => self.as_reported(&execution),
        };
        if execution.status == Status::Failed && finished.end == End::Exited(1) {
            finished.end = End::Crashed("the remote session failed to run the block".to_owned());
        }
        if finished.end == End::Exited(KILLED) && execution.took >= self.timeout() {
            finished.end = End::Timeout;
        }
        Ok(finished)
    }

    /// Points the kernel at the work directory, and says whether it had been before.
    pub async fn prepare_kernel(&self) -> Result<bool, BackendError> {
        let env = json!(self.setup.env);
        let helpers = self.kernel_helpers();
        let cell = format!(
            "(lambda os, sys: (os.chdir({WORK_DIR:?}), [os.environ.update({env}), {helpers}], \
             len(vars(sys).setdefault('_fumehood', [])), sys._fumehood.append(0))[2])\
             (__import__('os'), __import__('sys'))"
        );
        let job = Job::Code(&cell);
        let execution = self
            .remote
            .execute(job, LONGEST_RUN, self.max_stream())
            .await?;
        if execution.status != Status::Succeeded {
            let cause = format!("the kernel cannot enter {WORK_DIR}");
            return Err(self.remote.client.cannot("prepare its kernel", cause));
        }
        Ok(execution.value != 0 && execution.value != "0")
    }

    /// Expressions that write the helper modules afresh, and let the kernel find them.
    fn kernel_helpers(&self) -> String {
        if self.setup.extensions.helpers.is_empty() {
            return String::new();
        }
        let directory = format!("/tmp/fumehood-helpers-{}", self.setup.id);
        let installer = json!(helpers::installer(&self.setup.extensions, &directory));
        format!(
            "__import__('subprocess').check_call({installer}), hasattr(sys, '_fumehood') or \
             exec(open('{directory}/sitecustomize.py').read(), \
             {{'__name__': 'helpers', '__file__': '{directory}/sitecustomize.py'}})"
        )
    }

    /// Runs a Python block as a cell of the pool's kernel.
    pub async fn in_kernel(&self, block: &Block) -> Result<Finished, BackendError> {
        let job = Job::Code(block.code());
        let execution = self
            .remote
            .execute(job, self.timeout(), self.max_stream())
            .await?;
        let finished = self.as_reported(&execution);
        let shown = match &execution.value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            image if image["type"] == "image" => {
                "[an image; save it to a file to keep it]".to_owned()
            }
            other => other.to_string(),
        };
        if !shown.is_empty() {
            self.output
                .write(Stream::Stdout, format!("{shown}\n").as_bytes());
        }
        Ok(finished)
    }

    fn launch(&self, block: &Block, file: Option<&str>) -> Launch {
        let scripts = format!("/tmp/fumehood-block-{}", random_name());
        let mut launch = Launch::new(include_str!("launcher.sh"), block, file, &scripts);
        launch.start_in(WORK_DIR);
        let own = [
            "env".to_owned(),
            "--".to_owned(),
            format!("FUMEHOOD_SECONDS={:.3}", self.timeout().as_secs_f64()),
            format!("FUMEHOOD_DESCRIPTORS={}", self.setup.limits.descriptors),
        ];
        let listed = self
            .setup
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let extensions = &self.setup.extensions;
        if !extensions.helpers.is_empty() {
            // A remote session has one user, so each block gets a copy that no other has had.
            let installer = helpers::installer(extensions, &format!("{scripts}/helpers"));
            launch.argv.splice(..0, installer);
        }
        launch.argv.splice(..0, own.into_iter().chain(listed));
        launch
    }

    fn relayed(&self, value: &Value) -> Option<Finished> {
        // A kernel may give a string as its `repr`.
        let report = BASE64.decode(value.as_str()?.trim_matches('\'')).ok()?;
        let report: Relayed = serde_json::from_slice(&report).ok()?;
        for (stream, data) in report.output {
            let stream = if stream == 2 {
                Stream::Stderr
            } else {
                Stream::Stdout
            };
            self.output.write(stream, &BASE64.decode(data).ok()?);
        }
        let mut finished = Finished::new(End::Exited(report.code));
        if report.dropped > 0 {
            let note = format!(
                "Another {} bytes from the middle of the output were not fetched.",
                report.dropped
            );
            finished.advice.push(note);
        }
        Some(finished)
    }

    /// Takes the service's own word for the output and the end.
    fn as_reported(&self, execution: &Execution) -> Finished {
        let Execution { stdout, stderr, .. } = execution;
        self.output.write(Stream::Stdout, stdout.as_bytes());
        self.output.write(Stream::Stderr, stderr.as_bytes());
        let mut finished = Finished::new(match execution.status {
            Status::Succeeded => End::Exited(0),
            Status::Exited(code) => End::Exited(code),
            Status::Failed if stderr.starts_with(TIMED_OUT) => End::Timeout,
            Status::Failed if KERNEL_LOST.iter().any(|start| stderr.starts_with(start)) => {
                End::Crashed(
                    "the remote session's kernel died, perhaps for want of memory".to_owned(),
                )
            }
            Status::Failed => End::Exited(1),
        });
        // Whether the service counts bytes or characters is not specified.
        let limit = self.max_stream();
        if [stdout, stderr]
            .iter()
            .any(|text| text.len() as u64 >= limit)
        {
            let note = format!(
                "The pool keeps only the first {limit} characters of output, so its end may be missing."
            );
            finished.advice.push(note);
        }
        finished
    }
}

/// A cell that calls `relay.py` and leaves no name behind. JSON's strings and arrays are also Python's.
fn relay_cell(argv: &[String], stdin: &str, keep: u64) -> String {
    let (source, argv) = (json!(include_str!("relay.py")), json!(argv));
    let stdin = BASE64.encode(stdin);
    format!(
        "(lambda names: exec({source}, names) or names['relay']({argv}, '{stdin}', {keep}))({{}})"
    )
}
