//! The ids under which resellers offer a model, and each model's window.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

static WINDOWS: LazyLock<BTreeMap<String, u64>> = LazyLock::new(|| {
    toml::from_str(include_str!("windows.toml")).expect("the built-in windows are valid")
});

/// The most input tokens that a well-known model takes.
pub(crate) fn window_of(model: &str) -> Option<u64> {
    let id = spellings(model).pop()?;
    // Of the starts that match, the longest sorts last.
    let (_, window) = WINDOWS.iter().rfind(|(start, _)| id.starts_with(*start))?;
    Some(*window)
}

/// The id as it is given, and then with less and less of what resellers and revisions add to it.
pub(super) fn spellings(model: &str) -> Vec<String> {
    let mut ids = vec![model.to_owned()];
    // OpenRouter writes `maker/id`, and Vertex `id@revision`.
    let id = model.rsplit('/').next().unwrap_or(model);
    let id = id.split('@').next().unwrap_or(id);
    ids.push(id.into());
    // Bedrock writes `region.anthropic.id`, and OpenRouter has a dot in Claude's version.
    if let Some(start) = id.find("anthropic.claude-") {
        ids.push(id[start..].into());
    }
    let id = match id.find("claude-") {
        Some(start) => id[start..].replace('.', "-"),
        None => id.to_owned(),
    };
    let undated = without_date(&id).to_owned();
    ids.extend([id, undated]);
    ids
}

/// Takes off an ending such as `-2026-09-29`, `-20251001` or `-001`.
fn without_date(id: &str) -> &str {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("-([0-9]{4}-[0-9]+-[0-9]+|[0-9]{3,})$").expect("it is valid"));
    DATE.find(id).map_or(id, |date| &id[..date.start()])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Prices;

    #[test]
    fn a_model_is_known_under_each_resellers_id() {
        let prices = Prices::with(BTreeMap::new());
        for (id, input, window) in [
            ("anthropic/claude-sonnet-5.6", Some(2.0), Some(1_000_000)),
            ("eu.anthropic.claude-sonnet-5-5", Some(2.2), Some(1_000_000)),
            ("claude-sonnet-5-5@default", Some(2.0), Some(1_000_000)),
            (
                "~anthropic/claude-sonnet-latest",
                Some(2.0),
                Some(1_000_000),
            ),
            ("claude-haiku-4-5-20251001", Some(1.0), Some(200_000)),
            ("gpt-6.1-terra-2026-11-03", Some(1.0), Some(922_000)),
            ("models/gemini-3.8-flash-001", Some(1.5), Some(1_048_576)),
            ("gpt-6.1-terra-pro", None, Some(922_000)),
            ("my-model", None, None),
        ] {
            let price = prices.get(id).map(|price| price.input);
            assert_eq!((price, window_of(id)), (input, window), "{id}");
        }
    }
}
