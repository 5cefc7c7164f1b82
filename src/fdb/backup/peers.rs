//! Peer rules for `backup_agent`. It has one list of roots for the database and the stores, and checks no host name.

use std::collections::BTreeSet;
use std::net::IpAddr;

use openssl::nid::Nid;
use openssl::x509::X509;

const ATTRIBUTES: [(&str, Nid); 3] =
    [("CN", Nid::COMMONNAME), ("O", Nid::ORGANIZATIONNAME), ("OU", Nid::ORGANIZATIONALUNITNAME)];

/// Rules that admit a certificate only under one of the database's roots, or for one of the stores' names.
///
/// `None` if there is no store, or if no rule can describe a peer: FoundationDB cannot match an IP address, or a root
/// with none of [`ATTRIBUTES`].
pub fn peer_rules(database_roots: &str, store_names: &BTreeSet<String>) -> Option<String> {
    if store_names.is_empty() || store_names.iter().any(|name| name.parse::<IpAddr>().is_ok()) {
        return None;
    }
    let stores = store_names
        .iter()
        .map(|name| escape(name))
        .flat_map(|name| [Some(format!("S.subjectAltName=DNS:{name}")), Some(format!("S.CN={name}"))]);
    let roots = X509::stack_from_pem(database_roots.as_bytes()).ok()?;
    let rules: Option<Vec<String>> = roots.iter().map(under_root).chain(stores).collect();
    Some(rules?.join("|"))
}

fn under_root(root: &X509) -> Option<String> {
    // FoundationDB matches no attribute that is repeated, and reads a rule as Latin-1.
    let criterion = |(name, nid): (&str, Nid)| match Vec::from_iter(root.subject_name().entries_by_nid(nid))[..] {
        [only] => {
            let value = only.data().to_string().ok().filter(|value| value.is_ascii() && !value.is_empty())?;
            Some(format!("R.{name}={}", escape(&value)))
        }
        _ => None,
    };
    Some(Vec::from_iter(ATTRIBUTES.into_iter().filter_map(criterion)).join(",")).filter(|rule| !rule.is_empty())
}

fn escape(value: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-*".contains(&byte);
    value.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:02x}") }).collect()
}
