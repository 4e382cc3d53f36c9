//! `cargo bench` prints the tables of docs/performance.md. Words after `--` pick groups by name.
#![expect(clippy::disallowed_macros, reason = "a benchmark prints its results")]

mod answer;
mod baseline;
mod bench;
mod commands;
mod draft;
mod fan_out;
mod growth;
mod job;
mod mcp;
mod review;
mod table;
mod tree;
mod validate;

const GROUPS: [(&str, fn()); 17] = [
    ("read", answer::one_read),
    ("claude", answer::through_claude),
    ("job", job::two_jobs),
    ("validate", validate::named_manifests),
    ("search", tree::search),
    ("dry-run", tree::dry_run),
    ("draft", draft::large_workspace),
    ("eight", draft::eight_at_once),
    ("change", review::one_change),
    ("pushes", review::ten_pushes),
    ("viewpoints", review::viewpoints),
    ("lines", review::many_lines),
    ("start", baseline::start_up),
    ("masking", baseline::masking),
    ("fan-out", fan_out::many_items),
    ("growth", growth::tenfold),
    ("commands", commands::in_two_repositories),
];

fn main() {
    let mut wanted: Vec<_> = std::env::args().skip(1).collect();
    // Cargo adds `--bench`.
    wanted.retain(|word| !word.starts_with('-'));
    let names = GROUPS.map(|(name, _)| name);
    for word in &wanted {
        assert!(
            names.contains(&word.as_str()),
            "there is no group `{word}`; the groups are {}",
            names.join(", ")
        );
    }
    table::head();
    for (name, group) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            group();
        }
    }
}
