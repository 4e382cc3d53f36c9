//! The rows of the first table, in Markdown.

use super::bench::Measure;

pub fn head() {
    println!("| Work | yori-code | Compared with | Ratio | Target | Met |");
    println!("|---|---|---|---|---|---|");
}

pub fn row(work: &str, ours: &str, peer: &str, ratio: Option<f64>, target: &str, met: bool) {
    let ratio = ratio
        .map(|ratio| format!("{ratio:.*}", if ratio < 0.1 { 3 } else { 2 }))
        .unwrap_or_default();
    println!(
        "| {work} | {ours} | {peer} | {ratio} | {target} | {} |",
        if met { "yes" } else { "**no**" }
    );
}

/// `most` is the highest ratio of our time to the peer's that meets the target.
pub fn time_row(work: &str, [ours, theirs]: [Measure; 2], peer: &str, most: f64) {
    let ratio = ours.ms / theirs.ms;
    let target = if most < 0.1 {
        format!("{:.0} times faster", 1.0 / most)
    } else {
        format!("at most {most}")
    };
    row(
        work,
        &format!("{:.1} ms", ours.ms),
        &format!("{peer}: {:.1} ms", theirs.ms),
        Some(ratio),
        &target,
        ratio <= most,
    );
}

/// A comparison that has no target.
pub fn untargeted_row(work: &str, [ours, theirs]: [Measure; 2], peer: &str) {
    let (ours, theirs) = (ours.ms, theirs.ms);
    let ratio = ours / theirs;
    println!("| {work} | {ours:.1} ms | {peer}: {theirs:.1} ms | {ratio:.2} |  |  |");
}

pub fn memory_row(work: &str, ours: Measure, limit_mib: f64) {
    let target = format!("under {limit_mib} MiB");
    let figure = format!("{:.1} MiB", ours.mib);
    row(work, &figure, "", None, &target, ours.mib < limit_mib);
}

pub fn kb(bytes: usize) -> String {
    format!("{:.1} KB", bytes as f64 / 1000.0)
}
