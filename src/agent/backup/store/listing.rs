//! Lists and deletes one backup's files. `fdbbackup delete` would take those of `prod/eu` along with those of `prod`.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::{Client, problem};
use crate::fdb::backup::Location;
use crate::fdb::backup::files::Files;
use crate::http::Method;
use crate::problem::{Problem, Reason};

const AT_ONCE: usize = 16;

/// One page of S3's `ListObjects`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    is_truncated: bool,
    #[serde(default)]
    contents: Vec<Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    #[serde(default)]
    e_tag: String,
}

impl Client {
    /// The backup's files whose paths sort after `after`, our notes included.
    pub async fn list(&self, after: &str) -> Result<Files, Problem> {
        let prefix = self.location.data_prefix();
        let mut files = self.list_under(&prefix, after).await?;
        files.retain(|file, _| self.location.has_file(&format!("{prefix}{file}")));
        Ok(files)
    }

    /// The names of all backups in the bucket.
    pub async fn backup_names(&self) -> Result<Vec<String>, Problem> {
        Ok(self.list_under("backups/", "").await?.into_keys().filter(|name| Location::is_name(name)).collect())
    }

    async fn list_under(&self, prefix: &str, after: &str) -> Result<Files, Problem> {
        let mut marker = if after.is_empty() { String::new() } else { format!("{prefix}{after}") };
        let mut files = Files::new();
        while let Some(page) = self.list_page(prefix, &marker).await? {
            let last = page.contents.last().map(|object| object.key.clone());
            files.extend(
                page.contents
                    .into_iter()
                    .filter_map(|object| Some((object.key.strip_prefix(prefix)?.into(), object.e_tag))),
            );
            match last.filter(|last| *last != marker) {
                _ if !page.is_truncated => break,
                Some(last) => marker = last,
                None => return Err(unreadable("it has more pages, and does not lead on to them")),
            }
        }
        Ok(files)
    }

    /// Deletes every file but the note `kept`.
    pub async fn erase_all_but(&self, kept: &str) -> Result<(), Problem> {
        let kept = self.location.note_path(kept);
        let paths = self.list("").await?.into_keys().map(|file| self.location.file_path(&encode(&file)));
        let deletions = stream::iter(Vec::from_iter(paths.filter(|path| *path != kept))).map(|path| self.delete(path));
        deletions.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        self.delete(self.location.index_path()).await
    }

    /// `None` if the bucket is gone.
    async fn list_page(&self, prefix: &str, marker: &str) -> Result<Option<Page>, Problem> {
        let bucket = self.bucket_path();
        let path = format!("{bucket}?marker={}&prefix={}", encode(marker), encode(prefix));
        let (status, body) = self.call(Method::GET, &path, Vec::new()).await?;
        status.is_success().then(|| quick_xml::de::from_reader(&*body).map_err(unreadable)).transpose()
    }

    pub async fn delete(&self, path: String) -> Result<(), Problem> {
        self.call(Method::DELETE, &path, Vec::new()).await.map(drop)
    }
}

fn unreadable(why: impl std::fmt::Display) -> Problem {
    problem(Reason::StoreRefused, format!("the store's list of files cannot be read: {why}")).help("It is tried again.")
}

fn encode(key: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
    percent_encoding::utf8_percent_encode(key, RESERVED).to_string()
}
