//! A scratch machine for one test, and shorthands for scripted turns.

mod model;
mod sandboxes;
mod strict;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};
use yori_code::testing::{Call, clip};
pub use yori_code::testing::{Request, Turn};

pub use self::model::{Answer, Model};
pub(crate) use self::sandboxes::needs_sandbox;
pub use self::sandboxes::{has_sandbox, under_landlock};

pub const BINARY: &str = env!("CARGO_BIN_EXE_yori-code");
pub const WIRES: [&str; 4] = ["gemini", "sdk", "openai", "ollama:local"];

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[expect(
    clippy::disallowed_methods,
    reason = "tests are told where outside programs and files are"
)]
pub fn outer_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Adds to what the test harness shows if the test fails.
#[expect(clippy::disallowed_macros, reason = "the harness captures only these")]
fn show_on_failure(text: &str) {
    eprintln!("{text}");
}

pub struct World {
    folder: tempfile::TempDir,
    pub env: BTreeMap<String, String>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> World {
        let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let mut world = World {
            folder,
            env: BTreeMap::new(),
        };
        for name in ["workspace", "home", "bin", "tmp"] {
            std::fs::create_dir(world.folder.path().join(name)).unwrap();
        }
        world.set("HOME", world.outside("home").display());
        world.set("TMPDIR", world.outside("tmp").display());
        world.set(
            "PATH",
            format!("{}:/usr/bin:/bin", world.outside("bin").display()),
        );
        world
    }

    pub fn with(files: &[(&str, &str)]) -> World {
        let world = World::new();
        for (path, content) in files {
            world.write(path, content);
        }
        world
    }

    /// Puts the programs that `.ci/run` installs on the PATH.
    pub fn installed(mut self) -> World {
        let folders = ["target/agents/node_modules/.bin", "target/venv/bin"].map(|folder| {
            project(folder)
                .canonicalize()
                .expect("run .ci/install first")
                .display()
                .to_string()
        });
        let mut folders = Vec::from(folders);
        if let Ok(newer_node) = project("target/agents/nodejs/bin").canonicalize() {
            folders.insert(0, newer_node.display().to_string());
        }
        self.set(
            "PATH",
            self.env["PATH"].replacen(':', &format!(":{}:", folders.join(":")), 1),
        );
        self
    }

    /// Lends it this machine's toolchains and downloaded crates.
    pub fn with_cargo(&mut self) {
        let home = outer_variable("HOME").unwrap();
        for (name, default) in [
            ("CARGO_HOME", ".cargo"),
            ("RUSTUP_HOME", ".rustup"),
            ("PYENV_ROOT", ".pyenv"),
        ] {
            self.set(
                name,
                outer_variable(name).unwrap_or(format!("{home}/{default}")),
            );
        }
        self.set(
            "PATH",
            format!("{}:{}/bin", self.env["PATH"], self.env["CARGO_HOME"]),
        );
        self.set("CARGO_NET_OFFLINE", "true");
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.outside("workspace").join(path)
    }

    pub fn outside(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    pub fn chmod(&self, path: &str, mode: u32) {
        std::fs::set_permissions(self.path(path), PermissionsExt::from_mode(mode)).unwrap();
    }

    /// A shell script on the PATH.
    pub fn program(&self, name: &str, script: &str) {
        // Written by a child, since a file that this process holds open while it forks cannot be run.
        let status = Command::new("/bin/sh")
            .args([
                "-c",
                "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\"; chmod +x \"$0\"",
            ])
            .arg(self.outside("bin").join(name))
            .arg(script)
            .status();
        assert!(status.unwrap().success());
    }

    pub fn config(&self, text: &str) {
        self.write("../home/.config/yori-code/config.toml", text);
    }

    /// A capability `name` with this contract and no inputs.
    pub fn capability(&self, name: &str, contract: &str) {
        let manifest = format!(
            "name = \"{name}\"\ndescription = \"d\"\nprompt.user = \"Go.\"\n[contract]\n{contract}\n"
        );
        self.write(&format!("capabilities/{name}.toml"), manifest);
    }

    pub fn other(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(self.path(""));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        show_on_failure(&format!("$ yori-code {}", clip(line, 1000)));
        let mut command = self.other(BINARY);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    pub fn run_with_stdin(&self, line: &str, input: &str) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        child.wait_with_output().unwrap().into()
    }

    /// Runs with `--json`, and checks the envelope against its schema and the exit code.
    pub fn envelope(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).envelope()
    }

    /// The flag that plays these turns.
    pub fn replay(&self, turns: &[Turn]) -> String {
        let path = self.outside(&format!("script-{}.json", fastrand::u64(..)));
        std::fs::write(&path, json!({"turns": turns}).to_string()).unwrap();
        format!("--replay {}", path.display())
    }

    /// Makes each call in a turn of its own. Gives the envelope, and what the model was told of each.
    pub fn calls(&mut self, line: &str, calls: &[(&str, Value)]) -> (Value, Vec<String>) {
        let model = self.script(
            calls
                .iter()
                .map(|(tool, arguments)| call(tool, arguments.clone()))
                .chain([say("Done.")])
                .collect(),
        );
        let envelope = self.envelope(&format!("{line} --backend openai --max-turns 200"));
        let last = model
            .requests()
            .pop()
            .unwrap_or_else(|| panic!("no request: {envelope:#}"));
        let results = last.history().iter().filter(|turn| turn["role"] == "tool");
        (
            envelope,
            results
                .map(|turn| turn["content"].as_str().unwrap().into())
                .collect(),
        )
    }

    pub fn git(&self, line: &str) -> String {
        let ran = self.try_git(line);
        assert_eq!(ran.code, 0, "git {line}: {}", ran.stderr);
        ran.stdout
    }

