//! The dispatcher's guarantees, whatever the backend.

mod approval;
mod batches;
mod budgets;
mod file_faults;
mod files;
mod halting;
mod input;
mod output;
mod replies;
