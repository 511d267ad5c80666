//! The names and the files of version 0.1.0 keep working. The files beside this one are never regenerated.

use std::fs;

use fumehood::audit;

use crate::support::{Rig, python};

/// This module compiles only while every released name is where it was.
#[expect(unused_imports, reason = "importing them is the test")]
mod names {
    #[cfg(feature = "azure")]
    use fumehood::backend::azure::{
        ApiVersion, Azure, AzureOptions, Credential, Pool, Token, TokenProvider,
    };
    #[cfg(feature = "docker")]
    use fumehood::backend::docker::{Docker, DockerOptions, Mount};
    #[cfg(feature = "cli")]
    use fumehood::cli::main;
    use fumehood::{
        Alert, AlertKind, AlertSink, ApproveAll, Approver, ApproverError, Artifact, Block, Budget,
        CancellationToken, Config, Decider, DeciderKind, Decision, Dispatcher, DispatcherBuilder,
        Error::{
            Audit, BrokenChain, Config as _, File, Fork, Halted, Input, NoRunnableBlock,
            Unavailable, UnknownLanguage,
        },
        FileEntry, Language, Limits, OnViolation, Outcome, Reply, Report, Request, RunOptions,
        Session, SessionOptions, Status, Stream, TerminalApprover, Tool, ToolCall, Workspace,
        approve_with, approve_with_async, async_trait,
        audit::{Reader, Record, Settings, Verified, default_path, verify},
        backend::{
            Approved, Backend, BackendError, End, Extension, Extensions, Finished, OutputSink,
            RunContext, Sandbox, SessionSetup, Stream as _,
            local::{Local, LocalOptions},
            wasm::{Component, Progress, Wasm},
        },
        config::{Config as _, Environment, HelperSource, WasmSection, parse_duration, parse_size},
        text::{clean, decode, visible, wrap_untrusted},
    };
}

#[tokio::test]
async fn a_released_audit_log_verifies_and_can_be_continued() {
    let rig = Rig::new();
    fs::write(rig.log(), include_str!("audit.jsonl")).unwrap();
    assert_eq!(audit::verify(rig.log()).unwrap().records, 11);
    rig.dispatcher().session().run(python("")).await.unwrap();
    assert_eq!(audit::verify(rig.log()).unwrap().records, 13);
    assert_eq!(
        rig.recorded("result", "status"),
        ["exited", "denied", "violation", "exited"]
    );
}

#[cfg(all(feature = "azure", feature = "docker"))]
#[test]
fn a_released_configuration_means_what_it_did() {
    use std::time::Duration;

    let rig = Rig::new();
    fs::write(rig.path("config.toml"), include_str!("config.toml")).unwrap();
    let config = fumehood::Config::load(rig.path("config.toml")).unwrap();
    assert!(config.stateful && !config.keep_shell);
    assert_eq!(config.work_dir, Some(rig.path("work")));
    assert_eq!(config.wasm.cache_dir, Some(rig.path("cache")));
    assert_eq!(config.budget.total_time, Duration::from_secs(5400));
    assert!(config.docker.mounts[0].writable && config.azure.keep_variables);

    fs::create_dir(rig.path("packages")).unwrap();
    fs::write(rig.path("geometry.py"), "PI = 3").unwrap();
    let builder = config.builder_without_backend(fumehood::ApproveAll);
    let builder = builder.unwrap().backend(config.wasm.backend());
    let dispatcher = builder.build().unwrap();
    assert_eq!(dispatcher.audit_log(), rig.log());
    let limits = dispatcher.limits();
    assert_eq!((limits.memory, limits.disk), (1 << 20, 2_000_000));
}
