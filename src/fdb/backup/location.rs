//! `blobstore://` URLs. FoundationDB decodes no escapes in them, so characters that could end a part early are refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::tls::Hidden;

/// FoundationDB needs a region to sign requests, and stores that have no regions accept this one.
const DEFAULT_REGION: &str = "us-east-1";
/// The folders of a backup, of every version, and the one for our notes.
const FOLDERS: [&str; 7] = ["logs", "plogs", "kvranges", "ranges", "snapshots", "properties", NOTES];
pub const NOTES: &str = "fdb-operator";

/// One backup in one store. It holds no secret key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    /// Empty if the access key comes from the credentials and not from the URL.
    pub access_key: String,
    pub host: String,
    pub port: u16,
    pub bucket: String,
    pub name: String,
    pub parameters: BTreeSet<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    pub access_key: Hidden,
    pub secret: Hidden,
    pub token: Option<Hidden>,
}

/// `[key][:secret[:token]]@host[:port]`.
pub struct Account {
    pub access_key: String,
    /// Present if the account's text includes the secret key.
    pub keys: Option<Keys>,
    pub host: String,
    pub port: Option<u16>,
}

fn consists_of(text: &str, others: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || others.contains(letter))
}

impl Account {
    /// The error never quotes `text`, which can hold a secret.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (credentials, address) = text.split_once('@').unwrap_or(("", text));
        let (host, port) = address.split_once(':').map_or((address, None), |(host, port)| (host, Some(port)));
        let port = port.map(|port| port.parse().ok().filter(|port| *port != 0));
        let mut parts = credentials.splitn(3, ':');
        let access_key = parts.next().unwrap_or_default();
        if host.is_empty() || !consists_of(host, ".-_") || port == Some(None) || !consists_of(access_key, ".-_+=") {
            return Err("it must be [access key]@host[:port], with no scheme, path or IPv6 address");
        }
        let keys = parts.next().filter(|secret| !secret.is_empty()).map(|secret| Keys {
            access_key: Hidden(access_key.into()),
            secret: Hidden(secret.into()),
            token: parts.next().map(|token| Hidden(token.into())),
        });
        Ok(Self { access_key: access_key.into(), keys, host: host.into(), port: port.flatten() })
    }
}

impl Location {
    pub fn new(account: &Account, bucket: &str, name: &str, parameters: BTreeSet<(String, String)>) -> Self {
        let (access_key, host) = (account.access_key.clone(), account.host.clone());
        let mut location = Self { access_key, host, port: 0, bucket: bucket.into(), name: name.into(), parameters };
        location.port = account.port.unwrap_or(if location.uses_tls() { 443 } else { 80 });
        let region = location.region();
        if location.parameter(&["region"]).is_none() && location.guessed_region().as_ref() != Some(&region) {
            location.parameters.insert(("region".into(), region));
        }
        location
    }

    /// Parses a URL that the database reports, which another tool may have given it.
    pub fn parse(url: &str) -> Option<Self> {
        let rest = url.strip_prefix("blobstore://")?;
        let (address, rest) = rest.split_once('@').map_or(rest, |(_, rest)| rest).split_once('/')?;
        let (name, query) = rest.split_once('?').unwrap_or((rest, ""));
        let pairs = || query.split('&').filter_map(|pair| pair.split_once('='));
        let bucket = pairs().find(|(name, _)| *name == "bucket")?.1;
        let parameters = pairs().map(|(name, value)| (name.into(), value.into())).collect();
        Some(Self::new(&Account::parse(address).ok()?, bucket, name.trim_end_matches('/'), parameters))
    }

    pub fn is_name(text: &str) -> bool {
        consists_of(text, "._-/") && text.split('/').all(|part| !["", ".", ".."].contains(&part))
    }

    pub fn is_bucket(text: &str) -> bool {
        consists_of(text, "._-") && text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
    }

