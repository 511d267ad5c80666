//! Errors on their way to becoming the package's exceptions.

use std::io::{self, ErrorKind};

use pyo3::{exceptions::PyOSError, prelude::*};
use rustix::io::Errno;

/// A kind, which chooses the exception's class, and a message.
#[derive(Debug)]
pub struct Failure {
    kind: &'static str,
    message: String,
    /// As JSON, what came of the blocks of the call that failed.
    report: Option<Vec<u8>>,
    /// Set if it is a file's own error, which becomes an `OSError`.
    errno: Option<i32>,
}

impl Failure {
    pub fn new(kind: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        Self {
            kind,
            message,
            report: None,
            errno: None,
        }
    }

    pub fn with_report(mut self, report: Option<&fumehood::Report>) -> Self {
        self.report = report.and_then(|report| serde_json::to_vec(report).ok());
        self
    }

    pub fn of_file(error: &io::Error) -> Self {
        let errno = error.raw_os_error().unwrap_or_else(|| {
            let errno = match error.kind() {
                ErrorKind::NotFound => Errno::NOENT,
                ErrorKind::PermissionDenied => Errno::ACCESS,
                ErrorKind::IsADirectory => Errno::ISDIR,
                ErrorKind::FileTooLarge => Errno::FBIG,
                ErrorKind::QuotaExceeded => Errno::NOSPC,
                _ => Errno::INVAL,
            };
            errno.raw_os_error()
        });
        let message = match error.kind() {
            ErrorKind::IsADirectory => "Is a directory".to_owned(),
            _ => error
                .to_string()
                .replace(&format!(" (os error {errno})"), ""),
        };
        Self {
            errno: Some(errno),
            ..Self::new("file", message)
        }
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::new("internal", cause)
    }
}

impl From<fumehood::Error> for Failure {
    fn from(error: fumehood::Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<Failure> for PyErr {
    fn from(
        Failure {
            kind,
            message,
            report,
            errno,
        }: Failure,
    ) -> Self {
        if let Some(errno) = errno {
            return PyOSError::new_err((errno, message));
        }
        Python::attach(|py| {
            py.import("fumehood._errors")
                .and_then(|errors| errors.call_method1("of_kind", (kind, message, report)))
                .map_or_else(|error| error, Self::from_value)
        })
    }
}
