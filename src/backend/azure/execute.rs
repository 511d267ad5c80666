//! The execution route, in both versions of the API. A request that may have run is never sent again.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Pool,
    client::{Call, Repeat},
    remote::Remote,
};
use crate::backend::BackendError;

/// Room for two streams of the greatest length that is asked for, at JSON's worst.
const MAX_ANSWER: u64 = 128 << 20;

const POLL_EVERY: Duration = Duration::from_millis(500);

/// What the pool is asked to run.
pub(super) enum Job<'a> {
    /// Source for a Python pool's kernel.
    Code(&'a str),
    /// A command for a shell pool.
    Command { argv: &'a [String], stdin: &'a str },
}

/// How the service says that an execution ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Succeeded,
    Failed,
    /// A shell pool's exit code.
    Exited(u8),
}

pub(super) struct Execution {
    pub status: Status,
    pub stdout: String,
    pub stderr: String,
    /// The value of a cell's last expression.
    pub value: Value,
    pub took: Duration,
}

#[derive(Deserialize)]
struct Resource {
    id: Option<String>,
    status: String,
    result: Option<Output>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct LegacyResource {
    properties: LegacyProperties,
}

#[derive(Deserialize)]
struct LegacyProperties {
    status: String,
    #[serde(flatten)]
    output: Output,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Output {
    stdout: Option<String>,
    stderr: Option<String>,
    #[serde(alias = "result")]
    execution_result: Value,
    execution_time_in_milliseconds: Option<u64>,
}

impl Remote {
    /// Runs `job` once. The older API takes neither `timeout` nor `max_stream`, a length in characters.
    pub async fn execute(
        &self,
        job: Job<'_>,
        timeout: Duration,
        max_stream: u64,
    ) -> Result<Execution, BackendError> {
        let legacy = self.client.options.legacy();
        let mut body = match job {
            Job::Code(code) if legacy => json!({"properties":
                {"codeInputType": "inline", "executionType": "synchronous", "code": code}}),
            Job::Code(code) => {
                json!({"codeInputType": "Inline", "executionType": "Synchronous", "code": code})
            }
            Job::Command { argv, stdin } => json!({"execCommandAndArgs": argv, "stdin": stdin}),
        };
        let route: &[_] = if legacy {
            &["code", "execute"]
        } else {
            body["timeoutInSeconds"] = (timeout.as_secs_f64().ceil() as u64).max(1).into();
            body["outputStreamsMaxLength"] = max_stream.into();
            &["executions"]
        };
        let call = Call {
            repeat: Repeat::IfNotTaken,
            max_answer: MAX_ANSWER,
            ..self.call(Method::POST, route)
        };
        let started = Instant::now();
        let cause = match self.client.call(call, |request| request.json(&body)).await {
            Ok(answer) => match self.outcome(answer, started).await {
                Ok(execution) => return Ok(execution),
                Err(cause) => cause,
            },
            Err(failure) if failure.not_taken() => {
                return Err(self.client.cannot("take the block", failure.text));
            }
            Err(failure) => failure.text,
        };
        let cause = format!("{cause}. The block may have run, so it was not sent again");
        Err(self.client.cannot("report on the block", cause))
    }

    /// Whether a short shell command of our own succeeds in the session, given `arguments` as `"$@"`.
    pub async fn succeeds(
        &self,
        command: &'static str,
        arguments: &[&str],
    ) -> Result<bool, BackendError> {
        let argv = Vec::from_iter(
            ["/bin/sh", "-c", command, "sh"]
                .iter()
                .chain(arguments)
                .map(|it| it.to_string()),
        );
        let cell = format!("assert __import__('subprocess').call({}) == 0", json!(argv));
        let job = match self.client.options.pool {
            Pool::Python => Job::Code(&cell),
            Pool::Shell => Job::Command {
                argv: &argv,
                stdin: "",
            },
        };
        let status = self
            .execute(job, Duration::from_secs(30), 1024)
            .await?
            .status;
        Ok(matches!(status, Status::Succeeded | Status::Exited(0)))
    }

    async fn outcome(&self, mut answer: Vec<u8>, started: Instant) -> Result<Execution, String> {
        loop {
            let resource = self.resource(&answer)?;
            let status = match resource.status.as_str() {
                "Succeeded" | "Success" => Status::Succeeded,
                "Failed" | "Failure" | "Canceled" => Status::Failed,
                "NotStarted" | "Running" => {
                    let id = resource.id.ok_or("an unfinished execution has no id")?;
                    tokio::time::sleep(POLL_EVERY).await;
                    let call = Call {
                        max_answer: MAX_ANSWER,
                        ..self.call(Method::GET, &["executions", &id])
                    };
                    let polled = self.client.call(call, |request| request).await;
                    answer = polled.map_err(|failure| failure.text)?;
                    continue;
                }
                code => match code.parse::<i32>() {
                    Ok(code) => Status::Exited(code.try_into().unwrap_or(u8::MAX)),
                    Err(_) => return Err("its answer has an unknown status".to_owned()),
                },
            };
            let output = resource.result.unwrap_or_default();
            let error = resource.error["error"]["message"].as_str();
            let stderr = output.stderr.filter(|text| !text.is_empty());
            return Ok(Execution {
                status,
                stdout: output.stdout.unwrap_or_default(),
                stderr: stderr.or(error.map(str::to_owned)).unwrap_or_default(),
                value: output.execution_result,
                took: (output.execution_time_in_milliseconds)
                    .map_or_else(|| started.elapsed(), Duration::from_millis),
            });
        }
    }

    fn resource(&self, answer: &[u8]) -> Result<Resource, String> {
        if !self.client.options.legacy() {
            return self.client.parse(answer);
        }
        let LegacyResource { properties } = self.client.parse(answer)?;
        Ok(Resource {
            id: None,
            status: properties.status,
            result: Some(properties.output),
            error: Value::Null,
        })
    }
}
