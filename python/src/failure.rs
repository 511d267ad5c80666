//! Errors on their way to becoming the package's exceptions.

use pyo3::prelude::*;

/// A kind, which chooses the exception's class, and a message.
#[derive(Debug)]
pub struct Failure {
    kind: &'static str,
    message: String,
    /// As JSON, what came of the blocks of the call that failed.
    report: Option<Vec<u8>>,
}

impl Failure {
    pub fn new(kind: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        Self {
            kind,
            message,
            report: None,
        }
    }

    pub fn with_report(mut self, report: Option<&fumehood::Report>) -> Self {
        self.report = report.and_then(|report| serde_json::to_vec(report).ok());
        self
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
        }: Failure,
    ) -> Self {
        Python::attach(|py| {
            py.import("fumehood._errors")
                .and_then(|errors| errors.call_method1("of_kind", (kind, message, report)))
                .map_or_else(|error| error, Self::from_value)
        })
    }
}
