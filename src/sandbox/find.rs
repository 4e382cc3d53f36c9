//! Choosing the wall that works on this machine. Each is tried, since containers and some
//! distributions break them.

use std::io;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::overlay::Mounter;
use super::{Access, ON_MACOS, Overlay, Sandbox, SandboxPolicy, Wall, apparmor, landlock, system};
use crate::base::private;
use crate::base::process::{Env, Launch};
use crate::types::Failure;

/// A wall for Linux.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(crate) enum WallChoice {
    Bubblewrap,
    Landlock,
}

impl Sandbox {
    /// `configured` is the config's choice, which YORI_SANDBOX wins over. With neither, Landlock
    /// serves where bubblewrap does not work.
    pub(crate) fn find(
        env: &Env,
        own_program: &Path,
        configured: Option<WallChoice>,
    ) -> Result<Sandbox, Failure> {
        let choice = match env.get("YORI_SANDBOX") {
            None => configured,
            Some(name) => Some(name.parse().map_err(|_| {
                Failure::refused(format!("YORI_SANDBOX is `{name}`, which names no sandbox"))
                    .hint("set it to `bubblewrap` or `landlock`, or unset it")
            })?),
        };
        let finder = WallFinder { env, own_program };
        let found = match choice {
            _ if ON_MACOS => finder.seatbelt(),
            Some(WallChoice::Bubblewrap) => finder.bubblewrap(),
            Some(WallChoice::Landlock) => finder.landlock(),
            None => finder.bubblewrap_or_landlock(),
        };
        found.map_err(|why| Failure {
            message: format!("there is no working sandbox ({})", why.message),
            ..why
        })
    }
}

struct WallFinder<'a> {
    env: &'a Env,
    own_program: &'a Path,
}

impl WallFinder<'_> {
    fn bubblewrap_or_landlock(&self) -> Result<Sandbox, Failure> {
        let without_bubblewrap = match self.bubblewrap() {
            Ok(sandbox) => return Ok(sandbox),
            Err(why) => why,
        };
        match self.landlock() {
            Ok(sandbox) => Ok(Sandbox {
                without_bubblewrap: Some(without_bubblewrap),
                ..sandbox
            }),
            Err(why) => Err(Failure {
                message: format!("{}; {}", without_bubblewrap.message, why.message),
                ..without_bubblewrap
            }),
        }
    }

    fn bubblewrap(&self) -> Result<Sandbox, Failure> {
        let Some(program) = self.env.which("bwrap") else {
            return Err(Failure::refused("`bwrap` is not on PATH")
                .hint("install bubblewrap (`sudo apt install bubblewrap`)"));
        };
        let with = |mounter| {
            let program = program.clone();
            self.try_out(Wall::Bubblewrap { program, mounter })
        };
        let found = with(Some(Mounter::OwnProgram))
            .or_else(|_| with(Some(Mounter::Bubblewrap)))
            .or_else(|_| with(None));
        found.map_err(|error| {
            let why = format!("`bwrap` does not work here: {error}");
            let remedy = apparmor::remedy(apparmor::SWITCH.as_ref(), &program, &why);
            Failure::refused(why).hint(remedy.as_deref().unwrap_or(
                "bubblewrap needs user namespaces, which a container has only if it is started with them",
            ))
        })
    }

    fn landlock(&self) -> Result<Sandbox, Failure> {
        let unusable = |why: String| {
            Failure::refused(format!("Landlock does not work here: {why}"))
                .hint("it needs Linux 6.2 or later with Landlock switched on; bubblewrap does not")
        };
        let mut abi = landlock::abi().map_err(unusable)?;
        // The tests set this to try what an older kernel would do.
        if let Some(older) = self.env.get("YORI_LANDLOCK_ABI") {
            abi = abi.min(older.parse().unwrap_or(abi));
        }
        let found = self.try_out(Wall::Landlock { abi });
        found.map_err(|error| unusable(error.to_string()))
    }

    fn seatbelt(&self) -> Result<Sandbox, Failure> {
        let program = PathBuf::from("/usr/bin/sandbox-exec");
        self.try_out(Wall::Seatbelt { program }).map_err(|error| {
            Failure::refused(format!("`sandbox-exec` does not work here: {error}"))
                .hint("it cannot start inside another program's sandbox")
        })
    }

    fn try_out(&self, wall: Wall) -> io::Result<Sandbox> {
        let sandbox = Sandbox {
            wall,
            own_program: self.own_program.into(),
            without_bubblewrap: None,
        };
        let result = self.try_writes(&sandbox);
        tracing::debug!(?sandbox, ?result, "tried the sandbox");
        result.map(|()| sandbox)
    }

    /// Checks that allowed changes succeed in the sandbox and that forbidden ones fail.
    fn try_writes(&self, sandbox: &Sandbox) -> io::Result<()> {
        let temporary = private::temporary_folder()?;
        let [open, closed, lower, upper, work] =
            ["open", "closed", "lower", "upper", "work"].map(|name| temporary.path().join(name));
        for folder in [&open, &closed] {
            std::fs::create_dir(folder)?;
        }
        let mut rules = system::base();
        rules.push(Access::Read(closed.clone()));
        let mut script = "echo > ../closed/file; mkdir .yori-trial".to_owned();
        let mut made = open.join(".yori-trial");
        if sandbox.has_layer() {
            // Making a removed folder again takes extended attributes, which not every disk has.
            std::fs::create_dir_all(lower.join(".yori-trial"))?;
            script.insert_str(0, "rmdir .yori-trial; ");
            made = upper.join(".yori-trial");
            rules.push(Access::Overlay {
                path: open.clone(),
                overlay: Overlay { lower, upper, work },
            });
        } else {
            // Under Landlock this takes the warden, which some kernels keep from a process's memory.
            script.push_str(" && chmod 700 .yori-trial");
            rules.push(Access::Write(open.clone()));
        }
        let launch = Launch {
            program: "/bin/sh".into(),
            args: vec!["-c".into(), script.into()],
            env: self.env.only(&["PATH"]),
            folder: open,
        };
        let policy = SandboxPolicy {
            rules,
            spare_folder: Some(temporary.path().into()),
            ..SandboxPolicy::default()
        };
        let output = sandbox.wrap(&policy, launch)?.command().output()?;
        if closed.join("file").exists() {
            return Err(io::Error::other("it let a forbidden write through"));
        }
        if !output.status.success() || !made.is_dir() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(complaint.trim()));
        }
        Ok(())
    }
}
