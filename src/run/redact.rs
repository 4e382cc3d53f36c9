//! Taking the user's keys out of what a run records and reports.

use crate::base::text::without_secrets;
use crate::review::findings::Report;

/// The value with its keys withheld, or `None` if it holds none.
pub fn without_keys<T: serde::Serialize + serde::de::DeserializeOwned>(
    value: &T,
    keys: &[String],
) -> Option<T> {
    let text = serde_json::to_string(value).ok()?;
    let cleaned = without_secrets(&text, keys);
    if cleaned == text {
        return None;
    }
    serde_json::from_str(&cleaned).ok()
}

pub fn redact_report(report: &mut Report, keys: &[String]) {
    for finding in report.findings.iter_mut().chain(&mut report.rejected) {
        let mut texts = vec![&mut finding.file, &mut finding.title, &mut finding.detail];
        texts.extend(&mut finding.suggestion);
        texts.extend(&mut finding.quote);
        texts.extend(
            finding
                .excerpt
                .iter_mut()
                .flat_map(|excerpt| &mut excerpt.lines),
        );
        texts.extend(
            finding
                .also
                .iter_mut()
                .flat_map(|other| [&mut other.title, &mut other.detail]),
        );
        texts.extend(
            finding
                .escalation
                .iter_mut()
                .map(|judgement| &mut judgement.reason),
        );
        for text in texts {
            *text = without_secrets(text, keys);
        }
    }
}
