//! Findings that a team already knows about.

mod entry;

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use self::entry::BaselineEntry;
use self::entry::without;
use super::findings::identity::pair;
use super::findings::{Finding, SourceFile, note_on};
use crate::base::json::check_format;
use crate::document;
use crate::types::Failure;
use crate::workspace::{ReadError, View};

/// The baseline that every review of a workspace uses, and that `dismiss` writes.
pub(crate) const WORKSPACE_FILE: &str = ".yori/baseline.json";
/// Format 2 added reasons, and format 3 their functions. A baseline with no reason is in format 1.
const FORMAT: u32 = 3;
const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Baseline {
    #[schemars(range(min = 1, max = FORMAT))]
    format: u32,
    findings: Vec<BaselineEntry>,
}

impl Default for Baseline {
    fn default() -> Baseline {
        Baseline::new(&[])
    }
}

impl Baseline {
    pub(crate) fn new<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Baseline {
        Baseline {
            format: 1,
            findings: findings.into_iter().map(BaselineEntry::new).collect(),
        }
    }

    /// Adds a finding with the reason. One that is there already only gets the new reason.
    /// `reported` are all findings of its review.
    pub(crate) fn dismiss(&mut self, finding: &Finding, reported: &[Finding], reason: &str) {
        let mut entry = BaselineEntry::new(finding);
        // The model will leave this one out, and its entry must not then hide a neighbour.
        for other in reported {
            if other.fingerprint == finding.fingerprint && other.title != finding.title {
                entry.beside.push(other.title.clone());
            }
        }
        self.findings
            .retain(|known| known.identity() != entry.identity());
        entry.reason = Some(reason.into());
        entry.function.clone_from(&finding.surroundings);
        // Keep it beside its file's entries, so that two branches seldom change the same lines.
        let place = self
            .findings
            .partition_point(|known| known.file <= entry.file);
        self.findings.insert(place, entry);
        self.format = FORMAT;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Whether this very finding was dismissed.
    pub(crate) fn has_dismissed(&self, finding: &Finding) -> bool {
        let identity = BaselineEntry::new(finding).identity();
        let mut entries = self.findings.iter();
        entries.any(|known| {
            known.reason.is_some()
                && known.identity() == identity
                && known.holds_for(&finding.surroundings)
        })
    }

    /// Takes out the entries that were added between `base` and `tip`, unless `own` has them, and
    /// gives their number. Those that they replaced come back.
    pub(crate) fn revert_additions(
        &mut self,
        base: &Baseline,
        tip: &Baseline,
        own: &Baseline,
    ) -> usize {
        let added = without(&without(&tip.findings, &base.findings), &own.findings);
        let before = self.findings.len();
        self.findings = without(&self.findings, &added);
        let reverted = before - self.findings.len();
        if reverted > 0 {
            let replaced = without(&base.findings, &tip.findings);
            self.findings.extend(without(&replaced, &self.findings));
        }
        reverted
    }

    /// The files that its entries name.
    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().map(|known| &*known.file)
    }

    /// Makes entries apply to their files' present paths, which `renames` holds by the old ones.
    pub(crate) fn follow(&mut self, renames: &HashMap<String, String>) {
        for known in &mut self.findings {
            known.moved_to = renames.get(&known.file).cloned();
        }
    }

    /// Only the entries that have a reason.
    pub(crate) fn dismissals(mut self) -> Baseline {
        self.findings.retain(|known| known.reason.is_some());
        self
    }

