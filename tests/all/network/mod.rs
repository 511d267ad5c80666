//! Listed destinations and secrets, against real servers on the loopback. Every name is found by the tests' own resolver.

#[cfg(feature = "shell")]
mod clients;
#[cfg(feature = "docker")]
mod docker;
mod limits;
mod rules;
mod secrets;

use std::{
    fs,
    io::{BufRead, BufReader},
    net::IpAddr,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use fumehood::{ApproveAll, DispatcherBuilder, Network};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::{
    support::Rig,
    wasm::{Sandbox, dedent},
};

/// `server.py`, with a certificate for `api.test`, the names below that, `other.test` and the loopback.
pub struct Servers {
    dir: tempfile::TempDir,
    process: Child,
    /// Those of HTTPS, of HTTP, which is also a proxy, and of a protocol that is neither.
    ports: [String; 3],
    lookups: Arc<Mutex<Vec<String>>>,
}

fn pem(label: &str, der: &[u8]) -> String {
    let text = STANDARD.encode(der);
    let lines: Vec<_> = text
        .as_bytes()
        .chunks(64)
        .map(String::from_utf8_lossy)
        .collect();
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    )
}

impl Servers {
    pub fn start() -> Self {
        Self::with_certificate(|_| {})
    }

    /// A certificate that `change` makes an authority's is signed by itself.
    fn with_certificate(change: impl FnOnce(&mut CertificateParams)) -> Self {
        let (dir, [own_key, key]) = (
            tempfile::tempdir().unwrap(),
            [(); 2].map(|()| KeyPair::generate().unwrap()),
        );
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "tests");
        let names = [
            "api.test",
            "*.api.test",
            "other.test",
            "localhost",
            "127.0.0.1",
        ];
        let mut server = CertificateParams::new(names.map(String::from)).unwrap();
        change(&mut server);
        let (trusted, shown) = match server.is_ca {
            IsCa::Ca(_) => server.self_signed(&key).map(|it| (it.clone(), it)).unwrap(),
            _ => (
                authority.self_signed(&own_key).unwrap(),
                server
                    .signed_by(&key, &Issuer::new(authority, own_key))
                    .unwrap(),
            ),
        };
        fs::write(
            dir.path().join("trusted.pem"),
            pem("CERTIFICATE", trusted.der()),
        )
        .unwrap();
        fs::write(
            dir.path().join("server.pem"),
            pem("CERTIFICATE", shown.der()) + &pem("PRIVATE KEY", &key.serialize_der()),
        )
        .unwrap();
        let mut process = Command::new("python3")
            .args(["-c", include_str!("server.py")])
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let ports = Vec::from_iter(line.split(' ').map(String::from))
            .try_into()
            .unwrap();
        Self {
            dir,
            process,
            ports,
            lookups: Arc::default(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// `text` with the ports in the place of `:TLS`, `:WEB` and `:RAW`.
    pub fn fill(&self, text: &str) -> String {
        let names = [":TLS", ":WEB", ":RAW"].into_iter().zip(&self.ports);
        names.fold(dedent(text), |text, (name, port)| {
            text.replace(name, &format!(":{port}"))
        })
    }

    /// What has reached them.
    pub fn requests(&self) -> String {
        fs::read_to_string(self.path("requests")).unwrap()
    }

    fn network(&self, rules: &[&str]) -> Network {
        let lookups = self.lookups.clone();
        let mut network = Network::new().resolver(move |name| {
            lookups.lock().push(name.to_owned());
            Ok(vec![IpAddr::from([127, 0, 0, 1])])
        });
        network.proxy = Some(String::new());
        network.certificates = Some(self.path("trusted.pem"));
        rules.iter().fold(network, |network, rule| {
            network.allow(self.fill(rule).parse().unwrap())
        })
    }

    /// Lists `api.test` at each port, and the address that it leads to.
    pub fn whole_network(&self) -> Network {
        self.network(&[
            "api.test:TLS",
            "api.test:WEB",
            "api.test:RAW",
            "127.0.0.1:TLS",
            "127.0.0.1:WEB",
            "127.0.0.1:RAW",
        ])
    }

    /// Runs Python that has `get`, which returns a response's text or else the error.
    pub async fn run(&self, sandbox: &mut Sandbox, code: &str) -> fumehood::Outcome {
        sandbox.python(&format!("{GET}{}", self.fill(code))).await
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

const GET: &str = "import os, socket, ssl, urllib.request
def get(url, data=None, **headers):
    try: return urllib.request.urlopen(urllib.request.Request(url, data, headers)).read().decode()
    except urllib.error.HTTPError as error: return error.code
    except OSError as error: return type(getattr(error, 'reason', None) or error).__name__
";

fn sandbox(network: Network) -> Sandbox {
    sandbox_with(network, |it| it)
}

fn sandbox_with(
    network: Network,
    change: impl FnOnce(DispatcherBuilder) -> DispatcherBuilder,
) -> Sandbox {
    let rig = Rig::new();
    let session = change(rig.real_builder(ApproveAll).network(network))
        .build()
        .unwrap()
        .session();
    Sandbox { rig, session }
}
