//! What a command gets of a file of the workspace: nothing, the file as it is, or a masked copy.

use std::fs::File;
use std::io::{self, Read};

use encoding_rs::Encoding;

use super::secrets::{holds_tool_settings, without_credentials};
use super::{Barrier, MAX_FILE_BYTES, RelPath, Rules, View};
use crate::base::text::sha256;

/// A masked copy is made in memory, so a larger file with a secret is hidden.
const MAX_MASKED_BYTES: u64 = 256 << 20;
/// So much of one piece of a large file is searched again with the next. No secret is longer.
const OVERLAP_BYTES: usize = 32 << 10;

#[derive(Debug, PartialEq)]
pub(crate) enum CommandCopy {
    Hidden(Barrier),
    AsItIs,
    Masked(Vec<u8>),
}

impl View {
    /// Judges a regular file of the real workspace. One that is committed and unchanged is not read.
    pub(crate) fn for_commands(&self, path: &RelPath) -> io::Result<CommandCopy> {
        match self.is_searched_for_commands(path) {
            Ok(true) => self.searched(path),
            Ok(false) => Ok(CommandCopy::AsItIs),
            Err(barrier) => Ok(CommandCopy::Hidden(barrier)),
        }
    }

    /// Whether what a command gets of the file depends on its content. If not, the command gets it
    /// as it is, or the barrier hides it.
    pub(crate) fn is_searched_for_commands(&self, path: &RelPath) -> Result<bool, Barrier> {
        let (path, secrets) = (path.as_ref(), &self.rules.secrets);
        match self.rules.may_read(path, false) {
            Ok(()) => Ok(!secrets.needs_no_masks(path)),
            Err(Barrier::Secret) if secrets.is_package_data(path) => {
                self.rules.is_in_scope(path, false).and(Ok(false))
            }
            Err(Barrier::Secret) if holds_tool_settings(path) => {
                self.rules.is_in_scope(path, false).and(Ok(true))
            }
            Err(barrier) => Err(barrier),
        }
    }

    /// A hash of all that decides a searched file's copy, other than the file itself.
    pub(crate) fn commands_fingerprint(&self) -> String {
        let Rules {
            secrets, encodings, ..
        } = &*self.rules;
        let version = env!("CARGO_PKG_VERSION");
        sha256(format!(
            "{version} {} {:?}",
            secrets.fingerprint(),
            encodings.declared()
        ))
    }

    /// These bytes of a file with their secrets masked, or `None` if a command may have them as
    /// they are.
    pub(crate) fn masked_copy(&self, path: &RelPath, bytes: &[u8]) -> Option<Vec<u8>> {
        let (decoded, secrets) = (self.decode(path, bytes), &self.rules.secrets);
        if holds_tool_settings(path.as_ref()) && secrets.is_hidden_secret(path.as_ref(), false) {
            let settings = without_credentials(&decoded.text);
            return Some(secrets.mask(&settings).as_bytes().into());
        }
        if self.is_binary(path.as_ref(), bytes) {
            return None;
        }
        let masked = secrets.mask_for_commands(path.as_ref(), &decoded.text);
        if masked.masks.is_empty() {
            return None;
        }
        // The copy is never written back, so it need not keep the bytes that do not decode. It has
        // another such byte in their place, or the tools could not tell that its text is not exact.
        Some(decoded.encode(&masked.text).unwrap_or_else(|_| {
            let pieces: Vec<_> = masked.text.split('\u{fffd}').map(str::as_bytes).collect();
            pieces.join(&0xff)
        }))
    }

    /// What a command gets of a readable file, by its content.
    pub(crate) fn searched(&self, path: &RelPath) -> io::Result<CommandCopy> {
        const START_BYTES: u64 = 64 << 10;
        let mut bytes = self.tree.read(path, START_BYTES)?;
        if self.is_binary(path.as_ref(), &bytes) && !holds_tool_settings(path.as_ref()) {
            return Ok(CommandCopy::AsItIs);
        }
        if bytes.len() as u64 == START_BYTES {
            let file = File::open(self.tree.workspace().root().join(path))?;
            let length = file.metadata()?.len();
            if length > MAX_FILE_BYTES && !self.holds_a_secret(path, file)? {
                return Ok(CommandCopy::AsItIs);
            }
            if length > MAX_MASKED_BYTES {
                return Ok(CommandCopy::Hidden(Barrier::Secret));
            }
            bytes = self.tree.read(path, MAX_MASKED_BYTES)?;
        }
        Ok(self
            .masked_copy(path, &bytes)
            .map_or(CommandCopy::AsItIs, CommandCopy::Masked))
    }

