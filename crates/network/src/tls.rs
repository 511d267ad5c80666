//! Whom the host trusts, and the certificates that it shows to guests.

use std::{
    error::Error,
    io,
    path::Path,
    sync::{Arc, LazyLock, OnceLock},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig,
    SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{Host, NetworkError, Stream};

type Certificates = Vec<CertificateDer<'static>>;
type Failure = Box<dyn Error + Send + Sync>;

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but needs no CMake to build"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn bare(host: &Host) -> String {
    host.to_string().replace(['[', ']'], "")
}

/// The authorities by which the host verifies servers.
pub(crate) struct Trust {
    extra: Certificates,
    config: OnceLock<Result<Arc<ClientConfig>, String>>,
}

impl Trust {
    pub fn new(file: Option<&Path>) -> Result<Self, NetworkError> {
        let (of_variable, mut extra) = (
            std::env::var_os("SSL_CERT_FILE").filter(|it| !it.is_empty()),
            Vec::new(),
        );
        for path in file.into_iter().chain(of_variable.as_ref().map(Path::new)) {
            let refuse = |why: String| NetworkError::Certificates(path.to_owned(), why);
            let text = std::fs::read(path).map_err(|error| refuse(error.to_string()))?;
            let text =
                fumehood_types::text::decode(&text).map_err(|error| refuse(error.to_string()))?;
            let found: Certificates = CertificateDer::pem_slice_iter(text.as_bytes())
                .collect::<Result<_, _>>()
                .map_err(|error| refuse(error.to_string()))?;
            if found.is_empty() {
                return Err(refuse("it has none in PEM form".into()));
            }
            extra.extend(found);
        }
        Ok(Self {
            extra,
            config: OnceLock::new(),
        })
    }

    fn make_config(&self) -> Result<ClientConfig, Failure> {
        static SYSTEM: LazyLock<Certificates> =
            LazyLock::new(|| match std::env::var_os("SSL_CERT_FILE") {
                // The library would take that file in the place of the system's.
                Some(_) => {
                    rustls_native_certs::load_certs_from_paths(
                        None,
                        Some(Path::new("/etc/ssl/certs")),
                    )
                    .certs
                }
                None => rustls_native_certs::load_native_certs().certs,
            });
        let (provider, mut roots) = (Arc::new(provider()), RootCertStore::empty());
        roots.add_parsable_certificates(SYSTEM.iter().chain(&self.extra).cloned());
        let usual =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let verifier = Arc::new(Verifier {
            usual,
            own: self.extra.clone(),
        });
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        // A resumed session would tell a server which blocks share a host.
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }

    pub async fn connect<S: Stream>(&self, host: &Host, stream: S) -> io::Result<TlsStream<S>> {
        let config = self.config.get_or_init(|| {
            self.make_config()
                .map(Arc::new)
                .map_err(|error| error.to_string())
        });
        let name = ServerName::try_from(bare(host)).map_err(io::Error::other)?;
        TlsConnector::from(config.clone().map_err(io::Error::other)?)
            .connect(name, stream)
            .await
    }
}

/// As OpenSSL does, it also takes a server's self-signed certificate if the operator trusts that very one.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    own: Certificates,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(shown, chain, name, ocsp, now) {
            // Its dates have been checked by then.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(cause)))
                if cause.0.to_string() == "CaUsedAsEndEntity"
                    && self.own.iter().any(|it| it == shown) =>
            {
                verify_server_name(&shown.try_into()?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, shown, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, shown, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// A certificate authority that only guests trust. Its keys never leave the host's memory.
pub(crate) struct Authority {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
    servers_key: KeyPair,
}

/// The guests' Mbed TLS knows only this curve.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let (mut own, key) = (CertificateParams::default(), new_key()?);
        own.distinguished_name
            .push(DnType::CommonName, "fumehood gateway");
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let text = STANDARD.encode(own.self_signed(&key)?.der());
        let lines: Vec<_> = text
            .as_bytes()
            .chunks(64)
            .map(String::from_utf8_lossy)
            .collect();
        Ok(Self {
            pem: format!(
                "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
                lines.join("\n")
            ),
            issuer: Issuer::new(own, key),
            servers_key: new_key()?,
        })
    }

    /// How to pass for `host` before a guest.
    pub fn server(&self, host: &Host) -> Result<Arc<ServerConfig>, Failure> {
        let mut server = CertificateParams::new([bare(host)])?;
        // A client may refuse two certificates with one number.
        server.serial_number = Some(
            fumehood_types::digest::random_name().as_bytes()[..16]
                .to_vec()
                .into(),
        );
        server.use_authority_key_identifier_extension = true;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![server.signed_by(&self.servers_key, &self.issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(self.servers_key.serialize_der());
        let builder = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config = builder
            .with_no_client_auth()
            .with_single_cert(chain, key.into())?;
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}
