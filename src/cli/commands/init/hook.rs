//! Setting up the hook that validates manifests. It never replaces a hook of the user's.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::base::file::read_text_if_present;
use crate::cli::context::Context;
use crate::config::Host;
use crate::document;
use crate::types::Failure;
use crate::workspace::{real_path, repository_root};

const COMMAND: &str = "yori-code validate";
const ENTRY: &str = "\
- repo: local
  hooks:
    - id: yori-code-validate
      name: yori-code validate
      entry: COMMAND
      language: system
      pass_filenames: false
      always_run: true";

/// Gives the file that holds the hook.
pub(crate) fn install(
    context: &Context,
    host: &Host,
    notices: &mut Vec<String>,
) -> Result<PathBuf, Failure> {
    let top = repository_root(context.workspace.root()).ok_or_else(|| {
        Failure::refused("the hook needs a git repository").hint("run `git init` first")
    })?;
    let script = context.workspace.git().hooks_folder()?.join("pre-commit");
    // A hook runs at the top of the repository.
    let mut command = String::from(COMMAND);
    if let Ok(below) = context.workspace.root().strip_prefix(top)
        && below != Path::new("")
    {
        let below = below.to_string_lossy();
        command += &format!(" -C {}", shlex::try_quote(&below).unwrap_or_default());
    }
    let config = top.join(".pre-commit-config.yaml");
    if !config.exists() {
        let command = format!("{command} --staged");
        let mut own_folders = context
            .workspace
            .git_folder()
            .into_iter()
            .chain([top.into()]);
        if !own_folders.any(|own| real_path(&script).starts_with(real_path(&own))) {
            let refusal = Failure::refused(format!(
                "{} is the hook of other repositories too",
                script.display()
            ));
            return Err(refusal.hint(format!(
                "if you want it in all of them, add this line to it: {command} || exit"
            )));
        }
        write_script(&script, &command, &host.program)?;
        return Ok(script);
    }
    if !document::read_source(&config, document::MAX_BYTES)?
        .text
        .contains("yori-code-validate")
    {
        let entry = ENTRY.replace("COMMAND", &command);
        let refusal = Failure::refused("this repository's hooks are run by pre-commit");
        return Err(refusal.hint(format!(
            "add this to `repos` in {}, and run `pre-commit install`:\n{entry}",
            context.shown(&config)
        )));
    }
    if !script.exists() {
        notices.push("run `pre-commit install` to switch the hook on".into());
    }
    Ok(config)
}

fn write_script(script: &Path, command: &str, program: &Path) -> Result<(), Failure> {
    let existing =
        read_text_if_present(script).map_err(|error| Failure::refused(error.to_string()))?;
    if let Some(existing) = existing {
        let runs_it = |line: &str| {
            line.split('#')
                .next()
                .is_some_and(|code| code.contains(command))
        };
        if existing.lines().any(runs_it) {
            return Ok(());
        }
        let refusal = Failure::refused(format!("{} is there already", script.display()));
        return Err(refusal.hint(format!("add this line to it: {command} || exit")));
    }
    // An editor's git may not have the PATH of the user's shell.
    let folder = program.parent().unwrap_or(program).to_string_lossy();
    let folder = shlex::try_quote(&folder).unwrap_or_default();
    let write = || {
        std::fs::create_dir_all(script.parent().unwrap_or(script))?;
        let mut file = std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o777)
            .open(script)?;
        write!(file, "#!/bin/sh\nPATH=\"$PATH\":{folder}\nexec {command}\n")
    };
    write().map_err(|error| Failure::cannot_write(script.display(), &error))
}
