//! Earlier passes' answers as text for a later one.

use super::scheduler::PassResult;
use crate::base::json::plain;
use crate::base::text::{clip, escape_line};
use crate::capability::manifest::Output;

/// The most that a digest of findings takes. A chain's tokens grow linearly only with such a cap.
const MAX_DIGEST_BYTES: usize = 2400;

/// What a step of a chain is told of the steps before it. Empty if there is nothing to tell.
pub(crate) fn digest(earlier: &[&PassResult], output: &Output) -> String {
    let (heading, body) = match output {
        Output::Findings => (
            "Found so far. Build on these, and do not repeat them:\n",
            findings_in(earlier),
        ),
        _ => ("The results of the earlier steps:\n\n", answers_in(earlier)),
    };
    if body.is_empty() {
        body
    } else {
        format!("{heading}{body}")
    }
}

/// A line for each finding, the gravest first.
fn findings_in(passes: &[&PassResult]) -> String {
    let mut claims: Vec<_> = passes.iter().flat_map(|pass| pass.claims()).collect();
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.severity));
    let mut digest = String::new();
    for (shown, claim) in claims.iter().enumerate() {
        let line = format!(
            "- {}:{} {}: {}\n",
            clip(&claim.file, 120),
            claim.line.unwrap_or(1.0),
            claim.severity,
            clip(&escape_line(&claim.title), 120)
        );
        if digest.len() + line.len() > MAX_DIGEST_BYTES {
            digest.push_str(&format!("- and {} more\n", claims.len() - shown));
            break;
        }
        digest.push_str(&line);
    }
    digest
}

/// Each answer under its step's name. None is cut: a pass that cannot hold them all must fail.
pub(crate) fn answers_in(passes: &[&PassResult]) -> String {
    let mut text = String::new();
    for pass in passes {
        if let Some(answer) = &pass.answer {
            let answer = plain(answer);
            text.push_str(&format!("## {}\n{answer}\n\n", pass.id.step));
        }
    }
    text
}
