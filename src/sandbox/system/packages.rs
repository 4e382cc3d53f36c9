//! Lending commands the user's package caches and settings, without the credentials beside them.

use std::io;
use std::path::{Path, PathBuf};

use super::tools::{LentFolder, Show, TOOLS};
use super::{Grants, Machine, is_too_wide, secrets_in_tools, settings};
use crate::base::private;
use crate::base::text::decode;
use crate::sandbox::{Access, Overlay};
use crate::workspace::real_path;
use crate::workspace::secrets::without_logins;

impl Machine<'_> {
    /// Call it after the toolchains are shown, since it covers parts of them.
    pub(super) fn lend_packages(&mut self, grants: &Grants) -> io::Result<()> {
        for (name, value) in self.outer.only(&TOOLS.variables).iter() {
            self.env.set(name, without_logins(value));
        }
        self.set_all(&TOOLS.set);
        for (name, folder) in &TOOLS.folders {
            if folder.show == Show::Empty
                && let Some(path) = folder.find(self.outer)
            {
                self.stand_in_for(name, folder, &path, grants)?;
            }
        }
        for (name, folder) in &TOOLS.folders {
            if matches!(folder.show, Show::Cache | Show::Downloads | Show::Writable)
                && let Some(path) = self.find_cache(folder)
                && !is_too_wide(&path, self.outer)
            {
                self.lend_cache(name, folder, &path, grants)?;
            }
        }
        self.lend_settings()
    }

    /// Covers a tool's own folder with an empty one that it can lock, and shows its parts in that.
    fn stand_in_for(
        &mut self,
        name: &str,
        folder: &LentFolder,
        path: &Path,
        grants: &Grants,
    ) -> io::Result<()> {
        self.lead_to(folder, path)?;
        if self.is_in_workspace(path) {
            return Ok(());
        }
        // It lies outside the home folder, where a command could put a link in its place.
        let stand_in = self.throwaway.join(name);
        private::make_folder(&stand_in)?;
        let mut parts = Vec::new();
        for part in &folder.parts {
            if path.join(part).exists() {
                parts.push(part);
            }
        }
        // At another path, the tool would take all its downloads for new, and build them again. So
        // the folder moves only where the tool could not store new ones otherwise.
        if (grants.network && !grants.sandbox.has_layer()) || is_too_wide(path, self.outer) {
            self.policy.conceal(&real_path(path));
            self.policy.rules.push(Access::Write(stand_in.clone()));
            self.lead_to(folder, &stand_in)?;
            for part in &parts {
                let depth = folder.link_depths.get(*part).copied().unwrap_or(0);
                link_entries(&path.join(part), &stand_in.join(part), depth, None)?;
            }
        } else if !grants.sandbox.has_mounts() {
            self.policy.conceal(&real_path(path));
            self.policy.rules.push(Access::Read(stand_in.clone()));
            let name = folder.in_parents.as_ref();
            self.beside.extend(name.map(|name| (name.into(), stand_in)));
        } else {
            self.policy.rules.push(Access::Substitute {
                path: self.mount_point(path),
                with: stand_in,
                writable: true,
            });
        }
        for part in parts {
            let part = self.mount_point(&path.join(part));
            self.policy.rules.push(Access::Read(part));
        }
        Ok(())
    }

    fn find_cache(&self, folder: &LentFolder) -> Option<PathBuf> {
        if let Some(settings) = &folder.moved_by_maven_settings
            && let Some(home) = self.outer.home()
            && let Some(moved) = settings::maven_repository(&read(&home.join(settings)))
        {
            let moved = moved.replace("${user.home}", &home.to_string_lossy());
            return Some(PathBuf::from(moved)).filter(|path| path.is_absolute() && path.is_dir());
        }
        folder.find(self.outer)
    }

    fn lend_cache(
        &mut self,
        name: &str,
        folder: &LentFolder,
        path: &Path,
        grants: &Grants,
    ) -> io::Result<()> {
        if self.is_in_workspace(path) {
            return self.lead_to(folder, path);
        }
        let real = real_path(path);
        let holds_our_folders =
            self.workspace.root().starts_with(&real) || self.throwaway.starts_with(&real);
        if grants.sandbox.has_layer() && !holds_our_folders && !holds_a_mount(&real) {
            let own = self.throwaway.join("caches").join(name);
            let overlay = Overlay {
                lower: real,
                upper: own.join("upper"),
                work: own.join("work"),
            };
            let path = self.mount_point(path);
            self.policy.rules.push(Access::Overlay { path, overlay });
        } else if folder.show == Show::Cache || (folder.show == Show::Downloads && !grants.network)
        {
            super::show(&mut self.policy, vec![path.into()], self.outer);
        } else {
            return Ok(());
        }
        let secrets = secrets_in_tools(&[self.mount_point(path)], Some(Path::new("/")));
        self.policy.rules.extend(secrets);
        self.lead_to(folder, path)
    }

    fn lend_settings(&mut self) -> io::Result<()> {
        for (number, file) in TOOLS.settings.iter().enumerate() {
            let Some(path) = file.find(self.outer) else {
                continue;
            };
            let copy = match &file.copy {
                Some(copy) => self.throwaway.join(copy),
                None => self.throwaway.join(format!("settings-{number}")),
            };
            let text = read(&path);
            private::write(&copy, settings::clean(&text, file.format, &file.keep))?;
            if let Some(name) = &file.folders_in {
                let listed = settings::listed_in(&text, name);
                let mut folders: Vec<_> = listed.into_iter().map(PathBuf::from).collect();
                folders.retain(|folder| !self.is_in_workspace(folder));
                super::show(&mut self.policy, folders, self.outer);
            }
            if file.copy.is_none() {
                self.policy.rules.push(Access::Substitute {
                    path,
                    with: copy,
                    writable: false,
                });
            } else if self.policy.shows(&real_path(&path)) {
                self.policy.rules.push(Access::HideFile(real_path(&path)));
            }
        }
        Ok(())
    }

    /// Where to mount something that commands will look for at `path`. Nothing can be mounted on
    /// a link, and one that is shown leads to its target anyway.
    fn mount_point(&self, path: &Path) -> PathBuf {
        let mut folders_above = path.ancestors().skip(1);
        if folders_above.any(|folder| self.policy.shows(folder)) {
            real_path(path)
        } else {
            path.into()
        }
    }
}

