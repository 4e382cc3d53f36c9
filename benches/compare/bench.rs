//! A scratch machine, and timing of whole processes on it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};
use yori_code::testing::{Call, Request, StandIn, Turn, clip};

const YORI: &str = env!("CARGO_BIN_EXE_yori-code");

pub struct Bench {
    folder: tempfile::TempDir,
    pub variables: Vec<(&'static str, String)>,
}

/// A command, and a text that its output must hold, so that no failure is timed.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub bench: &'a Bench,
    pub line: &'a str,
    pub expected: &'a str,
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub ms: f64,
    pub mib: f64,
}

impl Bench {
    pub fn new() -> Bench {
        let bench = Bench {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        };
        for name in ["workspace", "home", "tmp"] {
            std::fs::create_dir(bench.folder.path().join(name)).unwrap();
        }
        bench
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join("workspace").join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    /// Only the last file holds `needle`.
    pub fn with_files(count: usize) -> Bench {
        let bench = Bench::new();
        for number in 0..count {
            let (path, text) = source_file(number);
            bench.write(
                &path,
                text + if number + 1 == count { "needle\n" } else { "" },
            );
        }
        bench
    }

    pub fn add_node_modules(&self, files: usize) {
        for number in 0..files {
            let path = format!("node_modules/p{}/f{number}.js", number / 10);
            self.write(&path, "module.exports = 1;\n");
        }
    }

    /// A command line that starts in the workspace, from an empty environment.
    pub fn command(&self, line: &str) -> Command {
        let installed = ["agents/node_modules/.bin", "venv/bin", "conda/bin"].map(|folder| {
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("target")
                .join(folder)
        });
        let path = std::env::join_paths(
            installed
                .into_iter()
                .chain(["/usr/bin", "/bin"].map(PathBuf::from)),
        )
        .unwrap();
        let mut words = shlex::split(line).unwrap();
        if let Some(program) = words.iter_mut().find(|word| *word == "yori-code") {
            *program = YORI.into();
        }
        let mut command = Command::new(
            which::which_in(&words[0], Some(&path), "/").expect("run .ci/install first"),
        );
        command
            .args(&words[1..])
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env_clear()
            .envs(self.variables.clone());
        command
            .env("PATH", path)
            .env("HOME", self.folder.path().join("home"))
            // aichat leaves a file there each time.
            .env("TMPDIR", self.folder.path().join("tmp"))
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        command
    }

    pub fn model(&mut self, answer: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> StandIn {
        let model =
            StandIn::start(move |request, stream| request.reply(&answer(request), stream)).unwrap();
        self.variables = model.variables();
        model
    }

    pub fn script(&self, turns: &[Turn]) {
        self.write("../script.json", json!({"turns": turns}).to_string());
    }

    pub fn job<'a>(&'a self, line: &'a str, expected: &'a str) -> Job<'a> {
        Job {
            bench: self,
            line,
            expected,
        }
    }
}

impl Job<'_> {
    /// Gives the milliseconds, and stderr.
    fn run_under(&self, prefix: &str) -> (f64, String) {
        let mut command = self.bench.command(&format!("{prefix}{}", self.line));
        let start = Instant::now();
        let output = command.output().unwrap();
        let ms = ms_since(start);
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(
            output.status.success() && stdout.contains(self.expected),
            "{}: {}{stderr}",
            self.line,
            clip(&stdout, 4000)
        );
        (ms, stderr)
    }

    pub fn run(&self) -> f64 {
        self.run_under("").0
    }
}

/// Runs the jobs in turn, after one round that warms caches and measures peak memory.
pub fn in_turn<const N: usize>(rounds: usize, jobs: [Job; N]) -> [Measure; N] {
    // Or the disk would still be writing the workspace while the jobs are timed.
    rustix::fs::sync();
    let peaks = jobs.map(|job| {
        job.run_under("time -f %M ")
            .1
            .lines()
            .last()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    });
    let times: Vec<_> = (0..rounds).map(|_| jobs.map(|job| job.run())).collect();
    std::array::from_fn(|job| Measure {
        ms: median(times.iter().map(|round| round[job]).collect()),
        mib: peaks[job],
    })
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

/// The path and the text of a file of 40 lines. There are a hundred to a folder.
pub fn source_file(number: usize) -> (String, String) {
    let line = |line| format!("let value_{line} = compute({number}, {line});\n");
    (
        format!("d{}/f{number}.rs", number / 100),
        (0..40).map(line).collect(),
    )
}

pub fn call(tool: &str, arguments: Value) -> Turn {
    Turn::calling(vec![Call::new(tool, &arguments)])
}

pub fn no_findings(_: &Request) -> Turn {
    call("submit", json!({"findings": []}))
}
