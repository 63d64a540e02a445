//! The files of a bundle. Those of a split bundle are named after their targets, so none is read in vain.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wavefit_bundle::{Archive, BundleError, envelope};

use crate::{Error, Result};

const EXTENSION: &str = ".wfb";

/// One file.
pub(super) struct Part {
    pub target_ids: Vec<String>,
    path: Option<PathBuf>,
    archive: OnceLock<Archive>,
}

/// Windows and make take no `:` in a file's name.
pub(super) fn file_name(target_id: &str) -> String {
    target_id.replace(':', ".") + EXTENSION
}

fn read_file(path: &Path) -> std::result::Result<Archive, BundleError> {
    Archive::read(envelope::read(File::open(path)?)?.into())
}

impl Part {
    pub fn of(archive: Archive, path: Option<PathBuf>) -> Part {
        Part { target_ids: archive.target_ids().map(String::from).collect(), path, archive: archive.into() }
    }

    /// A file, which is read now, or the files of a folder, which are only listed.
    pub fn all_at(path: &Path) -> Result<Vec<Part>> {
        let parts = match path.is_dir() {
            true => Part::list(path),
            false => read_file(path).map(|archive| vec![Part::of(archive, Some(path.into()))]),
        };
        parts.map_err(|error| Error::Bundle { error, path: Some(path.into()) })
    }

    fn list(folder: &Path) -> std::result::Result<Vec<Part>, BundleError> {
        // The files are read later, perhaps from another working directory.
        let mut parts = Vec::new();
        for entry in fs::read_dir(std::path::absolute(folder)?)? {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(stem) = name.to_str().and_then(|name| name.strip_suffix(EXTENSION)) {
                let target_ids = vec![stem.replace('.', ":")];
                parts.push(Part { target_ids, path: Some(entry.path()), archive: OnceLock::new() });
            }
        }
        parts.sort_by(|a, b| a.target_ids.cmp(&b.target_ids));
        if parts.is_empty() {
            return Err(BundleError::Unreadable { reason: format!("the folder has no file TARGET{EXTENSION}") });
        }
        Ok(parts)
    }

    /// Its content, if it has been read.
    pub fn loaded(&self) -> Option<&Archive> {
        self.archive.get()
    }

    /// Its content, which is read at the first call that succeeds.
    pub fn archive(&self) -> Result<&Archive> {
        if let Some(archive) = self.loaded() {
            return Ok(archive);
        }
        let archive = read_file(self.path.as_deref().unwrap_or(Path::new(""))).map_err(|error| self.blame(error))?;
        Ok(self.archive.get_or_init(|| archive))
    }

    /// The error, with the name of this file.
    pub fn blame(&self, error: BundleError) -> Error {
        Error::Bundle { error, path: self.path.clone() }
    }
}