    pub fn try_git(&self, line: &str) -> Ran {
        let identity = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "init.defaultBranch=main",
            // After a commit it would go on in the background, and change `.git` under the test.
            "-c",
            "maintenance.auto=false",
        ];
        self.other("git")
            .args(identity)
            .args(shlex::split(line).unwrap())
            .output()
            .unwrap()
            .into()
    }

    pub fn commit(&self) {
        for line in ["init -q", "add -A", "commit -q --allow-empty -m change"] {
            self.git(line);
        }
    }

    /// Every path of the workspace with its mode and its content or target.
    pub fn tree(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let (mut tree, mut pending) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(folder) = pending.pop() {
            for path in std::fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                let metadata = path.symlink_metadata().unwrap();
                pending.extend(metadata.is_dir().then(|| path.clone()));
                let content = path
                    .read_link()
                    .map(|target| target.into_os_string().into_encoded_bytes())
                    .or_else(|_| std::fs::read(&path));
                tree.insert(
                    path.strip_prefix(self.path("")).unwrap().into(),
                    (metadata.permissions().mode(), content.unwrap_or_default()),
                );
            }
        }
        tree
    }

    /// The processes whose environment or command line names this world.
    pub fn processes(&self) -> Vec<String> {
        let read = |process: &Path, file| {
            String::from_utf8_lossy(&std::fs::read(process.join(file)).unwrap_or_default())
                .into_owned()
        };
        let own = self.folder.path().to_str().unwrap();
        let processes = std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        processes
            .filter(|process| {
                read(process, "environ").contains(own) || read(process, "cmdline").contains(own)
            })
            .map(|process| read(&process, "cmdline"))
            .collect()
    }

    pub fn assert_nothing_left(&self) {
        wait_until("the processes end", || self.processes().is_empty());
        let left: Vec<_> = std::fs::read_dir(self.outside("tmp"))
            .unwrap()
            .flatten()
            .map(|entry| entry.file_name())
            .filter(|name| name.to_string_lossy().starts_with("yori-"))
            .collect();
        assert!(left.is_empty(), "temporary folders are left: {left:?}");
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        for (name, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
            if !bytes.is_empty() {
                let text = String::from_utf8_lossy(bytes);
                show_on_failure(&format!("[{name}] {}", clip(text.trim_end(), 4000)));
            }
        }
        if !output.status.success() {
            show_on_failure(&format!("[{}]", output.status));
        }
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert_has(&format!("{}{}", self.stdout, self.stderr), text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn envelope(&self) -> Value {
        let envelope = self.json();
        assert_meets(&envelope, &project("schemas/envelope.json"));
        let codes = [
            ("ok", 0),
            ("failed", 1),
            ("refused", 2),
            ("violation", 4),
            ("interrupted", 130),
        ];
        assert_eq!(
            self.code,
            codes
                .iter()
                .find(|(status, _)| envelope["status"] == *status)
                .map_or(3, |(_, code)| *code),
            "{envelope:#}"
        );
        envelope
    }
}

#[track_caller]
pub fn assert_meets(value: &Value, schema: &Path) {
    let schema = serde_json::from_slice(&std::fs::read(schema).unwrap()).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let errors: Vec<_> = validator
        .iter_errors(value)
        .map(|error| format!("{}: {error}", error.instance_path()))
        .collect();
    assert!(errors.is_empty(), "{errors:#?}");
}

#[track_caller]
pub fn assert_has(whole: &(impl ToString + ?Sized), piece: &str) {
    assert!(
        whole.to_string().contains(piece),
        "{piece:?} is not in:\n{}",
        clip(&whole.to_string(), 6000)
    );
}

#[track_caller]
pub fn assert_lacks(whole: &(impl ToString + ?Sized), piece: &str) {
    assert!(
        !whole.to_string().contains(piece),
        "{piece:?} is in:\n{}",
        clip(&whole.to_string(), 6000)
    );
}

/// Checks the status, and that the error's message or hint has the text.
#[track_caller]
pub fn assert_ends(envelope: &Value, status: &str, text: &str) {
    assert_eq!(envelope["status"], status, "{envelope:#}");
    assert_has(&envelope["error"], text);
}

#[track_caller]
pub fn assert_ok(envelope: &Value) {
    assert_eq!(envelope["status"], "ok", "{envelope:#}");
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Tries a test of a time limit with a short one, and with longer ones if this machine was too
/// slow to get far enough within it.
#[track_caller]
pub fn with_enough_seconds(got_far_enough: impl FnMut(u64) -> bool) {
    assert!(
        [2, 10, 60].into_iter().any(got_far_enough),
        "no time limit was long enough"
    );
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

pub fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

pub fn say(text: &str) -> Turn {
    Turn::saying(text)
}

pub fn call(tool: &str, arguments: Value) -> Turn {
    Turn::calling(vec![Call::new(tool, &arguments)])
}

pub fn together(turns: &[Turn]) -> Turn {
    Turn::calling(turns.iter().flat_map(|turn| turn.calls.clone()).collect())
}

pub fn submit(findings: &[Value]) -> Turn {
    call("submit", json!({"findings": findings}))
}

pub fn finding(file: &str, line: usize, quote: &str, severity: &str, title: &str) -> Value {
    json!({"file": file, "line": line, "quote": quote, "severity": severity, "title": title, "detail": title})
}

pub fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({"path": path}))
}

pub fn shell(command: &str) -> (&'static str, Value) {
    ("shell_exec", json!({"command": command}))
}

/// A private key whose body says `canary`.
pub fn canary_key() -> String {
    format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        "canary".repeat(11)
    )
}
