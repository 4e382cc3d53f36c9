//! Checking many manifests and personas at once, for `validate` and `list`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::lookup::name_collision;
use super::personas::{has_persona, persona_file, persona_names, read_persona};
use super::{Catalog, MIN_FILES_FOR_THREADS, ManifestFile, Origin, WORKSPACE_FOLDERS, file_name};
use crate::base::parallel;
use crate::capability::manifest::unused_inputs;
use crate::document::invisible_text;
use crate::types::{Code, Diagnostic};

#[derive(Default)]
pub(crate) struct Audit {
    pub diagnostics: Vec<Diagnostic>,
    /// How many manifests and personas were checked.
    pub files: usize,
}

/// A file or folder that the user asked to check.
pub(crate) struct NamedPath {
    pub path: PathBuf,
    pub is_folder: bool,
}

/// A file to check, with the index of its directory.
type AuditJob = (usize, AuditedFile);

enum AuditedFile {
    /// The file of this name, which must be a manifest.
    Manifest(String),
    /// The file of this name, which is skipped if it belongs to another tool.
    PossibleManifest(String),
    Persona(String),
}

impl Catalog {
    /// Checks every directory of these origins.
    pub(crate) fn audit(&self, origins: &[Origin]) -> Audit {
        let mut jobs = Vec::new();
        for directory in self.directories_of(origins) {
            jobs.extend(self.jobs_in(directory));
        }
        self.run_jobs(&jobs)
    }

    /// Checks files and folders that the user named. One that lies in a workspace directory is
    /// judged as part of that directory.
    pub(crate) fn audit_paths(&mut self, paths: &[NamedPath]) -> Audit {
        let mut jobs = Vec::new();
        let mut resolved: HashMap<&Path, usize> = HashMap::new();
        for NamedPath { path, is_folder } in paths {
            if *is_folder {
                for folder in manifest_folders(path) {
                    let directory = self.directory_for(&folder);
                    jobs.extend(self.jobs_in(directory));
                }
            } else {
                let (folder, subject) = classify(path);
                let directory = *resolved
                    .entry(folder)
                    .or_insert_with(|| self.directory_for(folder));
                jobs.push((directory, subject));
            }
        }
        self.run_jobs(&jobs)
    }

    /// A folder of manifests that the user named, and that is not one of the workspace's.
    pub(crate) fn foreign_folder(&self) -> Option<&Path> {
        let named = *self.directories_of(&[Origin::File]).first()?;
        Some(self.directories[named].folder())
    }

    /// The index of the workspace directory that this folder is, or else of a directory of its own.
    fn directory_for(&mut self, folder: &Path) -> usize {
        if let Some(inside) = self.workspace.tree.resolve(folder)
            && let Some(index) = self.index_of(Origin::Workspace, inside.as_ref())
        {
            return index;
        }
        self.add_named_folder(folder)
    }

    fn jobs_in(&self, directory: usize) -> Vec<AuditJob> {
        let mut jobs = Vec::new();
        for entry in self.directories[directory].entries() {
            let subject = AuditedFile::PossibleManifest(entry.file.clone());
            jobs.push((directory, subject));
        }
        for name in persona_names(&self.directories[directory]) {
            let subject = AuditedFile::Persona(name);
            jobs.push((directory, subject));
        }
        jobs
    }

    fn run_jobs(&self, jobs: &[AuditJob]) -> Audit {
        // Index the directories before the threads start. The check for a taken name needs the
        // index, so otherwise every thread would set out to build it.
        for (index, subject) in jobs {
            let directory = &self.directories[*index];
            if directory.origin != Origin::File && !matches!(subject, AuditedFile::Persona(_)) {
                directory.declared_names();
            }
        }
        let mut audit = Audit::default();
        for faults in parallel::map(jobs, MIN_FILES_FOR_THREADS, |job| self.run_job(job)) {
            audit.files += usize::from(faults.iter().all(|fault| fault.code != Code::ForeignFile));
            audit.diagnostics.extend(faults);
        }
        // Drop repeats: a parent's fault comes up again with each of its children.
        let mut seen = HashSet::new();
        audit.diagnostics.retain(|fault| {
            let identity = (
                fault.file.clone(),
                fault.span.clone(),
                fault.message.clone(),
            );
            seen.insert(identity)
        });
        audit
    }