    pub fn parse_parameter(text: &str) -> Result<(String, String), &'static str> {
        match text.split_once('=') {
            Some(("bucket", _)) => Err("the bucket has a field of its own"),
            Some((name, value))
                if !name.is_empty()
                    && consists_of(name, "_")
                    && !value.is_empty()
                    && consists_of(value, "._-:/=,+") =>
            {
                Ok((name.into(), value.into()))
            }
            _ => Err("it must be name=value, with only letters, digits and ._-:/=,+ in the value"),
        }
    }

    fn parameter(&self, spellings: &[&str]) -> Option<&str> {
        self.parameters.iter().find(|(name, _)| spellings.contains(&name.as_str())).map(|(_, value)| value.as_str())
    }

    pub fn uses_tls(&self) -> bool {
        self.parameter(&["secure_connection", "sc"]) != Some("0")
    }

    /// Whether FoundationDB finds credentials by itself, with the AWS SDK.
    pub fn uses_sdk(&self) -> bool {
        self.parameter(&["sdk_auth", "sa"]).is_some_and(|value| value != "0")
    }

    pub fn region(&self) -> String {
        let given = self.parameter(&["region"]).map(String::from);
        given.or_else(|| self.aws_region()).or_else(|| self.guessed_region()).unwrap_or(DEFAULT_REGION.into())
    }

    /// The region of one of Amazon's hosts. FoundationDB's guess is wrong for several, such as `s3.amazonaws.com`.
    fn aws_region(&self) -> Option<String> {
        static HOST: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"(?:[.-]([a-z]{2}(?:-[a-z]+)+-\d+)(?:\.vpce)?)?\.amazonaws\.com(?:\.cn)?\.?$").ok()
        });
        let host = self.host.to_ascii_lowercase();
        Some(HOST.as_ref()?.captures(&host)?.get(1).map_or(DEFAULT_REGION, |region| region.as_str()).into())
    }

    /// The region as FoundationDB guesses it from the host: usually the label after the service's, as in `s3.<region>`.
    fn guessed_region(&self) -> Option<String> {
        let host = self.host.to_ascii_lowercase();
        ["s3.", "cos.", "oss-", "obs."].into_iter().find_map(|service| {
            let start = host.find(service).filter(|start| *start == 0 || host[..*start].ends_with('.'))?;
            let rest = &host[start + if service.ends_with('.') { service.len() } else { 0 }..];
            rest.split('.').next().map(String::from)
        })
    }

    /// The headers that FoundationDB adds to every request. It joins the values of a repeated one.
    pub fn headers(&self) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::<String, String>::new();
        let given = self.parameters.iter().filter(|(name, _)| name == "header");
        for (name, value) in given.filter_map(|(_, header)| header.split_once(':')) {
            headers
                .entry(name.to_ascii_lowercase())
                .and_modify(|all| *all += &format!(",{value}"))
                .or_insert(value.into());
        }
        headers
    }

    /// The names that stand for the host in a certificate: its own, and a wildcard in place of its first label.
    pub fn certificate_names(&self) -> BTreeSet<String> {
        let host = self.host.to_ascii_lowercase();
        let wildcard = host.split_once('.').filter(|(_, parent)| parent.contains('.'));
        wildcard.map(|(_, parent)| format!("*.{parent}")).into_iter().chain([host.clone()]).collect()
    }

    /// The name of this location's entry in a credentials file.
    pub fn account(&self) -> String {
        format!("{}@{}", self.access_key, self.host)
    }

    /// The URL for FoundationDB. Parameters are in the official operator's order, so that its backups need no change.
    pub fn url(&self) -> String {
        let mut parameters = self.parameters.clone();
        parameters.insert(("bucket".into(), self.bucket.clone()));
        let query = Vec::from_iter(parameters.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        format!("blobstore://{}:{}/{}?{query}", self.account(), self.port, self.name)
    }

    /// The URL without credentials or options: for people, and for telling whether two locations hold the same files.
    pub fn container(&self) -> String {
        format!("blobstore://{}:{}/{}?bucket={}", self.host.to_lowercase(), self.port, self.name, self.bucket)
    }

    /// The bucket's part of a request's path. Empty if the bucket is part of the host name.
    pub fn bucket_path(&self) -> String {
        if self.host.starts_with(&format!("{}.", self.bucket)) { String::new() } else { format!("/{}", self.bucket) }
    }

    /// The path of the empty file by which FoundationDB tells that the backup exists.
    pub fn index_path(&self) -> String {
        format!("{}/backups/{}", self.bucket_path(), self.name)
    }

    /// What the key of each of the backup's files starts with.
    pub fn data_prefix(&self) -> String {
        format!("data/{}/", self.name)
    }

    pub fn file_path(&self, file: &str) -> String {
        format!("{}/{}{file}", self.bucket_path(), self.data_prefix())
    }

    /// The path of a note: a file of ours beside the backup's, which FoundationDB ignores.
    pub fn note_path(&self, file: &str) -> String {
        self.file_path(&format!("{NOTES}/{file}"))
    }

    /// Whether a key is a file of this backup, and not of one whose name goes on from this one's, even as `db/logs`.
    pub fn has_file(&self, key: &str) -> bool {
        let Some((folders, _)) = key.strip_prefix(&self.data_prefix()).and_then(|file| file.rsplit_once('/')) else {
            return false;
        };
        folders.split('/').enumerate().all(|(depth, folder)| FOLDERS.contains(&folder) == (depth == 0))
    }
}

impl Keys {
    /// Finds the location's keys in FoundationDB's credentials file. The error never quotes the file.
    pub fn find(file: &[u8], location: &Location) -> Result<Self, String> {
        let file = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file);
        let document: serde_json::Value =
            serde_json::from_slice(file).map_err(|error| format!("it is not JSON, at line {}", error.line()))?;
        let entry = &document["accounts"][location.account()];
        let text = |name: &str| entry[name].as_str().filter(|text| !text.is_empty()).map(|text| Hidden(text.into()));
        let named = Some(Hidden(location.access_key.clone())).filter(|key| !key.0.is_empty());
        let wanted = if named.is_some() { "a secret" } else { "an api_key and a secret" };
        let (access_key, secret) = (named.or_else(|| text("api_key")).zip(text("secret")))
            .ok_or_else(|| format!("under accounts, it has no entry {:?} with {wanted}", location.account()))?;
        Ok(Self { access_key, secret, token: text("token") })
    }

    pub fn file<'a>(accounts: impl IntoIterator<Item = (&'a String, &'a Self)>) -> String {
        let entry = |(account, keys): (&String, &Self)| {
            let mut entry = serde_json::json!({"api_key": keys.access_key, "secret": keys.secret});
            if let Some(token) = &keys.token {
                entry["token"] = token.0.as_str().into();
            }
            (account.clone(), entry)
        };
        serde_json::json!({"accounts": serde_json::Map::from_iter(accounts.into_iter().map(entry))}).to_string()
    }
}

/// Removes credentials and headers from URLs. FoundationDB quotes URLs whole, and another tool's can hold a secret.
pub fn redact(text: &str) -> String {
    static HIDDEN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(://)[^@\s]*@|(header=)[^&\s']*").ok());
    HIDDEN.as_ref().map(|hidden| hidden.replace_all(text, "$1$2").into()).unwrap_or_default()
}