/// Makes `copy` look like `original`: real folders down to `depth`, and links there. A tool can then
/// add to it, although it can only read the original. `renamed` is a part of names, with what
/// takes its place.
pub(super) fn link_entries(
    original: &Path,
    copy: &Path,
    depth: usize,
    renamed: Option<(&str, &str)>,
) -> io::Result<()> {
    if depth == 0 || !original.is_dir() {
        return std::os::unix::fs::symlink(original, copy);
    }
    private::make_folder(copy)?;
    for entry in original.read_dir()? {
        let name = entry?.file_name();
        let new_name = match (name.to_str(), renamed) {
            (Some(name), Some((old, new))) => name.replace(old, new).into(),
            _ => name.clone(),
        };
        link_entries(
            &original.join(name),
            &copy.join(new_name),
            depth - 1,
            renamed,
        )?;
    }
    Ok(())
}

/// The kernel refuses an ordinary user a layer over a folder with a mount inside it.
fn holds_a_mount(folder: &Path) -> bool {
    let mounts = read(Path::new("/proc/self/mounts"));
    let inside = format!(" {}/", folder.to_string_lossy().replace(' ', "\\040"));
    mounts.contains(&inside)
}

fn read(path: &Path) -> String {
    decode(&std::fs::read(path).unwrap_or_default())
        .0
        .into_owned()
}
