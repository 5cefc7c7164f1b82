//! Validates TLS files: would FoundationDB connect with them? Every part of the project asks that here.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};

use super::chain::Verifier;
use super::memo::Memo;
use super::rules::Rules;
use super::{Bundle, Certificate, Finding, Hidden, Input, Roots, pem};
use crate::problem::Reason;

const LONGEST_EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What to validate. A file that could not be read is `None`: the caller reports that, and the rest is still validated.
#[derive(Clone, Copy, Default)]
pub struct Files<'a> {
    pub certificate: Option<&'a [u8]>,
    pub key: Option<&'a [u8]>,
    pub ca: Option<&'a [u8]>,
    pub password: Option<&'a [u8]>,
    /// The files' owner only opens connections, so the certificate needs no server usage.
    pub client_only: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// Every fault and warning.
    pub findings: Vec<Finding>,
    pub accepted: Option<Accepted>,
}

/// Files that work.
#[derive(Clone, Debug)]
pub struct Accepted {
    /// The files, re-encoded: the key is decrypted, and each file holds only what belongs in it.
    pub bundle: Bundle,
    pub leaf: Certificate,
    pub root: Certificate,
    /// The earliest expiry in the chain.
    pub expires: Timestamp,
}

/// Validates `files` as the identity of a process whose peers have the same CA file and the peer rules `rules`.
pub fn validate(files: Files<'_>, rules: &str, now: Timestamp) -> Verdict {
    static VERDICTS: Memo<(Range<Timestamp>, Verdict)> = Memo::new();
    let Files { certificate, key, ca, password, client_only } = files;
    let inputs = [certificate, key, ca, password, Some(&[client_only.into()]), Some(rules.as_bytes())];
    let afresh = || (now..valid_until(files, now), validate_afresh(files, rules, now));
    VERDICTS.get_if(&inputs, |(holds, _)| holds.contains(&now), afresh).1
}

/// When the passing of time alone could next change the verdict, which is cached until then.
fn valid_until(files: Files<'_>, now: Timestamp) -> Timestamp {
    let read = |(input, bytes): (Input, Option<&[u8]>)| pem::read_certificates(input, bytes?).ok();
    let certificates = [(Input::Certificate, files.certificate), (Input::Ca, files.ca)].into_iter().filter_map(read);
    let turns = certificates.flatten().flat_map(|link| {
        // OpenSSL counts whole seconds, and its releases differ on whether `not_after` itself is still valid.
        let surely_expired = link.not_after.checked_add(SignedDuration::from_secs(1)).unwrap_or(Timestamp::MAX);
        [link.not_before, expiry_warning_start(&link), link.not_after, surely_expired]
    });
    turns.filter(|turn| *turn > now).min().unwrap_or(Timestamp::MAX)
}

fn validate_afresh(files: Files<'_>, rules: &str, now: Timestamp) -> Verdict {
    let mut findings = Vec::new();
    let accepted = examine(files, rules, now, &mut findings).unwrap_or_else(|error| {
        let cause = format!("OpenSSL could not examine it: {error}");
        findings.push(Finding::new(Input::Certificate, Reason::InvalidChain, cause, "Issue the certificate again."));
        None
    });
    findings.sort_by_key(|finding| !finding.is_error());
    let works = !findings.iter().any(Finding::is_error);
    Verdict { accepted: accepted.filter(|_| works), findings }
}

fn keep<T>(result: Result<T, Finding>, findings: &mut Vec<Finding>) -> Option<T> {
    result.map_err(|finding| findings.push(finding)).ok()
}

fn examine(
    files: Files<'_>,
    rules: &str,
    now: Timestamp,
    findings: &mut Vec<Finding>,
) -> Result<Option<Accepted>, ErrorStack> {
    let mut rule_findings = Vec::new();
    let rules = keep(Rules::parse(rules), &mut rule_findings);
    let unverified = rules.as_ref().is_some_and(Rules::skips_verification);

    let mut certificates = files.certificate.and_then(|bytes| read_certificates(Input::Certificate, bytes, findings));
    let key = files.key.and_then(|bytes| keep(pem::read_key(bytes, files.password), findings));
    let roots = match files.ca {
        Some([]) if unverified => Some(Vec::new()),
        other => other.and_then(|bytes| read_certificates(Input::Ca, bytes, findings)),
    };
    findings.extend(key.as_ref().and_then(check_key_kind));
    findings.extend(rule_findings);
    findings.extend(rules.iter().flat_map(Rules::warnings));
    if let (Some(certificates), Some(key)) = (&mut certificates, &key) {
        findings.extend(check_pair(certificates, key));
    }
    let Some((leaf, intermediates)) = certificates.as_deref().and_then(<[_]>::split_first) else { return Ok(None) };

    let (chain, faults) =
        Verifier { leaf, intermediates, roots: roots.as_deref(), client_only: files.client_only }.verify(now)?;
    for fault in faults {
        // OpenSSL refuses to load a weak certificate of its own, whatever it asks of peers.
        let fails_anyway = fault.reason == Reason::WeakCryptography && fault.input == Input::Certificate;
        if !findings.iter().any(|known| known.reason == Reason::WeakCryptography && fails_anyway) {
            findings.push(if unverified && !fails_anyway { waived(fault) } else { fault });
        }
    }
    findings.extend(rules.and_then(|rules| rules.refusal(&chain.links)));
    findings.extend(chain.links.iter().filter_map(|link| {
        let own = link == leaf || intermediates.contains(link);
        expiry_warning(link, if own { Input::Certificate } else { Input::Ca }, now)
    }));

    let (Some(key), Some(roots)) = (key, roots) else { return Ok(None) };
    Ok(Some(Accepted {
        bundle: Bundle {
            certificate: std::iter::once(leaf).chain(intermediates).map(|link| link.pem.as_str()).collect(),
            key: Hidden(String::from_utf8_lossy(&key.private_key_to_pem_pkcs8()?).into_owned()),
            ca: Roots(roots).pem(),
        },
        leaf: leaf.clone(),
        root: chain.links.last().unwrap_or(leaf).clone(),
        expires: chain.links.iter().map(|link| link.not_after).min().unwrap_or(leaf.not_after),
    }))
}

