//! One instruction over many files: an edit and a check for each.

use std::time::Duration;

use serde_json::json;
use yori_code::testing::{Request, StandIn, Turn};

use super::bench::{Bench, Measure, call, in_turn};
use super::table::{memory_row, time_row};

const JOBS: usize = 8;
const ITEMS: usize = 60;
const REPLY_TIME: Duration = Duration::from_millis(500);
/// Each item reads its file, edits it and answers.
const REQUESTS_PER_ITEM: usize = 3;
const DEPENDENCY_FILES: usize = 10_000;

const MIGRATE: &str = "sh -c 'git checkout -q . && \"$0\" migrate \"Use the new call\" src \
                       --check \"grep -q new \\$1\" --backend sdk' yori-code";

/// What a team would write without us. Each item gets a worktree with the dependencies, and its
/// change comes back as a patch.
const SCRIPT: &str = r#"
set -e
file=$1
tree=$(mktemp -d)
flock ../lock git worktree add -q --detach "$tree"
cp -a node_modules "$tree"
(cd "$tree" && claude -p "Use the new call. Do this in $file only. Folder: $tree;" --permission-mode acceptEdits && grep -q new "$file")
git -C "$tree" diff | flock ../lock git apply
rm -rf "$tree"
"#;

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

fn reply(request: &Request) -> Turn {
    let sent = request.body.to_string();
    let Some(file) = between(&sent, "Do this in ", " only.") else {
        return Turn::saying("Done.");
    };
    match (between(&sent, "Folder: ", ";"), request.turn()) {
        (None, 0) => call("read_file", json!({"path": file})),
        (None, 1) => call(
            "edit_file",
            json!({"path": file, "old": "old", "new": "new"}),
        ),
        (Some(folder), 0) => call("Read", json!({"file_path": format!("{folder}/{file}")})),
        (Some(folder), 1) => {
            let path = format!("{folder}/{file}");
            call(
                "Edit",
                json!({"file_path": path, "old_string": "old", "new_string": "new"}),
            )
        }
        _ => Turn::saying("Done."),
    }
}

fn project(items: usize, reply_time: Duration) -> (Bench, StandIn) {
    let mut bench = Bench::new();
    for number in 0..items {
        bench.write(&format!("src/f{number}.js"), format!("old({number});\n"));
    }
    bench.add_node_modules(DEPENDENCY_FILES);
    bench.write(".gitignore", "node_modules\n");
    bench.write(
        "capabilities/migrate.toml",
        include_str!("../../examples/capabilities/migrate.toml"),
    );
    bench.write(
        "capabilities/migrate-one.toml",
        include_str!("../../examples/capabilities/migrate-one.toml"),
    );
    bench.write("../item.sh", SCRIPT);
    let commit = "sh -c 'git init -q && git add -A && git -c user.name=b -c user.email=b@example.com commit -qm start'";
    bench.job(commit, "").run();
    let model = bench.model(move |request| {
        std::thread::sleep(reply_time);
        reply(request)
    });
    (bench, model)
}

pub fn many_items() {
    let (bench, _model) = project(ITEMS, REPLY_TIME);
    let script = format!(
        "sh -c 'git checkout -q . && ls src/* | xargs -P {JOBS} -n 1 sh ../item.sh && git diff --shortstat'"
    );
    let [all_kept, all_changed] = [
        format!("{ITEMS} of {ITEMS}"),
        format!("{ITEMS} files changed"),
    ];
    let [ours, script] = in_turn(
        1,
        [
            bench.job(MIGRATE, &all_kept),
            bench.job(&script, &all_changed),
        ],
    );
    let in_sequence = ITEMS.div_ceil(JOBS) * REQUESTS_PER_ITEM;
    let model = Measure {
        ms: REPLY_TIME.as_secs_f64() * 1000.0 * in_sequence as f64,
        ..ours
    };
    time_row(
        "Fan-out: 60 items at 8 jobs",
        [ours, model],
        "the model's own time",
        1.3,
    );
    time_row(
        "The same",
        [ours, script],
        "worktrees and `claude -p`",
        0.25,
    );

    let (bench, _model) = project(10 * ITEMS, Duration::ZERO);
    let [ours] = in_turn(1, [bench.job(MIGRATE, "600 of 600")]);
    memory_row("Peak memory at 600 items", ours, 150.0);
}
