//! The dispatcher's guarantees, whatever the backend.

mod approval;
mod budgets;
mod files;
mod halting;
mod output;
mod replies;
