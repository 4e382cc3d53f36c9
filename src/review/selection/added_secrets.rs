//! The findings that the engine makes by itself, for secrets that a change adds.

use crate::base::text::sha256;
use crate::review::findings::locate::fingerprint;
use crate::review::findings::{Claim, Finding, Severity, SourceFile, place};
use crate::workspace::{RelPath, View};

/// What these findings have for a step and for a backend.
const STEP: &str = "secrets";
const FINDER: &str = "yori-code";
/// Enough of a value's hash to tell it from another, and far too little to find the value by.
const CHECK_DIGITS: usize = 3;
const DETAIL: &str = "Anyone who can read the repository or its history can use it. The value is not shown here, and was not sent to a model.";
const SUGGESTION: &str = "Take it out and read it from the environment or an ignored file. If it has been pushed, revoke it.";

pub(crate) fn is_added_secret(finding: &Finding) -> bool {
    finding.found_by.contains(FINDER) && finding.steps.contains(STEP)
}

/// `old` and `new` are the file's texts before masking.
pub(crate) fn find(view: &View, path: &RelPath, old: &str, new: &str) -> Vec<Finding> {
    let secrets = &view.rules.secrets;
    let mut added = secrets.added(path.as_ref(), old, new);
    added.dedup_by_key(|(line, _)| *line);
    if added.is_empty() {
        return Vec::new();
    }
    // A secret file is never quoted, even with masks: not all that is secret in it has a known form.
    let is_quotable = !secrets.is_secret_file(path.as_ref(), false);
    let masked = secrets.mask_file(path.as_ref(), new).text;
    let source = SourceFile::new(&masked);
    let mut findings = Vec::new();
    for (line, secret) in added {
        let mut claim = Claim {
            file: path.to_string(),
            line: Some(line as f64),
            severity: Severity::High,
            title: format!("The change adds {}", secret.kind),
            detail: DETAIL.into(),
            suggestion: Some(SUGGESTION.into()),
            ..Claim::default()
        };
        if is_quotable {
            let text = masked.lines().nth(line - 1).unwrap_or_default().trim();
            claim.quote = Some(text[..text.floor_char_boundary(200)].into());
        }
        let mut finding = place(claim, Some(&source));
        // The mask is the same for any value, and dismissing a test key must not hide a real one.
        let check = &sha256(&new[secret.range])[..CHECK_DIGITS];
        finding.line_texts[0].push_str(check);
        finding.fingerprint = fingerprint(&finding.file, &finding.line_texts[0]);
        finding.located = true;
        finding.steps.insert(STEP.into());
        finding.found_by.insert(FINDER.into());
        findings.push(finding);
    }
    findings
}
