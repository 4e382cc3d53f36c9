//! A command's or a skill's body as a template, with an input for each argument that it takes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::front_matter::FrontMatter;
use crate::base::json::one_or_many;
use crate::capability::template;

/// The input for the words that no numbered argument takes.
const REST: &str = "arguments";

/// A number such as `$5.99` or `$100` is matched whole, so that it is not taken for `$5` or `$1`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\$ARGUMENTS\[(?<index>[0-9])\]",
        r"(?<all>\$ARGUMENTS(?-u:\b)|\$\{ARGUMENTS\})",
        r"\$\{input:(?<input>[A-Za-z0-9_-]+)[^}\n]*\}",
        r"\$(?<number>[0-9](?:[.,]?[0-9A-Za-z])*)",
        r"\$(?<name>[A-Za-z_][A-Za-z0-9_]*)",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// ``!`git status` ``, which Claude Code runs before it sends the prompt.
static INLINE_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(^|[ \t])!`([^`\n]+)`").expect("the pattern is valid"));

/// Opens a block of such commands.
const COMMAND_BLOCK: &str = "```!\n";

#[derive(Clone, Copy, PartialEq)]
enum Argument {
    All,
    /// A place, counted from 0.
    At(usize),
    /// A digit, as it is written.
    Numbered(usize),
}

/// The template, and the inputs that it reads.
pub(super) fn as_prompt(
    body: &str,
    fields: &FrontMatter,
    is_skill: bool,
    notes: &mut Vec<String>,
) -> (String, Map<String, Value>) {
    if INLINE_COMMAND.is_match(body) || body.contains(COMMAND_BLOCK) {
        let note = "its !`commands` are not run beforehand; the model is told of them, \
                    and can run those that the contract grants";
        notes.push(note.into());
    }
    let body = INLINE_COMMAND.replace_all(body, "${1}(run `${2}` to see this)");
    let body = body.replace(COMMAND_BLOCK, "Run this:\n```sh\n");
    let mut names = declared_names(fields);
    let found = placeholders(&body, is_skill, &mut names);

    // Claude Code once counted from `$1`, and now counts from `$0`.
    let counts_from_zero = body.contains("$ARGUMENTS[")
        || found
            .iter()
            .any(|(_, argument)| *argument == Argument::Numbered(0));
    let place_of = |argument| match argument {
        Argument::All => None,
        Argument::At(place) => Some(place),
        Argument::Numbered(digit) if counts_from_zero => Some(digit),
        Argument::Numbered(digit) => Some(digit - 1),
    };
    let last_place = found
        .iter()
        .filter_map(|(_, argument)| place_of(*argument))
        .max();
    let numbered: Vec<_> = (0..last_place.map_or(0, |last| last + 1))
        .map(|place| format!("argument_{}", place + 1))
        .collect();
    let all = if numbered.is_empty() {
        REST.to_owned()
    } else {
        format!("[{}, {REST}] | select | join(' ')", numbered.join(", "))
    };

    let mut text = String::new();
    let mut end = 0;
    for (span, argument) in &found {
        text.push_str(&before_tag(&body[end..span.start]));
        let written = &body[span.clone()];
        // With no such argument, `$1` stays as it is, since it may be a price or awk's field.
        // `${input:name:hint}` stays too, since it tells the model what is missing.
        let may_stay = matches!(argument, Argument::Numbered(_)) || written.starts_with("${");
        let expression = match place_of(*argument) {
            None => all.clone(),
            Some(place) if may_stay => format!("{} or {}", numbered[place], json!(written)),
            Some(place) => numbered[place].clone(),
        };
        text.push_str(&format!("{{{{ {expression} }}}}"));
        end = span.end;
    }
    text.push_str(&template::literal(&body[end..]));
    text.push('\n');
    if !found.iter().any(|(_, argument)| *argument == Argument::All) {
        text.push_str(&format!(
            "{{% if {REST} %}}\n\nARGUMENTS: {{{{ {all} }}}}\n{{% endif %}}\n"
        ));
    }
    (
        text,
        inputs(&numbered, &names, fields.text("argument-hint")),
    )
}

/// Text that a tag will follow. A final `{` would otherwise become part of the tag.
fn before_tag(text: &str) -> String {
    match text.strip_suffix('{') {
        Some(start) => before_tag(start) + "{{ '{' }}",
        None => template::literal(text),
    }
}

/// The names that the field `arguments` gives to the first places.
fn declared_names(fields: &FrontMatter) -> Vec<String> {
    let mut names = Vec::new();
    for item in fields
        .get(&["arguments"])
        .map(one_or_many)
        .unwrap_or_default()
    {
        let words = item.as_str().or(item["name"].as_str()).unwrap_or_default();
        names.extend(words.replace(',', " ").split_whitespace().map(String::from));
    }
    names
}

/// Each placeholder with its place in the body. Copilot's `${input:NAME}` adds to `names`.
fn placeholders(
    body: &str,
    is_skill: bool,
    names: &mut Vec<String>,
) -> Vec<(Range<usize>, Argument)> {
    // Where the arguments come another way, `$1` in a code block belongs to the code.
    let spares_code = is_skill || body.contains("$ARGUMENTS");
    let mut found = Vec::new();
    for captures in PLACEHOLDER.captures_iter(body) {
        let span = captures.get_match().range();
        let is_in_code = || body[..span.start].matches("```").count() % 2 == 1;
        match argument_in(&captures, names) {
            Some(Argument::Numbered(_)) if spares_code && is_in_code() => {}
            Some(argument) => found.push((span, argument)),
            None => {}
        }
    }
    found
}

fn argument_in(captures: &Captures, names: &mut Vec<String>) -> Option<Argument> {
    if captures.name("all").is_some() {
        return Some(Argument::All);
    }
    if let Some(index) = captures.name("index") {
        return index.as_str().parse().ok().map(Argument::At);
    }
    if let Some(number) = captures.name("number").filter(|number| number.len() == 1) {
        return number.as_str().parse().ok().map(Argument::Numbered);
    }
    let name = captures.name("input").or(captures.name("name"))?.as_str();
    if captures.name("input").is_some() && !names.iter().any(|known| known == name) {
        names.push(name.into());
    }
    names
        .iter()
        .position(|known| known == name)
        .map(Argument::At)
}

/// All are optional, as they are in Claude Code.
fn inputs(numbered: &[String], names: &[String], hint: Option<&str>) -> Map<String, Value> {
    let input =
        |description: &str| json!({"description": description, "positional": true, "default": ""});
    let mut inputs = Map::new();
    for (place, name) in numbered.iter().enumerate() {
        let description = match (names.get(place), hint) {
            (Some(own), _) => own.clone(),
            (None, Some(hint)) => format!("Argument {} of: {hint}", place + 1),
            (None, None) => format!("Argument {}", place + 1),
        };
        inputs.insert(name.clone(), input(&description));
    }
    let description = if numbered.is_empty() {
        hint.unwrap_or("What it is about")
    } else {
        "Any further words"
    };
    inputs.insert(REST.into(), input(description));
    inputs
}