fn read_certificates(input: Input, bytes: &[u8], findings: &mut Vec<Finding>) -> Option<Vec<Certificate>> {
    let certificates = keep(pem::read_certificates(input, bytes), findings)?;
    findings.extend(pem::ignored_certificate(input, bytes));
    Some(certificates)
}

fn waived(fault: Finding) -> Finding {
    let cause = format!("{}; only Check.Valid=0 lets it in", fault.cause);
    Finding { reason: Reason::PeerRulesPermissive, cause, ..fault }
}

fn check_key_kind(key: &PKey<Private>) -> Option<Finding> {
    const CURVES: [Nid; 3] = [Nid::X9_62_PRIME256V1, Nid::SECP384R1, Nid::SECP521R1];
    let help = "Use RSA of 2048 bits or more, ECDSA on P-256, P-384 or P-521, or Ed25519.";
    let kind = match key.id() {
        Id::RSA | Id::RSA_PSS if key.security_bits() < 112 => {
            let cause = format!("the RSA key has only {} bits", key.bits());
            return Some(Finding::new(Input::Key, Reason::WeakCryptography, cause, help));
        }
        Id::RSA | Id::RSA_PSS | Id::ED25519 => return None,
        Id::EC => match key.ec_key().ok().and_then(|key| key.group().curve_name()) {
            Some(curve) if CURVES.contains(&curve) => return None,
            curve => curve.and_then(|curve| curve.short_name().ok()),
        },
        other => Nid::from_raw(other.as_raw()).short_name().ok(),
    };
    let cause = format!("FoundationDB cannot shake hands with a key of this kind ({})", kind.unwrap_or("unknown"));
    Some(Finding::new(Input::Key, Reason::KeyNotSupported, cause, help))
}

/// Checks that the key is the first certificate's. If it is a later one's, that one is moved to the front, so that the
/// chain is validated as it will be once mended.
fn check_pair(certificates: &mut [Certificate], key: &PKey<Private>) -> Option<Finding> {
    let owns_key = |certificate: &Certificate| certificate.x509.public_key().is_ok_and(|public| public.public_eq(key));
    let first = certificates.first()?.clone();
    match certificates.iter().position(owns_key) {
        Some(0) => None,
        Some(position) => {
            certificates.swap(0, position);
            let cause = format!("it starts with {first}, but the key belongs to certificate number {}", position + 1);
            let help = "Put the leaf first, then each certificate's issuer.";
            Some(Finding::new(Input::Certificate, Reason::ChainOrder, cause, help).at(first.span))
        }
        None => {
            let cause = format!("this key does not belong to the certificate {first}");
            Some(Finding::new(Input::Key, Reason::KeyMismatch, cause, "Replace both files together."))
        }
    }
}

/// Warnings start in the last fifth of a certificate's life, when a renewal at two thirds is overdue, up to a limit.
fn expiry_warning_start(link: &Certificate) -> Timestamp {
    link.time_at_fraction(4, 5).max(link.not_after.checked_sub(LONGEST_EXPIRY_WARNING).unwrap_or(Timestamp::MIN))
}

fn expiry_warning(link: &Certificate, input: Input, now: Timestamp) -> Option<Finding> {
    (expiry_warning_start(link)..link.not_after).contains(&now).then(|| {
        let cause = format!("certificate {link} expires at {}", link.not_after);
        Finding::new(input, Reason::CertificateExpiring, cause, "Renew it before then.").at(link.span.clone())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tls::issue::{Request, issue};

    #[test]
    fn a_remembered_verdict_is_the_one_that_would_be_reached_now() {
        let (start, seconds) = (Timestamp::UNIX_EPOCH + SignedDuration::from_hours(1000), SignedDuration::from_secs);
        let ca = issue(&Request::ca("ca", seconds(100)), None, start).unwrap();
        let leaf = issue(&Request::leaf("leaf", seconds(60)), Some(&ca), start + seconds(10)).unwrap();
        let halves = -20..220;
        for now in halves.clone().chain(halves.rev()).map(|half| start + SignedDuration::from_millis(500 * half)) {
            assert_eq!(
                validate(leaf.files(), "", now).findings,
                validate_afresh(leaf.files(), "", now).findings,
                "{now}"
            );
        }
    }
}