    fn run_job(&self, (index, subject): &AuditJob) -> Vec<Diagnostic> {
        let directory = &self.directories[*index];
        let file = match subject {
            AuditedFile::Manifest(file) | AuditedFile::PossibleManifest(file) => file,
            AuditedFile::Persona(name) => return self.persona_faults(*index, name),
        };
        // Use the directory's own entry where there is one, so that no file is parsed twice.
        let entry = match directory.entry(file) {
            Some(entry) => entry,
            None => &ManifestFile::new(file.clone()),
        };
        if matches!(subject, AuditedFile::PossibleManifest(_)) && directory.name_of(entry).is_none()
        {
            let message = "this file is skipped: it has no `contract`, `prompt` or `extends`, \
                           so it is not a manifest";
            let fault = Diagnostic::of_file(Code::ForeignFile, message, &directory.shown(file));
            return fault.warning().into();
        }
        self.manifest_faults(*index, entry)
    }

    fn manifest_faults(&self, index: usize, entry: &ManifestFile) -> Vec<Diagnostic> {
        let document = match self.directories[index].document(entry) {
            Ok(document) => document,
            Err(faults) => return faults.to_vec(),
        };
        let mut faults = Vec::from_iter(self.taken_name(index, entry));
        faults.extend(invisible_text(&document.source));
        match self.load(index, entry, &[]) {
            Ok(found) => faults.extend(unused_inputs(document, &found.capability)),
            Err(errors) => faults.extend(errors),
        }
        faults
    }

    /// The fault of an entry whose name stands for another file.
    fn taken_name(&self, index: usize, entry: &ManifestFile) -> Option<Diagnostic> {
        let directory = &self.directories[index];
        if !matches!(directory.origin, Origin::Workspace | Origin::User) {
            return None;
        }
        let name = directory.name_of(entry)?;
        let order = self.search_order_from(index);
        let winner = order.iter().find_map(|&other| {
            let origin = self.directories[other].origin;
            self.candidates(name, origin, &order).first().copied()
        })?;
        if winner.directory == index && winner.entry.file == entry.file {
            return None;
        }
        let holder = &self.directories[winner.directory];
        if holder.origin != directory.origin && directory.is_copy_of_built_in(&entry.file) {
            return None;
        }
        let other_file = holder.shown(&winner.entry.file);
        Some(name_collision(directory, entry, name, &other_file))
    }

    fn persona_faults(&self, index: usize, name: &str) -> Vec<Diagnostic> {
        let directory = &self.directories[index];
        let file = persona_file(name);
        let mut faults = read_persona(directory, name).err().unwrap_or_default();
        if let Ok(source) = directory.source(&file) {
            faults.extend(invisible_text(&source));
        }
        let earlier = &self.directories[..index];
        if directory.origin == Origin::Workspace
            && let Some(holder) = earlier.iter().find(|other| has_persona(other, name))
            && !directory.is_copy_of_built_in(&file)
        {
            let message = format!("the name `{name}` is taken by {}", holder.shown(&file));
            let fault = Diagnostic::of_file(Code::NameCollision, message, &directory.shown(&file));
            faults.push(fault.help("rename this persona"));
        }
        faults
    }
}

/// The manifest folders of a project, or the folder itself if it has none.
fn manifest_folders(folder: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::from(WORKSPACE_FOLDERS.map(|name| folder.join(name)));
    folders.retain(|folder| folder.is_dir());
    if folders.is_empty() {
        folders.push(folder.to_owned());
    }
    folders
}

/// The manifest folder that a named file belongs to, and what the file is.
fn classify(path: &Path) -> (&Path, AuditedFile) {
    let name = file_name(path);
    let parent = path.parent().unwrap_or(path);
    if parent.ends_with("personas")
        && let Some(persona) = name.strip_suffix(".md")
    {
        let folder = parent.parent().unwrap_or(parent);
        return (folder, AuditedFile::Persona(persona.to_owned()));
    }
    (parent, AuditedFile::Manifest(name))
}
