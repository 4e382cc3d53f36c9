//! Text that no editor shows. A model reads it all the same, so it can hide an instruction from
//! whoever reviews a prompt.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::base::text::count;
use crate::types::{Code, Diagnostic, Source};

/// The places of the runs of invisible characters.
fn invisible_runs(text: &str) -> Vec<Range<usize>> {
    static RUN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[[\p{Default_Ignorable_Code_Point}\p{Cc}]--[\t\n\r]]+").expect("it is valid")
    });
    // Emoji and many scripts are spelled with a joiner, a direction mark or a variation selector.
    static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:\p{Variation_Selector}?[\u{200c}-\u{200f}]?)$").expect("it is valid")
    });
    let mut runs = Vec::new();
    if text
        .bytes()
        .all(|byte| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte))
    {
        return runs;
    }
    for run in RUN.find_iter(text) {
        let is_not_ascii = |c: char| !c.is_ascii();
        let is_in_other_script = text[..run.start()].ends_with(is_not_ascii)
            || text[run.end()..].starts_with(is_not_ascii);
        if !(is_in_other_script && SPELLING.is_match(run.as_str())) {
            runs.push(run.range());
        }
    }
    runs
}

/// A warning at the first invisible text of a file.
pub(crate) fn invisible_text(source: &Arc<Source>) -> Option<Diagnostic> {
    let runs = invisible_runs(&source.text);
    let first = runs.first()?.clone();
    let total = runs
        .into_iter()
        .map(|run| source.text[run].chars().count())
        .sum();
    let message = format!(
        "this file has {} that no editor shows; the first is U+{:04X}",
        count(total, "character"),
        u32::from(source.text[first.clone()].chars().next()?)
    );
    let fault = Diagnostic::new(Code::InvisibleText, message, source, first);
    Some(
        fault
            .help("a model reads them as text, so take them out")
            .warning(),
    )
}

/// The text with each invisible character written as an escape.
pub(crate) fn spell_out_invisible(text: &str) -> String {
    let mut shown = String::new();
    let mut copied = 0;
    for run in invisible_runs(text) {
        shown.push_str(&text[copied..run.start]);
        copied = run.end;
        shown.extend(text[run].escape_unicode());
    }
    shown + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_text_is_spelled_out_and_ordinary_writing_stays() {
        for text in [
            "a\tb\r\n",
            "日本語 café",
            "⚠\u{fe0f} 1\u{fe0f}\u{20e3}",
            "❤\u{fe0f}\u{200d}🔥",
            "می\u{200c}خواهم",
            "葛\u{e0100}城",
        ] {
            assert_eq!(spell_out_invisible(text), text);
        }
        for hidden in [
            "\u{e0073}",
            "\u{200b}",
            "\u{202e}",
            "\u{1b}",
            "\u{e0100}\u{e0101}",
            "\u{200c}\u{200d}\u{200c}",
        ] {
            let spelled = format!("é{}!", hidden.escape_unicode());
            assert_eq!(spell_out_invisible(&format!("é{hidden}!")), spelled);
        }
    }
}
