//! Checking many manifests and personas at once, for `validate` and `list`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lookup::name_collision;
use super::personas::persona_name;
use super::{
    Catalog, Directory, MIN_FILES_FOR_THREADS, ManifestFile, Origin, WORKSPACE_FOLDERS, file_name,
};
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

/// A manifest or a persona to check.
struct AuditJob {
    directory: Arc<Directory>,
    file: String,
    /// The user named this very file, so it is not skipped as another tool's.
    is_named: bool,
}

impl Catalog {
    /// Checks every directory of these origins.
    pub(crate) fn audit(&self, origins: &[Origin]) -> Audit {
        let jobs: Vec<_> = self.directories_of(origins).flat_map(jobs_in).collect();
        self.run_jobs(&jobs)
    }

    /// Checks files and folders that the user named. One that lies in a workspace directory is
    /// judged as part of that directory.
    pub(crate) fn audit_paths(&mut self, paths: &[PathBuf]) -> Audit {
        let mut jobs = Vec::new();
        let mut resolved = HashMap::new();
        for path in paths {
            if path.is_dir() {
                for folder in manifest_folders(path) {
                    jobs.extend(jobs_in(&self.directory_for(&folder)));
                }
                continue;
            }
            let (folder, file) = folder_and_file(path);
            let directory = resolved
                .entry(folder)
                .or_insert_with(|| self.directory_for(folder));
            jobs.push(AuditJob {
                directory: directory.clone(),
                file,
                is_named: true,
            });
        }
        self.run_jobs(&jobs)
    }

    /// A folder of manifests that the user named, and that is not one of the workspace's.
    pub(crate) fn foreign_folder(&self) -> Option<&Path> {
        Some(self.directories_of(&[Origin::File]).next()?.folder())
    }

    /// The workspace directory that this folder is, or else a directory of its own.
    fn directory_for(&mut self, folder: &Path) -> Arc<Directory> {
        let inside = self.workspace.tree.resolve(folder);
        inside
            .and_then(|inside| self.directory_at(Origin::Workspace, inside.as_ref()))
            .unwrap_or_else(|| self.add_named_folder(folder))
    }

    fn run_jobs(&self, jobs: &[AuditJob]) -> Audit {
        // Index the directories before the threads start. The check for a taken name needs the
        // index, so otherwise every thread would set out to build it.
        for job in jobs
            .iter()
            .filter(|job| job.directory.origin != Origin::File)
        {
            job.directory.declared_names();
        }
        let mut audit = Audit::default();
        for faults in parallel::map(jobs, MIN_FILES_FOR_THREADS, |job| self.run_job(job)) {
            audit.files += usize::from(faults.iter().all(|fault| fault.code != Code::ForeignFile));
            audit.diagnostics.extend(faults);
        }
        // Drop repeats: a parent's fault comes up again with each of its children.
        let mut seen = HashSet::new();
        audit
            .diagnostics
            .retain(|fault| seen.insert(fault.to_string()));
        audit
    }

    fn run_job(&self, job: &AuditJob) -> Vec<Diagnostic> {
        let (directory, file) = (&job.directory, &job.file);
        if let Some(name) = persona_name(file) {
            return self.persona_faults(directory, file, name);
        }
        // Use the directory's own entry where there is one, so that no file is parsed twice.
        let entry = match directory.entry(file) {
            Some(entry) => entry,
            None => &ManifestFile::new(file.clone()),
        };
        if !job.is_named && directory.name_of(entry).is_none() {
            let message = "this file is skipped: it has no `contract`, `prompt` or `extends`, \
                           so it is not a manifest";
            let fault = Diagnostic::of_file(Code::ForeignFile, message, &directory.shown(file));
            return fault.warning().into();
        }
        let document = match directory.document(entry) {
            Ok(document) => document,
            Err(faults) => return faults.to_vec(),
        };
        let mut faults = Vec::from_iter(self.taken_name(directory, entry));
        faults.extend(invisible_text(&document.source));
        match self.resolver_from(directory).load(directory, entry) {
            Ok(found) => faults.extend(unused_inputs(document, &found.capability)),
            Err(errors) => faults.extend(errors),
        }
        faults
    }

    /// The fault of an entry whose name stands for another file.
    fn taken_name(&self, directory: &Arc<Directory>, entry: &ManifestFile) -> Option<Diagnostic> {
        if directory.origin == Origin::File {
            return None;
        }
        let name = directory.name_of(entry)?;
        let resolver = self.resolver_from(directory);
        let (holder, winner) = resolver.candidates(name).flatten().next()?;
        let other_file = holder.shown(&winner.file);
        let is_copy =
            holder.origin != directory.origin && directory.is_copy_of_built_in(&entry.file);
        if other_file == directory.shown(&entry.file) || is_copy {
            return None;
        }
        Some(name_collision(directory, entry, name, &other_file))
    }

    fn persona_faults(&self, directory: &Directory, file: &String, name: &str) -> Vec<Diagnostic> {
        let mut faults = directory.persona(file).err().unwrap_or_default();
        if let Ok(source) = directory.source(file) {
            faults.extend(invisible_text(&source));
        }
        let mut searched = self.directories_of(Origin::SEARCHED);
        if directory.origin == Origin::Workspace
            && let Some(holder) = searched.find(|other| other.persona_files().contains(file))
            && holder.folder() != directory.folder()
            && !directory.is_copy_of_built_in(file)
        {
            let message = format!("the name `{name}` is taken by {}", holder.shown(file));
            let fault = Diagnostic::of_file(Code::NameCollision, message, &directory.shown(file));
            faults.push(fault.help("rename this persona"));
        }
        faults
    }
}

fn jobs_in(directory: &Arc<Directory>) -> Vec<AuditJob> {
    let manifests = directory.entries().iter().map(|entry| entry.file.clone());
    let job = |file| AuditJob {
        directory: directory.clone(),
        file,
        is_named: false,
    };
    manifests
        .chain(directory.persona_files())
        .map(job)
        .collect()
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

/// The manifest folder that a named file belongs to, and the file's path inside it.
fn folder_and_file(path: &Path) -> (&Path, String) {
    let (parent, name) = (path.parent().unwrap_or(path), file_name(path));
    if parent.ends_with("personas") && name.ends_with(".md") {
        return (
            parent.parent().unwrap_or(parent),
            format!("personas/{name}"),
        );
    }
    (parent, name)
}
