//! A container's way to the gateway. It has no network, so a forwarder in it listens on its loopback and passes each
//! connection to a Unix socket of the host's.

use std::{collections::BTreeSet, io, net::Ipv4Addr, os::fd::AsRawFd, path::PathBuf, sync::Arc};

use cap_std::fs::{Permissions, PermissionsExt};
use fumehood_network::{Destination, Gateway, Host, Policy};
use tokio::net::UnixListener;

use crate::Workspace;

pub(super) const MOUNT: &str = "/run/fumehood-network";
/// In the session's scratch directory.
const DIRECTORY: &str = "network";
const SOCKET: &str = "gateway";
const CERTIFICATES: &str = "certificates.pem";
/// The proxy has this address, and listed names have those that follow.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
/// Above the ports that Linux gives out.
const PROXY_PORT: u16 = 61080;

/// Makes the directory that the container mounts, and gives its path.
pub(super) fn directory(workspace: &Workspace, policy: &Policy) -> io::Result<PathBuf> {
    let (scratch, file) = (workspace.scratch()?, format!("{DIRECTORY}/{CERTIFICATES}"));
    scratch.create_dir_all(DIRECTORY)?;
    scratch.write(&file, policy.certificate())?;
    scratch.set_permissions(DIRECTORY, Permissions::from_mode(0o755))?;
    scratch.set_permissions(file, Permissions::from_mode(0o644))?;
    Ok(workspace.scratch_path()?.join(DIRECTORY))
}

/// Has one block's gateway answer on the socket. Between blocks nothing does.
pub(super) fn listen(workspace: &Workspace, gateway: &Arc<Gateway>) -> io::Result<()> {
    let directory = workspace.scratch()?.open_dir(DIRECTORY)?;
    fumehood_workspace::if_present(directory.remove_file(SOCKET))?;
    // Its real path may be longer than a socket's can be.
    let path = format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd());
    gateway.serve_proxy(UnixListener::bind(&path)?);
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o666))
}

/// The address in the container of each name that is listed by itself.
pub(super) fn hosts(policy: &Policy) -> Vec<(String, Ipv4Addr)> {
    let names = policy.destinations().filter_map(|it| match it.host {
        Host::Name(name) if name != "localhost" => Some(name),
        _ => None,
    });
    let addresses = (FIRST_ADDRESS.to_bits() + 1..).map(Ipv4Addr::from_bits);
    BTreeSet::from_iter(names)
        .into_iter()
        .zip(addresses)
        .collect()
}

pub(super) fn forwarder(policy: &Policy) -> Vec<String> {
    let hosts = hosts(policy);
    let listener = |to: Destination| {
        let address = match &to.host {
            Host::Name(name) => hosts.iter().find(|it| it.0 == *name)?.1.into(),
            Host::Address(address) => address.is_loopback().then_some(*address)?,
        };
        Some(format!("{address} {} {to}", to.port))
    };
    let start = [
        "python3",
        "-I",
        "-c",
        include_str!("forward.py"),
        &format!("{MOUNT}/{SOCKET}"),
        &format!("{FIRST_ADDRESS} {PROXY_PORT}"),
    ]
    .map(str::to_owned);
    start
        .into_iter()
        .chain(BTreeSet::from_iter(
            policy.destinations().filter_map(listener),
        ))
        .collect()
}

/// They lead clients to the proxy, which also knows wildcards and addresses, and have them trust the gateway.
pub(super) fn variables() -> impl Iterator<Item = String> {
    let proxy = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        .map(|it| format!("{it}=http://{FIRST_ADDRESS}:{PROXY_PORT}"));
    let own =
        ["no_proxy", "NO_PROXY"].map(|it| format!("{it}=localhost,sandbox,127.0.0.1,0.0.0.0,::1"));
    let trust = [
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "PIP_CERT",
        "NODE_EXTRA_CA_CERTS",
    ];
    proxy
        .into_iter()
        .chain(own)
        .chain(trust.map(|it| format!("{it}={MOUNT}/{CERTIFICATES}")))
}
