//! Gathers a store's credentials, roots and encryption key, and tries them before FoundationDB is given any.

use std::path::{Path, PathBuf};

use super::Settings;
use super::part::Part;
use super::store::{ACCOUNT_FIELD, Client, Options, public_roots_file};
use crate::fdb::backup::{Format, KEY_BYTES, Keys, Location};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{CREDENTIALS_VARIABLE, EncryptionKey, STORE_CA_VARIABLE, Source, Sourced, Store};
use crate::protocol::layout;
use crate::tls::environment::{explain_read_error, read_bounded};
use crate::tls::{self, Bundle, Roots};

const STEP: Step = Step::LoadStoreFiles;
pub const KEY_PREFIX: &str = "key-";

/// A store's location and secrets, once they have passed validation.
#[derive(Clone)]
pub struct Access {
    pub location: Location,
    pub keys: Option<Keys>,
    pub roots: Option<String>,
    pub key: Option<Key>,
    pub part: Part,
    /// How the files are encrypted, if a backup with a key writes here and has begun.
    pub format: Option<Format>,
    pub warning: Option<Problem>,
}

#[derive(Clone, PartialEq)]
pub struct Key {
    /// The database remembers this path. A Secret's key gets a path made from `check`, so no later key is taken for it.
    pub path: PathBuf,
    pub check: String,
    /// The bytes to write to `path`. `None` if the pod template mounts the file.
    pub content: Option<Vec<u8>>,
}

impl Key {
    fn check_of(bytes: &[u8]) -> Option<String> {
        Some(tls::digest([b"fdb-operator backup key check", bytes.get(..KEY_BYTES)?].concat()))
    }

    pub fn is_unchanged(&self) -> bool {
        read_bounded(&self.path).ok().and_then(|bytes| Self::check_of(&bytes)).as_ref() == Some(&self.check)
    }
}

impl Access {
    pub fn key_check(&self) -> Option<String> {
        self.key.as_ref().map(|key| key.check.clone())
    }
}

pub async fn validate(
    settings: &Settings,
    store: &Store,
    identity: &Bundle,
    options: &Options,
) -> Result<Access, Problem> {
    let location = store.location.clone();
    let keys = match location.uses_sdk() {
        true => Source::field("spec.blobStoreConfiguration.urlParameters").of(None),
        false => keys(settings, store).map(|keys| keys.source.of(Some(keys.value)))?,
    };
    let roots = location.uses_tls().then(|| roots(store)).transpose()?;
    let key = store.encryption.as_ref().map(|key| encryption_key(settings, key)).transpose()?;
    let part =
        Part::read(Client::new(location.clone(), options.clone(), keys.clone(), roots.as_ref(), identity)?).await?;
    let format = if store.is_written && key.is_some() { part.format().await? } else { None };
    let warning = (!location.uses_tls()).then(|| {
        let cause = "with secure_connection=0, the data goes to the store in plain text";
        Problem::new(Step::CheckStore, Reason::StoreNotVerified, cause).field(ACCOUNT_FIELD)
    });
    let access =
        Access { location, keys: keys.value, roots: roots.map(|roots| roots.value), key, part, format, warning };
    match &access.part.label {
        Some(label) if label.key_check != access.key_check() => Err(wrong_key(store, label.key_check.is_some())),
        _ => Ok(access),
    }
}

pub fn wrong_key(store: &Store, is_encrypted: bool) -> Problem {
    let cause = match (is_encrypted, &store.encryption) {
        (true, Some(_)) => "was encrypted with another key",
        (true, None) => "is encrypted, and no key is given",
        (false, _) => "is not encrypted, and a key is given",
    };
    let problem =
        Problem::new(Step::CheckStore, Reason::EncryptionKeyWrong, format!("backup {} {cause}", store.location.name));
    let source = store
        .encryption
        .as_ref()
        .map_or_else(|| Source::field("spec.encryptionKeySecretRef"), |key| key.source.clone());
    source.blame(problem).help("A backup keeps its key for life. To change it, change backupName in the same edit.")
}

fn read(path: &str, source: &Source) -> Result<Vec<u8>, Problem> {
    read_bounded(path.as_ref()).map_err(|error| {
        let (reason, cause) = explain_read_error(path.as_ref(), &error);
        source.blame(Problem::new(STEP, reason, cause)).file(path)
    })
}

/// The credentials files that the pod template names.
pub fn template_credentials(settings: &Settings) -> Vec<String> {
    let ours = settings.path(layout::RUN_CREDENTIALS);
    let paths = std::env::var(CREDENTIALS_VARIABLE).unwrap_or_default();
    paths.split(':').filter(|path| !path.is_empty() && Path::new(path) != ours).map(Into::into).collect()
}

fn keys(settings: &Settings, store: &Store) -> Result<Sourced<Keys>, Problem> {
    let in_file = |path: String| {
        let source = Source::variable(CREDENTIALS_VARIABLE, &path);
        let found = Keys::find(&read(&path, &source)?, &store.location);
        let keys = found.map_err(|cause| source.blame(Problem::new(STEP, Reason::CredentialsInvalid, cause)))?;
        Ok(source.of(keys))
    };
    let candidates =
        store.keys.clone().map(Ok).into_iter().chain(template_credentials(settings).into_iter().map(in_file));
    candidates.min_by_key(Result::is_err).unwrap_or_else(|| {
        let problem = Problem::new(STEP, Reason::CredentialsInvalid, "the store's credentials are given nowhere");
        Err(problem.field("spec.blobStoreConfiguration.credentialsSecretRef").help("Name a Secret that has them."))
    })
}

pub fn roots(store: &Store) -> Result<Sourced<String>, Problem> {
    if let Some(roots) = &store.roots {
        return Ok(roots.clone());
    }
    let (path, source) = match (std::env::var(STORE_CA_VARIABLE), public_roots_file()) {
        (Ok(path), _) => (path.clone(), Source::variable(tls::environment::CA_FILE, &path)),
        (_, Some(path)) => (path.into(), Source { file: Some(path.into()), ..Source::default() }),
        _ => {
            let cause = "the store's CA is given nowhere, and the image has no public roots";
            let problem = Problem::new(STEP, Reason::StoreUntrusted, cause);
            return Err(problem.field("spec.blobStoreConfiguration.caSecretRef").help("Name a Secret that has it."));
        }
    };
    let roots = tls::read_roots(&read(&path, &source)?).map_err(|finding| source.blame(finding.problem(STEP)))?;
    Ok(source.of(Roots(roots).pem()))
}

fn encryption_key(settings: &Settings, key: &Sourced<EncryptionKey>) -> Result<Key, Problem> {
    let bytes = match &key.value {
        EncryptionKey::Hexadecimal(text) => hex::decode(&text.0).unwrap_or_default(),
        EncryptionKey::Path(path) => read(path, &key.source)?,
    };
    let check = Key::check_of(&bytes).ok_or_else(|| {
        let cause = format!("it has {} bytes, and a key has {KEY_BYTES}", bytes.len());
        let problem = Problem::new(STEP, Reason::EncryptionKeyWrong, cause);
        key.source.blame(problem).help("Make one with: openssl rand 32")
    })?;
    Ok(match &key.value {
        EncryptionKey::Path(path) => Key { path: path.into(), check, content: None },
        EncryptionKey::Hexadecimal(_) => Key {
            path: settings.path(layout::RUN).join(format!("{KEY_PREFIX}{check:.16}")),
            check,
            content: Some(bytes),
        },
    })
}
