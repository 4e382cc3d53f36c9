//! Checking whole directories, for `validate` and `list`.

use std::collections::HashSet;
use std::path::Path;

use super::personas::{persona_names, read_persona};
use super::{Catalog, Entry, Origin, WORKSPACE_FOLDERS};
use crate::base::parallel;
use crate::capability::manifest::unused_inputs;
use crate::types::{Code, Diagnostic};

#[derive(Default)]
pub struct Audit {
    pub diagnostics: Vec<Diagnostic>,
    /// Manifests and personas.
    pub files: usize,
}

impl Audit {
    /// A parent's fault comes up again with each of its children.
    fn without_repeats(mut self) -> Audit {
        let mut seen = HashSet::new();
        self.diagnostics.retain(|fault| {
            seen.insert((
                fault.file.clone(),
                fault.span.clone(),
                fault.message.clone(),
            ))
        });
        self
    }
}

impl Catalog {
    pub fn audit(&self, origins: &[Origin]) -> Audit {
        let mut audit = Audit::default();
        for directory in (0..self.directories.len())
            .filter(|directory| origins.contains(&self.directories[*directory].origin))
        {
            self.audit_directory(directory, &mut audit);
        }
        audit.without_repeats()
    }

    /// Files and folders that the user named. Those on a workspace directory are judged as part of it.
    pub fn audit_paths(&mut self, paths: &[impl AsRef<Path>]) -> Audit {
        let mut audit = Audit::default();
        for path in paths.iter().map(AsRef::as_ref) {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let parent = path.parent().unwrap_or(path);
            if path.is_dir() {
                let below = WORKSPACE_FOLDERS.map(|folder| path.join(folder));
                let below: Vec<_> = below
                    .iter()
                    .filter(|folder| folder.is_dir())
                    .map(AsRef::as_ref)
                    .collect();
                for folder in if below.is_empty() { vec![path] } else { below } {
                    let directory = self.directory_of(folder);
                    self.audit_directory(directory, &mut audit);
                }
            } else if let Some(persona) = name
                .strip_suffix(".md")
                .filter(|_| parent.ends_with("personas"))
            {
                let directory = self.directory_of(parent.parent().unwrap_or(parent));
                self.audit_persona(directory, persona, &mut audit);
            } else {
                let directory = self.directory_of(parent);
                audit.files += 1;
                audit
                    .diagnostics
                    .extend(self.faults_of(directory, &Entry::new(name)));
            }
        }
        audit.without_repeats()
    }

    fn directory_of(&mut self, folder: &Path) -> usize {
        let inside = self.workspace.tree.resolve(folder);
        let same = |directory: &super::Directory| {
            directory.origin == Origin::Workspace
                && inside
                    .as_ref()
                    .is_some_and(|inside| directory.folder() == inside.as_ref())
        };
        self.directories
            .iter()
            .position(same)
            .unwrap_or_else(|| self.directory_at(folder))
    }

    fn audit_directory(&self, place: usize, audit: &mut Audit) {
        let directory = &self.directories[place];
        // First, or all threads but one would wait for it.
        self.index(place);
        let verdicts = parallel::map(directory.entries(), |entry| {
            directory
                .name_of(entry)
                .map(|_| self.faults_of(place, entry))
        });
        for (entry, faults) in directory.entries().iter().zip(verdicts) {
            let message = "this file is skipped: it has no `contract`, `prompt` or `extends`, so it is not a manifest";
            audit.files += usize::from(faults.is_some());
            audit.diagnostics.extend(faults.unwrap_or_else(|| {
                Diagnostic::of_file(Code::ForeignFile, message, &directory.shown(&entry.file))
                    .warning()
                    .into()
            }));
        }
        persona_names(directory)
            .iter()
            .for_each(|name| self.audit_persona(place, name, audit));
    }

    fn faults_of(&self, place: usize, entry: &Entry) -> Vec<Diagnostic> {
        let directory = &self.directories[place];
        let loaded = self.load(place, entry, &[]);
        let name = directory
            .name_of(entry)
            .filter(|_| directory.document(entry).is_ok());
        let rival = name
            .filter(|_| matches!(directory.origin, Origin::Workspace | Origin::User))
            .and_then(|name| {
                let directories = self.order(Some(place));
                let mut origins = directories
                    .iter()
                    .map(|other| self.directories[*other].origin);
                let (holder, first) = origins.find_map(|origin| {
                    self.claimants(name, origin, &directories).first().copied()
                })?;
                let is_copy = self.directories[holder].origin != directory.origin
                    && self.is_built_in(directory, &entry.file);
                ((holder, &first.file) != (place, &entry.file) && !is_copy).then(|| {
                    self.collision(
                        place,
                        entry,
                        name,
                        &self.directories[holder].shown(&first.file),
                    )
                })
            });
        let warnings = |found: super::Found| {
            directory
                .document(entry)
                .as_ref()
                .map_or(Vec::new(), |document| {
                    unused_inputs(document, &found.capability)
                })
        };
        rival
            .into_iter()
            .chain(loaded.map_or_else(|faults| faults, warnings))
            .collect()
    }

    fn audit_persona(&self, place: usize, name: &str, audit: &mut Audit) {
        let (directory, file) = (&self.directories[place], format!("personas/{name}.md"));
        audit.files += 1;
        audit
            .diagnostics
            .extend(read_persona(directory, name).err().unwrap_or_default());
        let earlier = self.directories[..place]
            .iter()
            .find(|earlier| persona_names(earlier).iter().any(|taken| taken == name));
        if let Some(holder) = earlier.filter(|_| {
            directory.origin == Origin::Workspace && !self.is_built_in(directory, &file)
        }) {
            let message = format!("the name `{name}` is taken by {}", holder.shown(&file));
            audit.diagnostics.push(
                Diagnostic::of_file(Code::NameCollision, message, &directory.shown(&file))
                    .help("rename this persona"),
            );
        }
    }
}