    /// Adds another baseline's entries. One that both have still hides only one finding.
    pub(crate) fn extend(&mut self, other: Baseline) {
        let mut own: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, known) in self.findings.iter().enumerate() {
            own.entry(known.identity()).or_default().push(index);
        }
        for known in other.findings {
            match own.get_mut(&known.identity()).and_then(Vec::pop) {
                Some(index) if known.reason.is_some() => self.findings[index] = known,
                Some(_) => {}
                None => self.findings.push(known),
            }
        }
        self.format = self.format.max(other.format);
    }

    /// What a model is told of each file's dismissed findings: a line for each that is still there.
    /// `source_of` gives the text of a file that is under review.
    pub(crate) fn notes_by_file(
        &self,
        source_of: impl Fn(&str) -> Option<String>,
    ) -> BTreeMap<String, String> {
        let mut notes: BTreeMap<String, String> = BTreeMap::new();
        for known in &self.findings {
            let file = known.present_path();
            let Some(reason) = &known.reason else {
                continue;
            };
            let Some(source) = source_of(file) else {
                continue;
            };
            let line = known.line_in(&SourceFile::new(&source));
            // An entry with no heading never had a line in its file.
            if line.is_some() || known.heading.is_none() {
                let remark = format!("dismissed because: {reason}");
                let note = note_on(file, line, &known.title, &remark);
                notes.entry(file.into()).or_default().push_str(&note);
            }
        }
        notes
    }

    /// The workspace's own baseline. Without the file, it is empty.
    pub(crate) fn in_workspace(view: &View) -> Result<Baseline, Failure> {
        match view.bytes(WORKSPACE_FILE, MAX_BYTES) {
            Ok((_, bytes)) => {
                let source = document::source(WORKSPACE_FILE, &bytes, MAX_BYTES)?;
                Baseline::parse(WORKSPACE_FILE, &source.text)
            }
            Err(ReadError::Missing) => Ok(Baseline::default()),
            Err(error) => Err(Failure::refused(format!("{WORKSPACE_FILE} {error}"))),
        }
    }

    /// Reads a baseline. `name` is what an error calls the file.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Baseline, Failure> {
        check_format(text.as_bytes(), FORMAT)
            .map_err(|why| Failure::refused(format!("cannot read {name}: {why}")))?;
        serde_json::from_str(text).map_err(|error| {
            Failure::refused(format!("{name} is not a baseline: {error}"))
                .hint("write one with --write-baseline")
        })
    }

    /// The findings that are new. Each entry hides at most one.
    pub(crate) fn hide_known(&self, findings: Vec<Finding>) -> Vec<Finding> {
        let pairs = pair(&findings, &self.findings, BaselineEntry::may_hide);
        let paired = findings.into_iter().zip(pairs);
        paired
            .filter_map(|(finding, entry)| entry.is_none().then_some(finding))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::findings::Severity::{Critical, High, Low};
    use crate::review::findings::{Claim, Severity, SourceFile, place};

    const SOURCE: &str = "def a():\n    run(x)\n";

    fn on_line(source: &str, line: usize, severity: Severity, title: &str) -> Finding {
        let claim = Claim {
            line: Some(line as f64),
            quote: source.lines().nth(line - 1).map(String::from),
            severity,
            title: title.into(),
            ..Claim::default()
        };
        place(claim, Some(&SourceFile::new(source)))
    }

    #[test]
    fn an_entry_hides_only_the_finding_that_it_stands_for() {
        let baseline = Baseline::new(&[on_line(SOURCE, 2, High, "Injection")]);
        let copied = "def a():\n    run(x)\ndef b():\n    run(x)\n";
        for (source, line, severity, title, hidden) in [
            (SOURCE, 2, High, "Injection", true),
            (SOURCE, 2, Low, "Other words", true),
            (SOURCE, 2, Critical, "Injection", false),
            ("\n\ndef a():\n\trun( x )\n", 4, High, "Injection", true),
            ("def a():\n    run(y)\n", 2, High, "Injection", false),
            ("def b():\n    run(x)\n", 2, High, "Injection", true),
            ("def b():\n    run(x)\n", 2, High, "Other words", false),
            (copied, 2, High, "Injection", true),
            (copied, 4, High, "Injection", false),
            (
                &copied.replacen(":\n", ":\n    log()\n", 1),
                3,
                High,
                "Injection",
                true,
            ),
            (
                "def a():\n    run(x)\n    run(x)\n",
                3,
                High,
                "Injection",
                false,
            ),
        ] {
            let left = baseline.hide_known(vec![on_line(source, line, severity, title)]);
            assert_eq!(
                left.is_empty(),
                hidden,
                "{source:?}:{line} {severity} {title}"
            );
        }
    }

    #[test]
    fn an_entry_hides_one_finding_and_prefers_its_own_title() {
        let known = on_line(SOURCE, 2, High, "Injection");
        let new = on_line(SOURCE, 2, High, "Slow");
        let baseline = Baseline::new(std::slice::from_ref(&known));
        assert_eq!(baseline.hide_known(vec![new.clone(), known]), [new]);
    }

    #[test]
    fn a_dismissal_does_not_hide_the_other_finding_on_its_line() {
        let reported = [
            on_line(SOURCE, 2, High, "Injection"),
            on_line(SOURCE, 2, Low, "Slow call"),
        ];
        let mut baseline = Baseline::default();
        baseline.dismiss(&reported[0], &reported, "Only admins get here");
        for (title, hidden) in [
            ("Slow call", false),
            ("The call is slow", false),
            ("Unsafe input", false),
            ("Shell injection", true),
        ] {
            let left = baseline.hide_known(vec![on_line(SOURCE, 2, Low, title)]);
            assert_eq!(left.is_empty(), hidden, "{title}");
        }
    }

    #[test]
    fn a_change_can_neither_add_nor_repeat_nor_widen_an_entry() {
        let [mild, grave] = [Low, High].map(|severity| on_line(SOURCE, 2, severity, "Injection"));
        let base = Baseline::new(std::slice::from_ref(&mild));
        for entries in [
            vec![mild.clone(), mild.clone()],
            vec![mild, grave.clone()],
            vec![grave],
        ] {
            let tip = Baseline::new(&entries);
            let mut on_disk = tip.clone();
            assert_eq!(
                on_disk.revert_additions(&base, &tip, &Baseline::default()),
                1
            );
            assert_eq!(on_disk.findings, base.findings);
        }
    }

    #[test]
    fn a_newer_baseline_is_refused_whatever_else_it_holds() {
        assert!(Baseline::parse("b", r#"{"format": 1, "findings": []}"#).is_ok());
        for (text, message) in [
            (
                r#"{"format": 4, "findings": []}"#,
                "a newer yori-code wrote it",
            ),
            (r#"{"other": 1, "format": 4}"#, "a newer yori-code wrote it"),
            (r#"{"other": 1, "format": 1}"#, "is not a baseline"),
        ] {
            let failure = Baseline::parse("b", text).unwrap_err();
            assert!(failure.message.contains(message), "{text}: {failure}");
        }
    }
}
