//! Keeps the newest copy of a document, whether it was mounted or pushed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::protocol::{Document, Entries};

pub struct Newest<D> {
    mount: PathBuf,
    /// The folder behind the mount when it was last read. The kubelet makes a new one for every change.
    last_read: Option<PathBuf>,
    /// Keeps a pushed copy across a container restart, when the mount may still be behind.
    saved: PathBuf,
    current: Option<D>,
}

impl<D: Document> Newest<D> {
    pub fn open(mount: PathBuf, run: &Path) -> Self {
        let saved = run.join(D::FILE);
        let current = fs::read(&saved).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut newest = Self { mount, last_read: None, saved, current };
        newest.read_mount();
        newest
    }

    pub fn get(&self) -> Option<&D> {
        self.current.as_ref()
    }

    pub fn generation(&self) -> u64 {
        self.get().map_or(0, D::generation)
    }

    /// Returns whether the mount had something newer.
    pub fn read_mount(&mut self) -> bool {
        let folder = self.mount.join("..data").canonicalize().ok();
        if folder.is_none() || folder == self.last_read {
            return false;
        }
        let Some(entries) = folder.as_deref().and_then(|folder| read_entries(folder).ok()) else { return false };
        self.last_read = folder;
        D::from_entries(&entries).is_some_and(|document| self.offer(document))
    }

    /// Returns whether `document` was newer.
    pub fn offer(&mut self, document: D) -> bool {
        if document.generation() <= self.generation() {
            return false;
        }
        let written = serde_json::to_vec(&document).map_err(io::Error::from);
        if let Err(error) = written.and_then(|bytes| super::replace_file(&self.saved, &bytes)) {
            tracing::warn!(file = %self.saved.display(), %error, "a restarted container will have only the mounted copy");
        }
        self.current = Some(document);
        true
    }
}

pub fn read_entries(folder: &Path) -> io::Result<Entries> {
    (fs::read_dir(folder)?)
        .map(|entry| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), fs::read_to_string(entry.path())?))
        })
        .collect()
}
