//! An agent's login files, lent to its throwaway home folder.
//!
//! They are copies kept in step both ways, since programs replace such a file by renaming,
//! which a mounted file does not allow, and a refresh token works only once.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde_json::Value;

use crate::base::private;
use crate::base::process::Env;
use crate::config::Profile;
use crate::workspace::{RelPath, real_path};

const MAX_BYTES: u64 = 1 << 20;

/// Dropping it copies back what the program has refreshed.
pub struct Logins {
    /// The program controls this folder, so no link in it may be followed out.
    home: Dir,
    files: Vec<Lent>,
}

struct Lent {
    inner: PathBuf,
    outer: PathBuf,
    agreed: Vec<u8>,
}

/// Where the user's own copy of a file of the home folder is.
pub fn users_copy(name: &str, profile: &Profile, env: &Env) -> Option<PathBuf> {
    let moved = |(folder, variable): (&String, &String)| {
        Some(Path::new(env.get(variable)?).join(Path::new(name).strip_prefix(folder).ok()?))
    };
    profile
        .moved_by
        .iter()
        .find_map(moved)
        .or(env.home().map(|home| home.join(name)))
        .map(|path| real_path(&path))
}

impl Logins {
    pub fn lend(profile: &Profile, env: &Env, home: &Path) -> io::Result<Logins> {
        let mut files = Vec::new();
        for name in profile
            .login
            .iter()
            .map(|name| name.trim_start_matches("~/"))
        {
            let inner = RelPath::new(name).ok_or_else(|| {
                io::Error::other(format!(
                    "the login file {name} is not relative to the home folder"
                ))
            })?;
            if let Some((agreed, outer)) = users_copy(name, profile, env)
                .and_then(|outer| Some((std::fs::read(&outer).ok()?, outer)))
            {
                private::write(&home.join(&inner), &agreed)?;
                files.push(Lent {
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

    pub fn synchronise(&mut self) {
        for file in &mut self.files {
            let _ = file.synchronise(&self.home);
        }
    }
}

impl Lent {
    fn synchronise(&mut self, home: &Dir) -> io::Result<()> {
        let is_json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).is_ok();
        // A file caught while it is being written must not replace a working login.
        let whole = |bytes: &[u8]| !bytes.is_empty() && (is_json(bytes) || !is_json(&self.agreed));
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let (outer, mut inner) = (std::fs::read(&self.outer)?, Vec::new());
        home.open_with(
            &self.inner,
            OpenOptions::new().read(true).custom_flags(nonblocking),
        )?
        .take(MAX_BYTES)
        .read_to_end(&mut inner)?;
        if outer != self.agreed && whole(&outer) {
            home.open_with(
                &self.inner,
                OpenOptions::new()
                    .write(true)
                    .truncate(true)
                    .custom_flags(nonblocking),
            )?
            .write_all(&outer)?;
            self.agreed = outer;
        } else if inner != self.agreed && whole(&inner) {
            private::replace(&self.outer, &inner)?;
            self.agreed = inner;
        }
        Ok(())
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        self.synchronise();
    }
}
