//! A whole job on a real package: searches, reads, edits and commands, scripted alike for
//! yori-code, Claude Code and Codex, each with its own tools.

use std::path::Path;

use serde_json::json;
use yori_code::testing::{Request, StandIn, Turn};

use super::bench::{Bench, Measure, call, median};
use super::table::{kb, row, time_row};

const ROUNDS: usize = 7;
const INSTRUCTION: &str = "'Make the change, and check it'";
/// The last command of each job prints this, and only if the edits were made.
const PROOF: &str = "PROOF-42";

#[derive(Clone, Copy)]
enum Step {
    Search(&'static str),
    /// A path, its first line, and how many lines.
    Read(&'static str, usize, usize),
    /// A path, a whole line of it, and the line that replaces that.
    Edit(&'static str, &'static str, &'static str),
    Run(&'static str),
}

const REQUESTS: &[Step] = &[
    Step::Search("dotted_netmask"),
    Step::Read("requests/utils.py", 700, 120),
    Step::Run("python3 -B -m tabnanny requests/utils.py"),
    Step::Edit(
        "requests/utils.py",
        "    bits = 0xFFFFFFFF ^ (1 << 32 - mask) - 1",
        "    bits = 0xFFFFFFFF ^ ((1 << (32 - mask)) - 1)",
    ),
    Step::Search("address_in_network"),
    Step::Read("requests/sessions.py", 280, 60),
    Step::Run("grep -qF '(32 - mask)' requests/utils.py && echo PROOF-$((6 * 7))"),
];

const PYGMENTS: &[Step] = &[
    Step::Search("get_choice_opt"),
    Step::Read("pygments/util.py", 1, 320),
    Step::Read("pygments/filters/__init__.py", 660, 120),
    Step::Run("python3 -B -m pygments -l python -f null pygments/util.py | tail -n 20"),
    Step::Edit(
        "pygments/util.py",
        "    elif string.lower() in ('1', 'yes', 'true', 'on'):",
        "    elif string.lower() in ('1', 'y', 'yes', 'true', 'on'):",
    ),
    Step::Edit(
        "pygments/util.py",
        "    elif string.lower() in ('0', 'no', 'false', 'off'):",
        "    elif string.lower() in ('0', 'n', 'no', 'false', 'off'):",
    ),
    Step::Search("OptionError"),
    Step::Run(
        "python3 -B -c \"from pygments.util import get_bool_opt as g; \
         print('PROOF-%d' % (41 + g({'a': 'y'}, 'a') + g({'a': 'n'}, 'a')))\"",
    ),
];

impl Step {
    fn for_us(self) -> Turn {
        match self {
            Step::Search(pattern) => call("grep_simple", json!({"pattern": pattern})),
            Step::Read(path, offset, limit) => call(
                "read_file",
                json!({"path": path, "offset": offset, "limit": limit}),
            ),
            Step::Edit(path, old, new) => {
                call("edit_file", json!({"path": path, "old": old, "new": new}))
            }
            Step::Run(command) => call("shell_exec", json!({"command": command})),
        }
    }

    fn for_claude(self, root: &Path, request: &Request) -> Turn {
        match self {
            Step::Search(pattern) if request.tools().contains(&"Grep".into()) => call(
                "Grep",
                json!({"pattern": pattern, "output_mode": "content"}),
            ),
            Step::Read(path, offset, limit) => call(
                "Read",
                json!({"file_path": root.join(path), "offset": offset, "limit": limit}),
            ),
            Step::Edit(path, old, new) => call(
                "Edit",
                json!({"file_path": root.join(path), "old_string": old, "new_string": new}),
            ),
            Step::Search(_) | Step::Run(_) => call("Bash", json!({"command": self.as_command()})),
        }
    }

    /// Codex does everything through its shell.
    fn as_command(self) -> String {
        match self {
            Step::Search(pattern) => format!("rg -n {pattern} ."),
            Step::Read(path, offset, limit) => {
                format!("sed -n {offset},{}p {path}", offset + limit - 1)
            }
            Step::Edit(path, old, new) => format!(
                "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nEOF"
            ),
            Step::Run(command) => command.into(),
        }
    }
}

/// A repository that holds one of the packages that `.ci/install` put in `target/venv`, and a model
/// that plays the steps for whichever program asks.
fn prepare(package: &str, steps: &'static [Step]) -> (Bench, StandIn) {
    let mut bench = Bench::new();
    let copy = format!(
        "cp -r {}/target/venv/lib/*/site-packages/{package} . && echo __pycache__ > .gitignore \
         && git init -q && git add -A && git -c user.name=b -c user.email=b@example.com commit -qm a",
        env!("CARGO_MANIFEST_DIR")
    );
    let copied = bench.command("sh -c").arg(copy).status().unwrap();
    assert!(copied.success(), "run .ci/install first");
    let root = bench.path("");
    let model = bench.model(move |request| {
        let has_tool = |name: &str| request.tools().iter().any(|tool| tool.ends_with(name));
        match steps.get(request.turn()) {
            Some(step) if has_tool("grep_simple") => step.for_us(),
            Some(step) if has_tool("Bash") => step.for_claude(&root, request),
            Some(step) => call("exec_command", json!({"cmd": step.as_command()})),
            None if request.body.to_string().contains(PROOF) => Turn::saying("Done."),
            None => Turn::saying("The proof did not come."),
        }
    });
    (bench, model)
}

fn compare(package: &str, steps: &'static [Step]) {
    let (bench, model) = prepare(package, steps);
    let provider = format!(
        "model_providers.local={{name=\"local\",base_url=\"{}/v1\",env_key=\"OPENAI_API_KEY\",wire_api=\"responses\"}}",
        model.url()
    );
    let lines = [
        format!("yori-code task {INSTRUCTION} --backend sdk"),
        format!("claude -p {INSTRUCTION} --permission-mode acceptEdits --allowedTools Bash"),
        format!(
            "codex exec --ephemeral -s workspace-write --disable plugins --disable apps \
             -c analytics.enabled=false -c approval_policy=never -c model_provider=local \
             -c '{provider}' -m gpt-5.5 {INSTRUCTION}"
        ),
    ];
    let mut times = [const { Vec::new() }; 3];
    let mut bytes = [0; 3];
    // The first round only warms the caches.
    for round in 0..=ROUNDS {
        for (program, line) in lines.iter().enumerate() {
            bench.job("git checkout -q .", "").run();
            let earlier = model.requests().len();
            let ms = bench.job(line, "Done.").run();
            let requests = model.requests().split_off(earlier);
            bytes[program] = requests.iter().map(|request| request.bytes).sum();
            if round > 0 {
                times[program].push(ms);
            }
        }
    }

    let [ours, claude, codex] = times.map(|times| Measure {
        ms: median(times),
        mib: 0.0,
    });
    let work = format!("A job of {} calls on `{package}`", steps.len());
    if claude.ms < codex.ms {
        time_row(&work, [ours, claude], "`claude -p`", 0.5);
    } else {
        time_row(&work, [ours, codex], "`codex exec`", 0.5);
    }
    let (least, peer) = (bytes[1], "`claude -p`").min((bytes[2], "`codex exec`"));
    let ratio = bytes[0] as f64 / least as f64;
    row(
        "Sent for it",
        &kb(bytes[0]),
        &format!("{peer}: {}", kb(least)),
        Some(ratio),
        "at most 0.5",
        ratio <= 0.5,
    );
}

pub fn two_jobs() {
    compare("requests", REQUESTS);
    compare("pygments", PYGMENTS);
}
