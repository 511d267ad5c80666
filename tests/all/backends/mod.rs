//! The contract that every backend keeps, and what is particular to Docker, Azure and the host.

#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "azure")]
mod azure_faults;
#[cfg(all(feature = "docker", feature = "azure"))]
mod carry;
#[cfg(all(feature = "cli", feature = "docker", feature = "azure"))]
mod command;
mod contract;
mod contract_files;
mod contract_input;
#[cfg(feature = "docker")]
pub mod daemon;
#[cfg(feature = "docker")]
mod docker;
#[cfg(feature = "docker")]
mod docker_files;
#[cfg(feature = "docker")]
mod docker_lifecycle;
mod ipykernel;
#[cfg(feature = "shell")]
mod kept_shell;
mod local;
#[cfg(feature = "shell")]
mod magics;
mod places;
#[cfg(feature = "azure")]
mod pool;
mod rig;
mod stateful;
