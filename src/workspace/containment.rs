//! Whether one scope lets a path through that another does not.
//!
//! All patterns of both become one automaton, which is searched for such a path, shortest first.
//! So the answer is exact, unless the search grows past its limit.

use std::collections::{HashSet, VecDeque};

use globset::GlobBuilder;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};
use serde::{Deserialize, Serialize};

use super::patterns::anchored;
use crate::types::Layers;

const MAX_STATES: usize = 100_000;

/// The paths that match every list of `within`, and no list of `deny`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Area {
    pub within: Layers,
    pub deny: Layers,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Excess {
    None,
    /// One of the shortest paths that only the new area has.
    Path(String),
    /// The patterns are too involved to tell.
    Unproven,
}

impl Area {
    /// What it has beyond `old`.
    pub(crate) fn beyond(&self, old: &Area) -> Excess {
        let keeps = |own: &Layers, old: &Layers| old.iter().all(|list| own.contains(list));
        if keeps(&self.within, &old.within) && keeps(&self.deny, &old.deny) {
            return Excess::None;
        }
        let search = PathSearch::new([self, old]).and_then(PathSearch::run);
        search.unwrap_or(Excess::Unproven)
    }
}

/// One pattern of the automaton.
struct PatternLine {
    /// Its list's index in [`PathSearch::lists`].
    list: usize,
    is_negated: bool,
    only_folders: bool,
}

struct PatternList {
    /// 0 for the new area, and 1 for the old.
    area: usize,
    denies: bool,
}

/// All that matters about the start of a path.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Position {
    state: LazyStateID,
    /// For each list, whether it selects the folder that the path is in.
    selected: Vec<bool>,
    is_in_a_name: bool,
}

struct PathSearch {
    automaton: DFA,
    cache: Cache,
    lines: Vec<PatternLine>,
    lists: Vec<PatternList>,
}

impl PathSearch {
    fn new(areas: [&Area; 2]) -> Option<PathSearch> {
        let (mut expressions, mut lines, mut lists) = (Vec::new(), Vec::new(), Vec::new());
        for (area, Area { within, deny }) in areas.into_iter().enumerate() {
            for (layers, denies) in [(within, false), (deny, true)] {
                for layer in layers {
                    for pattern in layer {
                        let (line, expression) = translate(pattern, lists.len(), denies)?;
                        lines.push(line);
                        expressions.push(expression);
                    }
                    lists.push(PatternList { area, denies });
                }
            }
        }
        // A cleared cache would renumber the states, so it fails when it is full.
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(256 << 20)
            .minimum_cache_clear_count(Some(0));
        let automaton = DFA::builder()
            .configure(config)
            .syntax(syntax::Config::new().utf8(false).dot_matches_new_line(true))
            .thompson(thompson::Config::new().utf8(false))
            .build_many(&expressions)
            .ok()?;
        Some(PathSearch {
            cache: automaton.create_cache(),
            automaton,
            lines,
            lists,
        })
    }

    /// `None` if it gave up.
    fn run(mut self) -> Option<Excess> {
        let from_the_start = start::Config::new().anchored(Anchored::Yes);
        let mut root = Position {
            state: self
                .automaton
                .start_state(&mut self.cache, &from_the_start)
                .ok()?,
            selected: vec![false; self.lists.len()],
            is_in_a_name: false,
        };
        root.selected = self.selected(&root, true)?;
        let alphabet = self.alphabet();
        let mut seen = HashSet::from([root.clone()]);
        let mut pending = VecDeque::from([(root, Vec::new())]);
        while let Some((position, path)) = pending.pop_front() {
            if position.is_in_a_name {
                let selected = self.selected(&position, false)?;
                if self.has(0, &selected) && !self.has(1, &selected) {
                    return Some(Excess::Path(String::from_utf8_lossy(&path).into()));
                }
            }
            for &byte in &alphabet {
                if byte == b'/' && !position.is_in_a_name {
                    continue;
                }
                let next = self.after(&position, byte)?;
                if seen.insert(next.clone()) {
                    pending.push_back((next, [&path[..], &[byte]].concat()));
                }
            }
            if seen.len() > MAX_STATES {
                return None;
            }
        }
        Some(Excess::None)
    }

    /// One of each set of bytes that the patterns tell apart, the most readable first.
    fn alphabet(&self) -> Vec<u8> {
        let mut classes = HashSet::new();
        let mut alphabet = Vec::new();
        let readable = [b'x'].into_iter().chain(b'a'..=b'z').chain(b'0'..=b'9');
        for byte in readable.chain(1..=u8::MAX) {
            if byte != b'/' && classes.insert(self.automaton.byte_classes().get(byte)) {
                alphabet.push(byte);
            }
        }
        alphabet.push(b'/');
        alphabet
    }

    fn after(&mut self, position: &Position, byte: u8) -> Option<Position> {
        let selected = match byte {
            b'/' => self.selected(position, true)?,
            _ => position.selected.clone(),
        };
        let state = self
            .automaton
            .next_state(&mut self.cache, position.state, byte);
        Some(Position {
            state: state.ok()?,
            selected,
            is_in_a_name: byte != b'/',
        })
    }

