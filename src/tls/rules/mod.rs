//! FoundationDB's peer rules (`--tls_verify_peers`), and whether they admit a certificate.

mod parse;

use std::ops::Range;

use openssl::nid::Nid;
use openssl::x509::X509NameRef;

use super::{Certificate, Finding, Input};
use crate::problem::{Reason, shorten};

/// Alternatives, of which one must match.
#[derive(Clone, Debug)]
pub struct Rules {
    text: String,
    alternatives: Vec<Alternative>,
}

/// Clauses, of which all must match.
#[derive(Clone, Debug, Default)]
struct Alternative {
    clauses: Vec<Clause>,
    /// The position of `Check.Valid=0` in the rules, if this alternative has it.
    skips_verification: Option<Range<usize>>,
}

#[derive(Clone, Debug)]
struct Clause {
    span: Range<usize>,
    scope: Scope,
    field: Nid,
    comparison: Comparison,
    value: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
enum Scope {
    Subject,
    Issuer,
    Root,
}

#[derive(Clone, Copy, Debug)]
enum Comparison {
    Exact,
    Prefix,
    Suffix,
}

impl Rules {
    /// One `Check.Valid=0`, in any alternative, turns every check off.
    pub fn skips_verification(&self) -> bool {
        self.alternatives.iter().any(|alternative| alternative.skips_verification.is_some())
    }

    pub(super) fn warnings(&self) -> Option<Finding> {
        if let Some(span) = self.alternatives.iter().find_map(|alternative| alternative.skips_verification.clone()) {
            let cause = "Check.Valid=0 lets in anyone with any certificate, whatever the other clauses say";
            return Some(Finding::new(Input::Rules, Reason::PeerRulesPermissive, cause, "Remove it.").at(Some(span)));
        }
        let is_open = |alternative: &Alternative| alternative.clauses.is_empty();
        (self.alternatives.iter().any(is_open) && !self.alternatives.iter().all(is_open)).then(|| {
            let cause = "one alternative asks for nothing, so every certificate of a trusted CA is let in";
            Finding::new(Input::Rules, Reason::PeerRulesPermissive, cause, "Remove it, or the stray | before it.")
        })
    }

    /// Why a peer with this chain (leaf first) would be turned away.
    pub(super) fn refusal(&self, chain: &[Certificate]) -> Option<Finding> {
        let (leaf, root) = (chain.first()?, chain.last()?);
        if self.skips_verification() {
            return None;
        }
        let mut failures = Vec::new();
        for alternative in &self.alternatives {
            failures.push(alternative.clauses.iter().find(|clause| !clause.admits(leaf, root))?);
        }
        let explain = |clause: &&Clause| {
            let text = shorten(self.text.get(clause.span.clone()).unwrap_or_default(), 120);
            format!("clause `{text}` fails, as {}", clause.describe_actual(leaf, root))
        };
        let clauses: Vec<String> = failures.iter().take(4).map(explain).collect();
        let cause = format!("the rules would lock out certificate {leaf}: {}", clauses.join("; "));
        let help = "Change the rules or the certificate. Alternatives are separated by |.";
        let span = failures.first().map(|clause| clause.span.clone());
        Some(Finding::new(Input::Rules, Reason::PeerRulesReject, cause, help).at(span))
    }
}

impl Clause {
    fn admits(&self, leaf: &Certificate, root: &Certificate) -> bool {
        if self.field != Nid::SUBJECT_ALT_NAME {
            // FoundationDB refuses a name that has the field twice.
            return matches!(self.name_values(leaf, root).as_slice(), [only] if self.matches(&self.value, only));
        }
        let Some(colon) = self.value.iter().position(|byte| *byte == b':') else { return false };
        let (kind, wanted) = (&self.value[..colon], &self.value[colon + 1..]);
        self.alternative_names(leaf, root).iter().any(|(actual_kind, actual)| {
            // FoundationDB's switch falls through, so DNS: also sees e-mail names and IP: sees only URIs.
            let comparable =
                kind == actual_kind.as_bytes() || matches!((kind, *actual_kind), (b"DNS", "EMAIL") | (b"IP", "URI"));
            comparable && self.matches(wanted, actual)
        })
    }

    fn matches(&self, wanted: &[u8], actual: &str) -> bool {
        // FoundationDB reads the rule's bytes as Latin-1.
        let wanted: String = wanted.iter().map(|byte| char::from(*byte)).collect();
        !wanted.is_empty()
            && match self.comparison {
                Comparison::Exact => actual == wanted,
                Comparison::Prefix => actual.starts_with(&wanted),
                Comparison::Suffix => actual.ends_with(&wanted),
            }
    }

    fn name_values(&self, leaf: &Certificate, root: &Certificate) -> Vec<String> {
        let name: &X509NameRef = match self.scope {
            Scope::Subject => leaf.x509.subject_name(),
            Scope::Issuer => leaf.x509.issuer_name(),
            Scope::Root => root.x509.subject_name(),
        };
        name.entries_by_nid(self.field).map(|entry| entry.data().to_string().unwrap_or_default()).collect()
    }

    /// `I.subjectAltName` reads the leaf's names, not its issuer's.
    fn alternative_names(&self, leaf: &Certificate, root: &Certificate) -> Vec<(&'static str, String)> {
        let certificate = if matches!(self.scope, Scope::Root) { root } else { leaf };
        let names = certificate.x509.subject_alt_names();
        (names.iter().flatten())
            .filter_map(|name| {
                let dns = name.dnsname().map(|text| ("DNS", text));
                dns.or(name.email().map(|text| ("EMAIL", text))).or(name.uri().map(|text| ("URI", text)))
            })
            .map(|(kind, text)| (kind, text.to_owned()))
            .collect()
    }

    fn describe_actual(&self, leaf: &Certificate, root: &Certificate) -> String {
        let field = self.field.short_name().unwrap_or("field");
        let owner = match self.scope {
            Scope::Subject => "subject",
            Scope::Issuer => "issuer",
            Scope::Root => "root",
        };
        let is_san = self.field == Nid::SUBJECT_ALT_NAME;
        let values = match is_san {
            true => self.alternative_names(leaf, root).iter().map(|(kind, name)| format!("{kind}:{name}")).collect(),
            false => self.name_values(leaf, root),
        };
        let listed = shorten(&values.join("`, `"), 200);
        match values.len() {
            _ if is_san && self.value.starts_with(b"IP:") => "FoundationDB never matches an IP address".into(),
            0 => format!("the {owner} has no {field}"),
            2.. if !is_san => format!("the {owner} has several of {field} (`{listed}`), which never match"),
            _ => format!("the {owner}'s {field} is `{listed}`"),
        }
    }
}
