//! The settings files of `aws` and `gcloud`, which Python's `configparser` reads.

use std::collections::BTreeMap;

/// Each heading, with its settings by their names in lower case.
pub(super) fn sections(text: &str) -> Vec<(&str, BTreeMap<String, String>)> {
    let mut sections = Vec::new();
    // A setting with no value, such as `s3 =`, opens a table of indented lines.
    let mut is_in_table = false;
    for line in text.lines() {
        let is_indented = line.starts_with([' ', '\t']);
        let line = line.trim();
        if line.starts_with(['#', ';']) || (is_in_table && is_indented) {
            continue;
        }
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            sections.push((heading.trim(), BTreeMap::new()));
            is_in_table = false;
        } else if let Some((_, settings)) = sections.last_mut()
            && let Some((name, value)) = line.split_once(['=', ':'])
        {
            is_in_table = value.is_empty();
            if !is_in_table {
                settings.insert(name.trim().to_lowercase(), value.trim().into());
            }
        }
    }
    sections
}
