//! Findings as Markdown, for a pull request's comment or a job summary.

use super::{agreement, remarks, summary};
use crate::base::text::{escape_controls, escape_line, variant_name};
use crate::review::findings::{Finding, Report};
use crate::types::Envelope;

pub fn render(report: &Report, envelope: &Envelope) -> String {
    let mut blocks = vec![format!("## {}", escaped(&summary(report, envelope)))];
    blocks.extend(
        envelope
            .error
            .iter()
            .filter(|_| !envelope.status.finished())
            .map(|failure| {
                format!(
                    "**The review did not finish:** {}",
                    escaped(&failure.message)
                )
            }),
    );
    blocks.extend(agreement(report, envelope).map(|line| escaped(&line)));
    for file in report.findings.chunk_by(|a, b| a.file == b.file) {
        blocks.push(format!("### {}", escaped(&escape_line(&file[0].file))));
        blocks.extend(file.iter().flat_map(|finding| one(finding, envelope)));
    }
    let rejected = report.rejected.iter().map(|finding| {
        format!(
            "{} {} ({})",
            finding.place(),
            finding.title,
            remarks(finding, envelope).join("; ")
        )
    });
    let skipped = envelope
        .skipped
        .iter()
        .map(|file| format!("{} ({})", file.path, variant_name(file.reason)));
    for (heading, items) in [
        ("Rejected on a second look", rejected.collect::<Vec<_>>()),
        ("Not reviewed", skipped.collect()),
    ] {
        if !items.is_empty() {
            blocks.push(format!(
                "### {heading}\n{}",
                items
                    .iter()
                    .map(|item| format!("\n- {}", escaped(&escape_line(item))))
                    .collect::<String>()
            ));
        }
    }
    blocks.join("\n\n")
}

fn one(finding: &Finding, envelope: &Envelope) -> Vec<String> {
    let line = finding
        .line
        .map(|line| format!(", line {line}"))
        .unwrap_or_default();
    let mut blocks = vec![format!(
        "**{}**{line}: {}",
        finding.severity,
        escaped(&escape_line(&finding.title))
    )];
    if let Some(excerpt) = &finding.excerpt {
        // Each line starts with its number, so none can close the fence.
        let lines = (excerpt.first_line..)
            .zip(&excerpt.lines)
            .map(|(number, line)| format!("{number:>4}  {}\n", escape_controls(line)));
        blocks.push(format!("```\n{}```", lines.collect::<String>()));
    }
    blocks.push(escaped(&finding.detail));
    blocks.extend(
        finding
            .suggestion
            .iter()
            .map(|fix| format!("Fix: {}", escaped(fix))),
    );
    blocks.push(format!(
        "({})",
        escaped(&remarks(finding, envelope).join("; "))
    ));
    blocks
}

/// No tag, link, image, mention or heading gets through.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for line in escape_controls(text)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
    {
        escaped.push_str(if escaped.is_empty() { "" } else { "\\\n" });
        for (index, c) in line.char_indices() {
            match c {
                '<' => escaped.push_str("&lt;"),
                '>' => escaped.push_str("&gt;"),
                '&' => escaped.push_str("&amp;"),
                '@' => escaped.push_str("@&#8203;"),
                _ if "\\`*_[]#|~$".contains(c)
                    || (index == 0 && c.is_ascii_punctuation())
                    || line[index..].starts_with("://") =>
                {
                    escaped.extend(['\\', c]);
                }
                _ => escaped.push(c),
            }
        }
    }
    escaped
}
