//! Adding, updating or removing a pack: what it would change, worked out before anything is written.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::check::{FileDifference, InstalledFiles, differences, installed_files};
use super::fetch::fetch;
use super::install::install;
use super::lock::LockedPack;
use super::{PackFiles, PackLock, PackSource, check_name};
use crate::base::diff;
use crate::base::text::decode;
use crate::capability::catalog::{Catalog, Origin, PACKS_FOLDER, pack_names};
use crate::capability::grants::{self, Widened};
use crate::types::{Diagnostic, Failure, suggest};
use crate::workspace::Workspace;

#[derive(Serialize)]
pub(crate) struct PackChange {
    pub name: String,
    pub old_commit: Option<String>,
    /// `None` if the pack is removed.
    pub commit: Option<String>,
    /// The capabilities that may do more, among them the workspace's own that build on the pack.
    pub widened: Vec<Widened>,
    /// The names of the capabilities that are no longer there.
    pub removed: Vec<String>,
    /// What `validate` would newly report.
    pub diagnostics: Vec<Diagnostic>,
    /// The user's own edits of the pack's files, which would be lost.
    pub edited: Vec<String>,
    /// The change in the files of an updated pack, prompts and personas included.
    pub diff: String,
    pub applied: bool,
    #[serde(skip)]
    files: PackFiles,
    #[serde(skip)]
    lock: PackLock,
}

impl PackChange {
    pub(crate) fn add(
        catalog: &Catalog,
        name: &str,
        source: PackSource,
    ) -> Result<PackChange, Failure> {
        check_name(name)?;
        let lock = PackLock::read(catalog.trusted_view())?;
        let mut taken = pack_names(catalog.trusted_view())
            .into_iter()
            .chain(lock.packs.keys().cloned());
        if taken.any(|other| other.eq_ignore_ascii_case(name)) {
            let hint =
                format!("use `yori-code pack update {name}`, or give another name with --name");
            return Err(Failure::refused(format!("there is a pack `{name}` already")).hint(hint));
        }
        PackChange::new(catalog, lock, name, Some(source))
    }

    /// With no `reference`, the pack follows the one that it was added with.
    pub(crate) fn update(
        catalog: &Catalog,
        name: &str,
        reference: Option<String>,
    ) -> Result<PackChange, Failure> {
        let lock = PackLock::read(catalog.trusted_view())?;
        let pack = locked(&lock, name)?;
        let source = PackSource {
            url: pack.url.clone(),
            reference: reference.or(pack.reference.clone()),
        };
        PackChange::new(catalog, lock, name, Some(source))
    }

    pub(crate) fn remove(catalog: &Catalog, name: &str) -> Result<PackChange, Failure> {
        let lock = PackLock::read(catalog.trusted_view())?;
        locked(&lock, name)?;
        PackChange::new(catalog, lock, name, None)
    }

    fn new(
        before: &Catalog,
        mut lock: PackLock,
        name: &str,
        source: Option<PackSource>,
    ) -> Result<PackChange, Failure> {
        let view = before.trusted_view();
        let workspace = view.tree.workspace();
        let old = lock.packs.remove(name);
        let (mut commit, mut files) = (None, PackFiles::new());
        if let Some(source) = source {
            let id;
            (id, files) = fetch(&source, workspace)?;
            lock.packs
                .insert(name.into(), LockedPack::new(source, id.clone(), &files));
            commit = Some(id);
        }
        let contents = files
            .iter()
            .map(|(path, file)| (path.to_string(), file.bytes.clone()));
        let after = before.with_pack(name, contents.collect());
        let mut change = PackChange {
            name: name.into(),
            old_commit: old.as_ref().map(|old| old.commit.clone()),
            commit,
            widened: grants::widened(&after, Some(before), workspace),
            removed: Vec::new(),
            diagnostics: new_diagnostics(before, &after),
            edited: Vec::new(),
            diff: String::new(),
            applied: false,
            files,
            lock,
        };
        for found in before.usable() {
            if !after.is_taken(&found.capability.name) {
                change.removed.push(found.capability.name.clone());
            }
        }
        if let Some(old) = old {
            let installed = installed_files(view, name);
            for (path, difference) in differences(&old, &installed) {
                if difference != FileDifference::Missing {
                    change.edited.push(format!("{PACKS_FOLDER}/{name}/{path}"));
                }
            }
            if change.commit.is_some() {
                change.diff = unified_diff(&installed, &change.files);
            }
        }
        Ok(change)
    }

    pub(crate) fn install(&mut self, workspace: &Workspace) -> Result<(), Failure> {
        let folder = format!("{PACKS_FOLDER}/{}", self.name);
        install(&workspace.open()?, &self.name, &self.files, &self.lock)
            .map_err(|error| Failure::cannot_write(folder, &error))?;
        self.applied = true;
        Ok(())
    }
}

fn locked<'a>(lock: &'a PackLock, name: &str) -> Result<&'a LockedPack, Failure> {
    let unknown = || {
        Failure::refused(format!("there is no pack `{name}`"))
            .hint(suggest(name, lock.packs.keys()))
    };
    lock.packs.get(name).ok_or_else(unknown)
}

fn new_diagnostics(before: &Catalog, after: &Catalog) -> Vec<Diagnostic> {
    let identity = |fault: &Diagnostic| {
        (
            fault.file.clone(),
            fault.message.clone(),
            fault.text.clone(),
        )
    };
    let old = before.audit(&[Origin::Workspace]).diagnostics;
    let old: HashSet<_> = old.iter().map(identity).collect();
    let mut diagnostics = after.audit(&[Origin::Workspace]).diagnostics;
    diagnostics.retain(|fault| !old.contains(&identity(fault)));
    diagnostics
}

fn unified_diff(old: &InstalledFiles, new: &PackFiles) -> String {
    let new: InstalledFiles = new
        .iter()
        .map(|(path, file)| (path.to_string(), Some(file.bytes.clone())))
        .collect();
    let mut text = String::new();
    for path in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let [before, after] = [old, &new].map(|files| {
            let bytes = files
                .get(path)
                .and_then(Option::as_deref)
                .unwrap_or_default();
            decode(bytes).0.replace("\r\n", "\n")
        });
        let lines = diff::lines(&before, &after);
        text += &lines
            .unified_diff()
            .header(&format!("a/{path}"), &format!("b/{path}"))
            .to_string();
    }
    text
}
