//! Checking manifests that are named one by one, as a hook names them.

use super::bench::{Bench, in_turn};
use super::table::time_row;

/// The bench, and its manifests' paths as words of a command line.
pub fn with_manifests(count: usize) -> (Bench, String) {
    let bench = Bench::new();
    let mut paths = Vec::new();
    for number in 0..count {
        let path = format!("capabilities/c{number}.toml");
        let manifest = format!(
            r#"name = "c{number}"
description = "Summarise part {number}"
[contract]
requires = ["read_file"]
[prompt]
user = "Summarise part {number} of README.md."
"#
        );
        bench.write(&path, manifest);
        paths.push(path);
    }
    (bench, paths.join(" "))
}

pub fn named_manifests() {
    let schema = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/manifest.json");
    for (count, work, times_faster) in [
        (1, "`validate`, 1 manifest", 30.0),
        (1000, "`validate`, 1,000 six-line manifests", 20.0),
    ] {
        let (bench, paths) = with_manifests(count);
        let ours = format!("yori-code validate {paths}");
        let peer = format!("check-jsonschema --schemafile '{schema}' {paths}");
        let checked = format!("Checked {count} file");
        let measures = in_turn(11, [bench.job(&ours, &checked), bench.job(&peer, "ok")]);
        time_row(work, measures, "check-jsonschema", 1.0 / times_faster);
    }
}
