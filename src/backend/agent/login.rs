//! An agent's login files, lent to its throwaway home folder.
//!
//! They are copies kept in step both ways, since programs replace such a file by renaming,
//! which a mounted file does not allow, and a refresh token works only once.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde_json::Value;

use crate::base::file::read_if_present;
use crate::base::private;
use crate::base::process::Env;
use crate::config::Profile;
use crate::workspace::{RelPath, real_path};

const MAX_BYTES: u64 = 1 << 20;

/// Dropping it copies back what the program has refreshed.
pub(crate) struct Logins {
    /// The program controls this folder, so no link in it may be followed out.
    home: Dir,
    files: Vec<LoginFile>,
}

struct LoginFile {
    /// The program's copy, relative to its home folder.
    inner: PathBuf,
    /// The user's own.
    outer: PathBuf,
    /// What both held when they were last the same.
    agreed: Vec<u8>,
}

/// Where the user's own copy of a file of the home folder is.
pub(crate) fn users_copy(name: &str, profile: &Profile, env: &Env) -> Option<PathBuf> {
    for (folder, variable) in &profile.for_agent.moved_by {
        if let Some(moved_to) = env.get(variable)
            && let Ok(rest) = Path::new(name).strip_prefix(folder)
        {
            return Some(real_path(&Path::new(moved_to).join(rest)));
        }
    }
    Some(real_path(&env.home()?.join(name)))
}

/// A profile's file as a path in the home folder, which it may not leave.
pub(crate) fn inside_home(name: &str) -> io::Result<RelPath> {
    let outside = || {
        io::Error::other(format!(
            "the file {name} is not relative to the home folder"
        ))
    };
    RelPath::new(name).ok_or_else(outside)
}

impl Logins {
    pub(crate) fn lend(profile: &Profile, env: &Env, home: &Path) -> io::Result<Logins> {
        let mut files = Vec::new();
        for name in &profile.for_agent.login {
            let name = name.trim_start_matches("~/");
            let inner = inside_home(name)?;
            if let Some(outer) = users_copy(name, profile, env)
                && let Some(agreed) = read_if_present(&outer)?
            {
                private::write(&home.join(&inner), &agreed)?;
                files.push(LoginFile {
                    inner: name.into(),
                    outer,
                    agreed,
                });
            }
        }
        Ok(Logins {
            home: Dir::open_ambient_dir(home, cap_std::ambient_authority())?,
            files,
        })
    }

    pub(crate) fn synchronise(&mut self) {
        for file in &mut self.files {
            let _ = file.synchronise(&self.home);
        }
    }
}

impl LoginFile {
    /// Copies whichever side has changed to the other. The user's own wins.
    fn synchronise(&mut self, home: &Dir) -> io::Result<()> {
        // Open without blocking, since the program could put a pipe in the file's place.
        let mut options = OpenOptions::new();
        options.custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
        let outer = std::fs::read(&self.outer)?;
        let mut inner = Vec::new();
        let file = home.open_with(&self.inner, options.clone().read(true))?;
        file.take(MAX_BYTES).read_to_end(&mut inner)?;
        if self.is_update(&outer) {
            let mut file = home.open_with(&self.inner, options.write(true).truncate(true))?;
            file.write_all(&outer)?;
            self.agreed = outer;
        } else if self.is_update(&inner) {
            private::replace(&self.outer, &inner)?;
            self.agreed = inner;
        }
        Ok(())
    }

    /// Whether the content is new and whole. A file caught while it is being written must not
    /// replace a working login.
    fn is_update(&self, content: &[u8]) -> bool {
        let is_json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).is_ok();
        content != self.agreed
            && !content.is_empty()
            && (is_json(content) || !is_json(&self.agreed))
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        self.synchronise();
    }
}
