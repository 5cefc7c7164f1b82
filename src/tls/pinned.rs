//! Mutual TLS in which each side admits listed public keys. Names, issuers and dates play no part, so a cluster
//! whose certificates are broken can still be reached and mended.

use std::collections::BTreeSet;
use std::sync::Arc;

use openssl::x509::X509;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme, version};

use super::Bundle;
use super::memo::Memo;

/// A certificate and key, ready for rustls.
#[derive(Clone, Debug)]
pub struct Identity {
    certified: Arc<CertifiedKey>,
    pub key_fingerprint: String,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.key_fingerprint == other.key_fingerprint
    }
}

impl Identity {
    pub fn new(bundle: &Bundle) -> Result<Self, Error> {
        static PARSED: Memo<Result<Identity, Error>> = Memo::new();
        PARSED.get(&[Some(bundle.certificate.as_bytes()), Some(bundle.key.0.as_bytes())], || Self::parse(bundle))
    }

    fn parse(bundle: &Bundle) -> Result<Self, Error> {
        let unreadable = |what: &str| Error::General(format!("the {what} is not PEM"));
        let leaf = rustls_pemfile::certs(&mut bundle.certificate.as_bytes()).next().and_then(Result::ok);
        let leaf = leaf.ok_or_else(|| unreadable("certificate"))?;
        let key = rustls_pemfile::private_key(&mut bundle.key.0.as_bytes()).ok().flatten();
        let key = aws_lc_rs::sign::any_supported_type(&key.ok_or_else(|| unreadable("key"))?)?;
        let key_fingerprint = super::digest(public_key(&leaf)?);
        // `CertifiedKey::new` does not parse the certificate, so X.509 v1 works here as it does in FoundationDB.
        Ok(Self { certified: Arc::new(CertifiedKey::new(vec![leaf], key)), key_fingerprint })
    }

    /// Cached: every open connection holds on to its configuration, so those to one cluster should share one.
    pub fn client(&self, server_keys: &BTreeSet<String>) -> Result<Arc<rustls::ClientConfig>, Error> {
        static BUILT: Memo<Result<Arc<rustls::ClientConfig>, Error>> = Memo::new();
        // The pointer is a safe cache key: the cached value keeps the identity alive, so its address is not reused.
        let identity = Arc::as_ptr(&self.certified).addr().to_le_bytes();
        let inputs = Vec::from_iter(server_keys.iter().map(String::as_bytes).chain([&identity[..]]).map(Some));
        BUILT.get(&inputs, || self.build_client(server_keys))
    }

    fn build_client(&self, server_keys: &BTreeSet<String>) -> Result<Arc<rustls::ClientConfig>, Error> {
        let verifier = PinnedKeys::new(server_keys);
        let mut config = rustls::ClientConfig::builder_with_provider(verifier.provider.clone())
            .with_protocol_versions(&[&version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(self.certified.clone())));
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(config))
    }

    pub fn server(&self, client_keys: &BTreeSet<String>) -> Result<Arc<rustls::ServerConfig>, Error> {
        let verifier = PinnedKeys::new(client_keys);
        let mut config = rustls::ServerConfig::builder_with_provider(verifier.provider.clone())
            .with_protocol_versions(&[&version::TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.certified.clone())));
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

fn public_key(certificate: &CertificateDer<'_>) -> Result<Vec<u8>, Error> {
    X509::from_der(certificate)
        .and_then(|certificate| certificate.public_key()?.public_key_to_der())
        .map_err(|_| CertificateError::BadEncoding.into())
}

#[derive(Debug)]
struct PinnedKeys {
    fingerprints: BTreeSet<String>,
    provider: Arc<CryptoProvider>,
}

impl PinnedKeys {
    fn new(fingerprints: &BTreeSet<String>) -> Arc<Self> {
        Arc::new(Self { fingerprints: fingerprints.clone(), provider: Arc::new(aws_lc_rs::default_provider()) })
    }

    fn admit(&self, certificate: &CertificateDer<'_>) -> Result<(), Error> {
        let listed = self.fingerprints.contains(&super::digest(public_key(certificate)?));
        if listed { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

/// rustls' two verifier traits each declare these methods, and have no common trait in which to write them once.
macro_rules! check_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _message: &[u8],
            _certificate: &CertificateDer<'_>,
            _signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = SubjectPublicKeyInfoDer::from(public_key(certificate)?);
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key, signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.provider.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for PinnedKeys {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.admit(leaf).map(|()| ServerCertVerified::assertion())
    }

    check_signatures!();
}

impl ClientCertVerifier for PinnedKeys {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.admit(leaf).map(|()| ClientCertVerified::assertion())
    }

    check_signatures!();
}
