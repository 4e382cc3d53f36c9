//! Naming the characters that word processors and input methods slip into a file. A parser's own
//! message does not name them.

use crate::types::{Code, Diagnostic};

/// Sets of characters, each with its advice.
const LOOKALIKES: [(&str, &str); 5] = [
    ("“”‘’", "a curly quote; use \" or '"),
    ("\u{3000}", "a full-width space; use a plain space"),
    ("\u{a0}", "a no-break space; use a plain space"),
    ("\u{200b}\u{feff}", "an invisible character; retype it"),
    ("＝：［］，", "full-width punctuation; use the ASCII kind"),
];

/// Replaces a fault's help if its line has a lookalike. For a syntax error the line before is
/// searched too, because YAML notices a spoilt key only on the line after it.
pub(crate) fn with_lookalike_help(fault: Diagnostic) -> Diagnostic {
    let mut numbers = vec![fault.line];
    if fault.code == Code::Syntax && fault.line > 1 {
        numbers.push(fault.line - 1);
    }
    for number in numbers {
        let line = fault.source.text.lines().nth(number - 1);
        if let Some(advice) = line.and_then(advice_for) {
            return fault.help(format!("line {number} has {advice}"));
        }
    }
    fault
}

fn advice_for(line: &str) -> Option<&'static str> {
    if line.starts_with("```") {
        return Some("a Markdown fence; take it out");
    }
    for (characters, advice) in LOOKALIKES {
        if line.contains(|c| characters.contains(c)) {
            return Some(advice);
        }
    }
    None
}
