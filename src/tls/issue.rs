//! Makes keys and certificates.

use jiff::{SignedDuration, Timestamp};
use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::Rsa;
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName, SubjectKeyIdentifier,
};
use openssl::x509::{X509, X509Builder, X509NameBuilder};
use serde::Serialize;

use super::{Bundle, Hidden};

/// Certificates start a little early, for nodes whose clocks run behind.
const LONGEST_BACKDATING: SignedDuration = SignedDuration::from_mins(5);
const MAX_COMMON_NAME_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum KeyKind {
    #[default]
    P256,
    P384,
    P521,
    Rsa(u32),
    Ed25519,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Request {
    pub common_name: String,
    /// Further fields of the subject, by OpenSSL's short names (`O`, `OU`).
    pub subject: Vec<(&'static str, String)>,
    pub dns_names: Vec<String>,
    pub key: KeyKind,
    pub lifetime: SignedDuration,
    pub is_ca: bool,
}

impl Request {
    pub fn leaf(common_name: &str, lifetime: SignedDuration) -> Self {
        let common_name = common_name[..common_name.floor_char_boundary(MAX_COMMON_NAME_BYTES)].to_owned();
        Self { common_name, subject: Vec::new(), dns_names: Vec::new(), key: KeyKind::P256, lifetime, is_ca: false }
    }

    pub fn ca(common_name: &str, lifetime: SignedDuration) -> Self {
        Self { is_ca: true, ..Self::leaf(common_name, lifetime) }
    }
}

/// A new key, with a certificate signed by `issuer` or else by itself.
pub fn issue(request: &Request, issuer: Option<&Bundle>, now: Timestamp) -> Result<Bundle, ErrorStack> {
    let key = generate(request.key)?;
    let (issuer_certificate, signer) = match issuer {
        Some(ca) => {
            (Some(X509::from_pem(ca.certificate.as_bytes())?), PKey::private_key_from_pem(ca.key.0.as_bytes())?)
        }
        None => (None, key.clone()),
    };

    let mut subject = X509NameBuilder::new()?;
    for (field, value) in &request.subject {
        subject.append_entry_by_text(field, value)?;
    }
    subject.append_entry_by_nid(Nid::COMMONNAME, &request.common_name)?;
    let subject = subject.build();
    let mut serial = BigNum::new()?;
    serial.rand(127, MsbOption::ONE, false)?;
    let backdating = LONGEST_BACKDATING.min(request.lifetime / 20);

    let mut builder = X509::builder()?;
    builder.set_version(2)?;
    builder.set_serial_number(&*serial.to_asn1_integer()?)?;
    builder.set_subject_name(&subject)?;
    builder.set_issuer_name(issuer_certificate.as_ref().map_or(&*subject, |issuer| issuer.subject_name()))?;
    builder.set_not_before(&*Asn1Time::from_unix(now.as_second() - backdating.as_secs())?)?;
    builder.set_not_after(&*Asn1Time::from_unix(now.as_second().saturating_add(request.lifetime.as_secs()))?)?;
    builder.set_pubkey(&key)?;
    add_extensions(&mut builder, request, issuer_certificate.as_ref())?;
    builder.sign(&signer, if signer.id() == Id::ED25519 { MessageDigest::null() } else { MessageDigest::sha256() })?;

    let text = |pem: Vec<u8>| String::from_utf8_lossy(&pem).into_owned();
    let certificate = text(builder.build().to_pem()?);
    let ca = issuer.map_or_else(|| certificate.clone(), |issuer| issuer.ca.clone());
    Ok(Bundle { certificate, key: Hidden(text(key.private_key_to_pem_pkcs8()?)), ca })
}

fn generate(kind: KeyKind) -> Result<PKey<Private>, ErrorStack> {
    let on_curve = |curve| PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(curve)?)?);
    match kind {
        KeyKind::P256 => on_curve(Nid::X9_62_PRIME256V1),
        KeyKind::P384 => on_curve(Nid::SECP384R1),
        KeyKind::P521 => on_curve(Nid::SECP521R1),
        KeyKind::Rsa(bits) => PKey::from_rsa(Rsa::generate(bits)?),
        KeyKind::Ed25519 => PKey::generate_ed25519(),
    }
}

fn add_extensions(builder: &mut X509Builder, request: &Request, issuer: Option<&X509>) -> Result<(), ErrorStack> {
    let context = builder.x509v3_context(issuer.map(|issuer| &**issuer), None);
    let mut extensions = vec![SubjectKeyIdentifier::new().build(&context)?];
    if issuer.is_some() {
        // Tells two roots of one name apart while both are trusted.
        extensions.push(AuthorityKeyIdentifier::new().keyid(false).build(&context)?);
    }
    if request.is_ca {
        extensions.push(BasicConstraints::new().critical().ca().build()?);
        extensions.push(KeyUsage::new().critical().digital_signature().key_cert_sign().crl_sign().build()?);
    } else {
        extensions.push(BasicConstraints::new().critical().build()?);
        extensions.push(KeyUsage::new().critical().digital_signature().build()?);
        extensions.push(ExtendedKeyUsage::new().server_auth().client_auth().build()?);
    }
    if !request.dns_names.is_empty() {
        let mut names = SubjectAlternativeName::new();
        for name in &request.dns_names {
            names.dns(name);
        }
        extensions.push(names.build(&context)?);
    }
    extensions.into_iter().try_for_each(|extension| builder.append_extension(extension))
}
