use std::fmt;
use std::ops::Range;

use jiff::Timestamp;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::x509::{X509, X509NameRef};

use super::memo::Memo;
use crate::problem::shorten;

/// A parsed certificate, with the facts that messages and decisions need.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub(super) x509: X509,
    /// The bytes of its `BEGIN` line in the file that it was read from, for a finding to point at.
    pub(super) span: Option<Range<usize>>,
    pub pem: String,
    pub subject: String,
    pub issuer: String,
    /// Hexadecimal bytes with colons.
    pub serial: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// SHA-256 of the DER `SubjectPublicKeyInfo`.
    pub key_fingerprint: String,
}

impl Certificate {
    pub fn new(x509: X509) -> Result<Self, ErrorStack> {
        let serial = x509.serial_number().to_bn()?.to_vec();
        Ok(Self {
            span: None,
            pem: String::from_utf8_lossy(&x509.to_pem()?).into_owned(),
            subject: describe(x509.subject_name()),
            issuer: describe(x509.issuer_name()),
            serial: serial.iter().take(32).map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"),
            not_before: timestamp(x509.not_before())?,
            not_after: timestamp(x509.not_after())?,
            key_fingerprint: super::digest(x509.public_key()?.public_key_to_der()?),
            x509,
        })
    }

    /// The first certificate in `pem`.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> Option<Self> {
        static PARSED: Memo<Option<Certificate>> = Memo::new();
        PARSED.get(&[Some(pem.as_ref())], || Self::new(X509::from_pem(pem.as_ref()).ok()?).ok())
    }

    /// What tells a holder's own root from the others of its CA.
    pub fn qualifier(&self) -> Option<String> {
        self.x509.subject_name().entries_by_nid(Nid::DNQUALIFIER).next()?.data().to_string().ok()
    }

    /// Tells a root from others in few bytes, by its key and its subject. It is too short to rest trust on.
    pub fn short_id(&self) -> String {
        format!("{:.8}{:.8}", self.key_fingerprint, super::digest(&self.subject))
    }

    pub fn id_has_key(short_id: &str, key_fingerprint: &str) -> bool {
        short_id.get(..8).is_some_and(|start| key_fingerprint.starts_with(start))
    }

    /// Whether this CA was made to give each holder a root of its own. One that release 0.1.0 made has no path length.
    pub fn has_own_roots(&self) -> bool {
        self.x509.pathlen() == Some(1)
    }

    /// The time at which `numerator / denominator` of its validity period has passed.
    pub fn time_at_fraction(&self, numerator: i32, denominator: i32) -> Timestamp {
        let life = self.not_after.duration_since(self.not_before);
        self.not_before.checked_add(life / denominator * numerator).unwrap_or(self.not_after)
    }
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.pem == other.pem
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, serial {})", self.subject, self.serial)
    }
}

fn describe(name: &X509NameRef) -> String {
    let parts: Vec<String> = name
        .entries()
        .map(|entry| {
            let field = entry.object().nid().short_name().unwrap_or("?");
            format!("{field}={}", entry.data().to_string().unwrap_or_default())
        })
        .collect();
    if parts.is_empty() { "no name".into() } else { shorten(&parts.join(", "), 160) }
}

fn timestamp(time: &Asn1TimeRef) -> Result<Timestamp, ErrorStack> {
    let since_epoch = Asn1Time::from_unix(0)?.diff(time)?;
    let seconds = i64::from(since_epoch.days) * 86_400 + i64::from(since_epoch.secs);
    // "No expiry" is written as the last second of 9999, which is just past what `Timestamp` holds.
    Ok(Timestamp::from_second(seconds).unwrap_or(if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX }))
}