    /// Whether each list selects a path that ends here. Its last matching line decides, and with
    /// none, the folder above does.
    fn selected(&mut self, position: &Position, is_folder: bool) -> Option<Vec<bool>> {
        let end = self
            .automaton
            .next_eoi_state(&mut self.cache, position.state)
            .ok()?;
        let mut matching = Vec::new();
        if end.is_match() {
            for index in 0..self.automaton.match_len(&self.cache, end) {
                matching.push(self.automaton.match_pattern(&self.cache, end, index));
            }
        }
        matching.sort();
        let mut selected = position.selected.clone();
        for number in matching {
            let line = &self.lines[number.as_usize()];
            if is_folder || !line.only_folders {
                selected[line.list] = !line.is_negated;
            }
        }
        Some(selected)
    }

    fn has(&self, area: usize, selected: &[bool]) -> bool {
        let mut lists = self.lists.iter().zip(selected);
        lists.all(|(list, selects)| list.area != area || *selects != list.denies)
    }
}

/// A pattern as a regular expression, by gitignore's rules. The `ignore` crate keeps its own
/// translation private, so a test holds this one to it.
fn translate(pattern: &str, list: usize, ignores_case: bool) -> Option<(PatternLine, String)> {
    let pattern = anchored(pattern);
    let mut body = pattern.trim_end_matches(' ');
    // An escape before a final space or slash has rules of its own, so it is left unproven.
    if body.trim_end_matches('/').ends_with('\\') {
        return None;
    }
    let line = PatternLine {
        list,
        is_negated: body.starts_with('!'),
        only_folders: body.ends_with('/'),
    };
    body = body.strip_prefix('!').unwrap_or(body);
    body = body.strip_suffix('/').unwrap_or(body);
    let mut glob = if body.contains('/') || body == "**" {
        body.strip_prefix('/').unwrap_or(body).to_owned()
    } else {
        format!("**/{body}")
    };
    if glob.ends_with("/**") {
        glob.push_str("/*");
    }
    let glob = GlobBuilder::new(&glob)
        .literal_separator(true)
        .backslash_escape(true)
        .case_insensitive(ignores_case)
        .build();
    Some((line, glob.ok()?.regex().into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::check;
    use crate::workspace::Patterns;

    fn area(within: &str, deny: &str) -> Area {
        let layers = |text: &str| {
            let lists = text.split_terminator(" & ");
            lists
                .map(|list| list.split(' ').map(String::from).collect())
                .collect()
        };
        Area {
            within: layers(within),
            deny: layers(deny),
        }
    }

    #[test]
    fn a_narrowing_is_proven_and_a_widening_has_an_example() {
        for (old, new, example) in [
            ("docs/**", "docs/api/*.md", None),
            ("/docs/", "./docs/**", None),
            ("*.{md,txt}", "docs/** & *.{md,txt}", None),
            ("src/** docs/**", "docs/** !docs/old.md", None),
            ("docs/**", "docs", Some("docs")),
            ("/a.md", "a.md", Some("x/a.md")),
            (
                "docs/** !docs/old.md",
                "!docs/old.md docs/**",
                Some("docs/old.md"),
            ),
            ("docs/**", "", Some("x")),
        ] {
            let expected = example.map_or(Excess::None, |path| Excess::Path(path.into()));
            assert_eq!(
                area(new, "").beyond(&area(old, "")),
                expected,
                "{old} to {new}"
            );
        }
        assert_eq!(area("src/**", "").beyond(&area("", "/keys/")), Excess::None);
        assert_eq!(area("", "KEYS/").beyond(&area("", "/keys/*")), Excess::None);
    }

    #[test]
    fn what_cannot_be_searched_is_not_called_narrower() {
        let involved = area("*a??????????????????", "");
        assert_eq!(
            involved.beyond(&area("*a?????????????????*", "")),
            Excess::Unproven
        );
    }

    /// What the gate's own matcher says.
    fn holds(area: &Area) -> impl Fn(&str) -> bool {
        let within: Vec<_> = area
            .within
            .iter()
            .map(|list| Patterns::new(list).unwrap())
            .collect();
        let deny: Vec<_> = area
            .deny
            .iter()
            .map(|list| Patterns::ignoring_case(list).unwrap())
            .collect();
        move |path| {
            let selects = |list: &Patterns| list.selects(path.as_ref(), false);
            within.iter().all(selects) && !deny.iter().any(selects)
        }
    }

    fn any_area() -> impl Strategy<Value = Area> {
        let name = r"(a|b|A|\*|\*\*|\?|a\*|\*b|\[ab\]|\{a,ab\})";
        let pattern = proptest::string::string_regex(&format!(r"!?(/|\./)?{name}(/{name})?/? ?"));
        let layers =
            prop::collection::vec(prop::collection::vec(pattern.unwrap().boxed(), 0..3), 0..3);
        (layers.clone(), layers).prop_map(|(within, deny)| Area { within, deny })
    }

    #[test]
    fn it_agrees_with_the_matcher() {
        let paths = prop::collection::vec("(a|b|A|ab|x)(/(a|b|A|ab|x)){0,3}", 60);
        check(200, (any_area(), any_area(), paths), |(old, new, paths)| {
            let (in_old, in_new) = (holds(&old), holds(&new));
            let is_gained = |path: &String| in_new(path) && !in_old(path);
            match new.beyond(&old) {
                Excess::Path(path) => assert!(is_gained(&path), "{path}"),
                Excess::None => assert!(!paths.iter().any(is_gained)),
                Excess::Unproven => panic!("these are small enough to prove"),
            }
        });
    }
}
