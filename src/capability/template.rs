//! Prompts as minijinja templates. Values are data: they are never rendered again.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use minijinja::machinery::{Instruction, Token, get_compiled_template, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::types::{Code, suggest};

/// One unit is an instruction or 64 bytes, so this bounds time, and memory to 64 MB.
const FUEL: u64 = 1_000_000;
const MAX_CHAIN: usize = 250;
const COMMON_FILTERS: [&str; 16] = [
    "capitalize",
    "default",
    "first",
    "indent",
    "join",
    "last",
    "length",
    "lines",
    "lower",
    "replace",
    "sort",
    "split",
    "title",
    "tojson",
    "trim",
    "upper",
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()
            .expect("default delimiters"),
    );
    environment
});

pub struct Fault {
    pub code: Code,
    pub message: String,
    pub help: String,
    /// In the template's text.
    pub span: Range<usize>,
}

/// The variables that a template reads.
pub fn variables(text: &str) -> BTreeSet<String> {
    let template = ENVIRONMENT.template_from_str(text);
    template
        .map(|template| template.undeclared_variables(false).into_iter().collect())
        .unwrap_or_default()
}

/// The template compiler recurses once for each link of a chain, with no limit of its own.
fn overlong_chain(text: &str) -> Option<Range<usize>> {
    let (mut in_tag, mut branches) = (0, 0);
    let mut tokens = tokenize(text, false, SyntaxConfig::default()).map_while(Result::ok);
    let (_, span) = tokens.find(|(token, _)| {
        in_tag = if matches!(token, Token::VariableStart | Token::BlockStart) {
            0
        } else {
            in_tag + 1
        };
        branches += usize::from(matches!(token, Token::Ident("elif")));
        in_tag.max(branches) > MAX_CHAIN
    })?;
    Some(span.start_offset as usize..span.end_offset as usize)
}

/// Finds faults in every branch, without rendering.
pub fn check(text: &str, known: &[&str]) -> Vec<Fault> {
    if let Some(span) = overlong_chain(text) {
        let message = format!(
            "this expression or chain of `elif` is longer than the limit of {MAX_CHAIN} parts"
        );
        return vec![Fault {
            code: Code::Limit,
            message,
            help: "split it up".into(),
            span,
        }];
    }
    let template = match ENVIRONMENT.template_from_str(text) {
        Ok(template) => template,
        Err(error) => {
            let at = error
                .range()
                .map_or(text.len(), |range| text.floor_char_boundary(range.start));
            let opening = || {
                ["{{", "{%", "{#"]
                    .iter()
                    .filter_map(|open| text.rfind(open))
                    .max()
                    .map(|start| start..start + 2)
            };
            let span = error
                .range()
                .filter(|_| !text[at..].trim().is_empty())
                .or_else(opening);
            return vec![Fault {
                code: Code::TemplateSyntax,
                message: format!(
                    "this template does not parse: {}",
                    error.detail().unwrap_or("syntax error")
                ),
                help: "to keep braces as text, put them between {% raw %} and {% endraw %}".into(),
                span: span.unwrap_or(0..0),
            }];
        }
    };
    let mut undeclared = template.undeclared_variables(false);
    undeclared.retain(|name| {
        !known.contains(&name.as_str()) && ENVIRONMENT.globals().all(|(global, _)| global != name)
    });
    let instructions = &get_compiled_template(&template).instructions;
    let mut state = ENVIRONMENT.empty_state();
    let mut faults = Vec::new();
    for (index, instruction) in (0..).map_while(|index| Some((index, instructions.get(index)?))) {
        let is = |result: Result<(), minijinja::Error>, kind| {
            result.is_err_and(|error| error.kind() == kind)
        };
        let (code, what, name, help) = match *instruction {
            Instruction::Lookup(name) | Instruction::CallFunction(name, _)
                if undeclared.remove(name) =>
            {
                (
                    Code::UnknownVariable,
                    "variable",
                    name,
                    suggest(name, known),
                )
            }
            Instruction::ApplyFilter(name, ..)
                if is(
                    state.apply_filter(name, &[]).map(drop),
                    ErrorKind::UnknownFilter,
                ) =>
            {
                (
                    Code::UnknownFilter,
                    "filter",
                    name,
                    suggest(name, COMMON_FILTERS),
                )
            }
            Instruction::PerformTest(name, ..)
                if is(
                    state.perform_test(name, &[]).map(drop),
                    ErrorKind::UnknownTest,
                ) =>
            {
                (
                    Code::UnknownFilter,
                    "test",
                    name,
                    suggest(name, ["defined", "none", "string", "number", "even", "odd"]),
                )
            }
            _ => continue,
        };
        let from = instructions.get_span(index).map_or(0, |span| {
            text.floor_char_boundary(span.start_offset as usize)
        });
        let start = text[from..]
            .find(name)
            .map(|offset| from + offset)
            .or(text.find(name))
            .unwrap_or(0);
        faults.push(Fault {
            code,
            message: format!("unknown {what} `{name}`"),
            help,
            span: start..start + name.len(),
        });
    }
    faults
}

pub fn render(text: &str, values: &Map<String, Value>) -> Result<String, String> {
    match ENVIRONMENT.render_str(text, minijinja::value::Serde(values)) {
        Ok(rendered) => Ok(rendered.trim_matches('\n').to_owned()),
        Err(error) if error.kind() == ErrorKind::OutOfFuel => Err(format!(
            "it does more than the limit of {FUEL} units of work (one instruction or 64 bytes each)"
        )),
        Err(error) => {
            let piece = error
                .range()
                .and_then(|range| text.get(range))
                .unwrap_or_default();
            let detail = error
                .detail()
                .map_or(error.kind().to_string(), String::from);
            Err(format!(
                "{detail}, at `{piece}` on its line {}",
                error.line().unwrap_or(1)
            ))
        }
    }
}

/// A template that renders as exactly this text.
pub fn literal(text: &str) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match (c, characters.peek()) {
            ('{', Some('{' | '%' | '#')) => escaped.push_str("{{ '{' }}"),
            _ => escaped.push(c),
        }
    }
    escaped
}
