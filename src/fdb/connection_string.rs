use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The port of a pod's process `number`, counted from 1.
pub fn port(number: u16, tls: bool) -> u16 {
    number.saturating_mul(2).saturating_add(if tls { 4498 } else { 4499 })
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
pub enum IpFamily {
    /// Displayed as Kubernetes spells it.
    #[strum(serialize = "IPv4")]
    V4,
    #[strum(serialize = "IPv6")]
    V6,
}

impl IpFamily {
    pub fn has(self, ip: IpAddr) -> bool {
        ip.is_ipv6() == (self == Self::V6)
    }

    pub fn number(self) -> i32 {
        if self == Self::V6 { 6 } else { 4 }
    }
}

/// Formats an address to stand before `:port`.
pub fn host_for(ip: IpAddr) -> String {
    if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }
}

/// The content of a cluster file: `description:id@coordinator,...`.
#[derive(Clone, Debug, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct ConnectionString {
    pub description: String,
    /// Changes whenever the coordinators do.
    pub id: String,
    pub coordinators: Vec<Coordinator>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Coordinator {
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

/// The order of the coordinators means nothing.
impl PartialEq for ConnectionString {
    fn eq(&self, other: &Self) -> bool {
        let sorted = |string: &'_ Self| BTreeSet::from_iter(string.coordinators.clone());
        (&self.description, &self.id) == (&other.description, &other.id)
            && (self.coordinators == other.coordinators || sorted(self) == sorted(other))
    }
}

impl ConnectionString {
    pub fn has_addresses(&self) -> bool {
        self.coordinators.iter().any(Coordinator::is_address)
    }

    /// Whether the two name the same coordinators, as their ID says, and `other` has new addresses or only some of them.
    pub fn is_readdressed_in(&self, other: &Self) -> bool {
        let has_fewer = other.coordinators.len() < self.coordinators.len();
        self.id == other.id && (self.has_addresses() || has_fewer) && self != other
    }
}

impl Coordinator {
    /// `None` if the coordinator is named by DNS.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    pub fn is_address(&self) -> bool {
        self.ip().is_some()
    }

    /// The same process, on its TLS or its plain-text port.
    pub fn with_tls(&self, tls: bool) -> Self {
        let port = match (self.tls, tls) {
            (true, false) => self.port.saturating_add(1),
            (false, true) => self.port.saturating_sub(1),
            _ => self.port,
        };
        Self { host: self.host.clone(), port, tls }
    }
}

fn made_of(text: &str, extra: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

impl FromStr for Coordinator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.strip_suffix(":tls").unwrap_or(text);
        let parts = address.rsplit_once(':').filter(|(host, _)| made_of(host, "-_.:[]"));
        let (host, port) = parts
            .and_then(|(host, port)| Some((host, port.parse().ok()?)))
            .ok_or_else(|| format!("{text:?} is not host:port or host:port:tls"))?;
        Ok(Self { host: host.into(), port, tls: address.len() < text.len() })
    }
}

impl FromStr for ConnectionString {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let split = || {
            let (key, coordinators) = text.trim().split_once('@')?;
            let (description, id) = key.split_once(':')?;
            (made_of(description, "_") && made_of(id, "")).then_some((description, id, coordinators))
        };
        let (description, id, coordinators) = split().ok_or_else(|| format!("{text:?} is not description:id@hosts"))?;
        let coordinators = coordinators.split(',').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self { description: description.into(), id: id.into(), coordinators })
    }
}

impl fmt::Display for Coordinator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{}", self.host, self.port, if self.tls { ":tls" } else { "" })
    }
}

impl fmt::Display for ConnectionString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let coordinators: Vec<String> = self.coordinators.iter().map(ToString::to_string).collect();
        write!(f, "{}:{}@{}", self.description, self.id, coordinators.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_strings_round_trip() {
        let text = "my_db:Ab1@db-log-1.db.prod.svc.cluster.local:4500:tls,10.0.0.1:4501,[::1]:4500:tls";
        let parsed: ConnectionString = text.parse().unwrap();
        assert_eq!(parsed.to_string(), text);
        assert_eq!(parsed.coordinators[1].with_tls(true).to_string(), "10.0.0.1:4500:tls");
    }

    #[test]
    fn text_that_could_end_a_command_is_refused() {
        for bad in ["", "a:b@", "a@h:1", "a-b:c@h:1", "a:b@h:1; kill", "a:b@h x:1", "a:b@h:70000"] {
            assert!(bad.parse::<ConnectionString>().is_err(), "{bad}");
        }
    }
}
