//! Scope patterns that stand for an input, as in `write = ["{{ file }}"]`. Each becomes the literal
//! paths of that input when its stage starts.

use std::collections::BTreeMap;

use crate::types::Scope;
use crate::workspace::RelPath;

/// A stage's contract holds its workflow's patterns too. In those, this stands before the input's
/// name, since the stage may have an input of the same name.
pub(crate) const OF_WORKFLOW: &str = "workflow.";

/// The paths of each input that a scope names.
pub(crate) type InputPaths = BTreeMap<String, Vec<RelPath>>;

pub(crate) fn pattern_for(input: &str) -> String {
    format!("{{{{ {input} }}}}")
}

/// Validation gives each such pattern the spelling of [`pattern_for`].
fn input_of(pattern: &str) -> Option<&str> {
    pattern.strip_prefix("{{ ")?.strip_suffix(" }}")
}

/// The pattern that matches this very path and what lies below it, whatever characters it has.
pub(crate) fn literal(path: &RelPath) -> String {
    if path.is_root() {
        return "**".into();
    }
    // A space at the end would be trimmed, and a backslash would escape what follows it.
    let escaped = globset::escape(path.as_str()).replace('\\', "[\\]");
    format!("/{}", escaped.replace(' ', "[ ]"))
}

impl Scope {
    /// The inputs that its patterns stand for.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &str> {
        let layers = self.read.iter().chain(&self.write).chain(&self.deny);
        layers.flatten().filter_map(|pattern| input_of(pattern))
    }

    /// With these paths in place of the inputs.
    pub(crate) fn with_paths(&self, paths: &InputPaths) -> Scope {
        let patterns = |input: &str| paths[input].iter().map(literal).collect();
        self.replace_inputs(patterns, patterns)
    }

    /// The most that any inputs could make of it: each lets every path through, and denies none.
    pub(crate) fn at_its_widest(&self) -> Scope {
        self.replace_inputs(|_| vec!["**".into()], |_| Vec::new())
    }

    /// With every input as any path, also where it denies.
    pub(crate) fn with_any_paths(&self) -> Scope {
        self.replace_inputs(|_| vec!["**".into()], |_| vec!["**".into()])
    }

    /// With a folder's name in place of each input, so that `verify` can try the walls. The name
    /// matches at any depth, and so also within what the other patterns allow.
    pub(crate) fn with_sample_paths(&self) -> Scope {
        let sample = |input: &str| vec![format!("input-{input}/")];
        self.replace_inputs(sample, sample)
    }

    /// A workflow's scope as its stages see it.
    pub(crate) fn as_ceiling(&self) -> Scope {
        let renamed = |input: &str| vec![pattern_for(&format!("{OF_WORKFLOW}{input}"))];
        self.replace_inputs(renamed, renamed)
    }

    fn replace_inputs(
        &self,
        granting: impl Fn(&str) -> Vec<String>,
        denying: impl Fn(&str) -> Vec<String>,
    ) -> Scope {
        let mut scope = self.clone();
        for layer in scope.read.iter_mut().chain(&mut scope.write) {
            *layer = replaced(layer, &granting);
        }
        for layer in &mut scope.deny {
            *layer = replaced(layer, &denying);
        }
        scope
    }
}

fn replaced(layer: &[String], patterns_for: impl Fn(&str) -> Vec<String>) -> Vec<String> {
    let mut patterns = Vec::new();
    for pattern in layer {
        match input_of(pattern) {
            Some(input) => patterns.extend(patterns_for(input)),
            None => patterns.push(pattern.clone()),
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Patterns;

    #[test]
    fn an_input_matches_only_its_own_path_whatever_characters_it_has() {
        let names = [
            "a.py", "*.py", "[id].py", "i.py", "{a,b}.py", "!a.py", "#a", "a.py ", "x/a.py", "a\\b",
        ];
        let scope = Scope {
            write: vec![vec![pattern_for("file")]],
            ..Scope::default()
        };
        for name in names {
            let paths = InputPaths::from([("file".into(), vec![RelPath::new(name).unwrap()])]);
            let patterns = Patterns::new(&scope.with_paths(&paths).write[0]).unwrap();
            let mut matched = names.to_vec();
            matched.retain(|other| patterns.selects(other.as_ref(), false));
            assert_eq!(matched, [name]);
        }
    }
}