    /// Searches a large file piece by piece.
    fn holds_a_secret(&self, path: &RelPath, mut file: File) -> io::Result<bool> {
        let mut piece = Vec::new();
        while (&mut file).take(1 << 20).read_to_end(&mut piece)? > 0 {
            let found = self.rules.secrets.find(&self.decode(path, &piece).text);
            if found.iter().any(|secret| !secret.is_doubtful) {
                return Ok(true);
            }
            // The byte-order mark stays in front, since it says how the next piece is encoded.
            let mark = Encoding::for_bom(&piece).map_or(0, |(_, length)| length);
            piece.drain(mark..piece.len().saturating_sub(OVERLAP_BYTES).max(mark));
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::test_support::TestFolder;

    const LOGIN: &str = "password = 'Zq81xLm9Rt4Vw2Kp'\n";

    fn copy(view: &View, path: &str) -> CommandCopy {
        view.for_commands(&RelPath::new(path).unwrap()).unwrap()
    }

    fn masked(view: &View, path: &str) -> String {
        match copy(view, path) {
            CommandCopy::Masked(bytes) => String::from_utf8(bytes).unwrap(),
            other => panic!("{path} is {other:?}"),
        }
    }

    #[test]
    fn a_command_gets_what_a_commit_holds_as_it_is() {
        let fixtures = [
            "a.py",
            "tests/tls.key",
            "tests/.ssh/id_rsa",
            ".env.test",
            "examples/a/.env",
        ];
        let others = ["edited.py", "local.py", ".env", "tests/edited.key"];
        let files: Vec<_> = fixtures
            .iter()
            .chain(&others)
            .map(|path| (*path, LOGIN))
            .collect();
        let folder = TestFolder::repository(&files);
        folder.git("update-index --skip-worktree local.py");
        folder.write("edited.py", &format!("{LOGIN}print(1)\n"));
        folder.write("copied.py", LOGIN);
        folder.write("local.py", &format!("{LOGIN}token = 'hunter22'\n"));
        folder.write("tests/edited.key", "password: hunter22");
        folder.write("tests/new.key", "mine");
        let view = folder.view();
        for path in fixtures.into_iter().chain(["edited.py", "copied.py"]) {
            assert_eq!(copy(&view, path), CommandCopy::AsItIs, "{path}");
        }
        assert!(masked(&view, "local.py").starts_with(&format!("{LOGIN}token = 'MASKED_")));
        assert!(!masked(&view, "tests/edited.key").contains("hunter22"));
        for path in [".env", "tests/new.key"] {
            assert_eq!(
                copy(&view, path),
                CommandCopy::Hidden(Barrier::Secret),
                "{path}"
            );
        }
    }

    #[test]
    fn of_what_git_ignores_a_command_gets_only_what_a_build_needs() {
        let folder =
            TestFolder::repository(&[("run.sh.in", ""), ("lib/a.rb", ""), (".gitignore", "")]);
        folder.write(".gitignore", "*\n");
        let needed = [
            "Makefile",
            "gen.c",
            "run.sh",
            "libtool",
            "build/a.json",
            "env/a.txt",
        ];
        let private = ["token.txt", "lib/local.yml", "env.sh", "notes"];
        for path in needed.iter().chain(&private) {
            folder.write(path, "#!/bin/sh\npass=dlopen\n");
        }
        for path in ["libtool", "env.sh"] {
            std::fs::set_permissions(folder.path(path), PermissionsExt::from_mode(0o755)).unwrap();
        }
        folder.write("env/pyvenv.cfg", "");
        folder.write("dist/.env", LOGIN);
        folder.write("local.py", "PASSWORD = 'sunshine'\n");
        folder.write("database.yml", "password: sunshine\n");
        let view = folder.view();
        for path in needed {
            assert_eq!(copy(&view, path), CommandCopy::AsItIs, "{path}");
        }
        for path in private {
            assert_eq!(
                copy(&view, path),
                CommandCopy::Hidden(Barrier::Private),
                "{path}"
            );
        }
        for path in ["local.py", "database.yml"] {
            assert!(!masked(&view, path).contains("sunshine"), "{path}");
        }
        assert_eq!(
            copy(&view, "dist/.env"),
            CommandCopy::Hidden(Barrier::Secret)
        );
        assert!(
            !view
                .rules
                .secrets
                .is_private("made-by-the-run.xml".as_ref())
        );
    }
}
