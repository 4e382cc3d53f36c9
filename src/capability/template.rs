//! Prompts as minijinja templates. Values are data: they are never rendered again.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use minijinja::machinery::{Instruction, Token, get_compiled_template, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Template, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::review::findings::Severity;
use crate::types::{Code, suggest};

/// The most work that one rendering may do. A unit is an instruction or 64 bytes, so this bounds
/// time, and memory to 64 MB.
const FUEL: u64 = 1_000_000;
/// The most tokens in one tag, and the most `elif`s in one template.
const MAX_CHAIN: usize = 250;
const COMMON_FILTERS: [&str; 17] = [
    "at_least",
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
const COMMON_TESTS: [&str; 6] = ["defined", "none", "string", "number", "even", "odd"];

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.add_filter("at_least", at_least);
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()
            .expect("default delimiters"),
    );
    environment
});

/// The filter that keeps the findings of a severity and above.
fn at_least(
    findings: &minijinja::Value,
    least: &minijinja::Value,
) -> Result<minijinja::Value, Error> {
    let invalid = |why: String| Error::new(ErrorKind::InvalidOperation, why);
    let severity = |name: &minijinja::Value| {
        let parsed = name.to_string().parse::<Severity>();
        parsed.map_err(|_| invalid(format!("`{name}` is not a severity")))
    };
    if findings.kind() != ValueKind::Seq {
        return Err(invalid("`at_least` takes a list of findings".into()));
    }
    let least = severity(least)?;
    let mut kept = Vec::new();
    for finding in findings.try_iter()? {
        if severity(&finding.get_attr("severity")?)? >= least {
            kept.push(finding);
        }
    }
    Ok(kept.into())
}

pub(crate) struct TemplateFault {
    pub code: Code,
    pub message: String,
    pub help: String,
    /// In the template's text.
    pub span: Range<usize>,
}

impl TemplateFault {
    pub(crate) fn new(code: Code, span: &Range<usize>, message: String, help: &str) -> Self {
        TemplateFault {
            code,
            message,
            help: help.into(),
            span: span.clone(),
        }
    }
}

/// The variables that a template reads.
pub(crate) fn variables(text: &str) -> BTreeSet<String> {
    match ENVIRONMENT.template_from_str(text) {
        Ok(template) => template.undeclared_variables(false).into_iter().collect(),
        Err(_) => BTreeSet::new(),
    }
}

/// Finds faults in every branch, without rendering. `known` lists the variables that will exist.
pub(crate) fn check(text: &str, known: &[&str]) -> Vec<TemplateFault> {
    // Every tag starts with a brace.
    if !text.contains('{') {
        return Vec::new();
    }
    if let Some(span) = overlong_chain(text) {
        let message = format!(
            "this expression or chain of `elif` is longer than the limit of {MAX_CHAIN} parts"
        );
        let help = "split it up";
        return vec![TemplateFault::new(Code::Limit, &span, message, help)];
    }
    match ENVIRONMENT.template_from_str(text) {
        Ok(template) => unknown_names(&template, text, known),
        Err(error) => vec![syntax_fault(&error, text)],
    }
}

/// Finds where an expression or a chain of `elif` grows too long. The template compiler recurses
/// once for each link, with no limit of its own, and would overflow the stack.
fn overlong_chain(text: &str) -> Option<Range<usize>> {
    let mut tokens_in_tag = 0;
    let mut branches = 0;
    for (token, span) in tokenize(text, false, SyntaxConfig::default()).map_while(Result::ok) {
        if matches!(token, Token::VariableStart | Token::BlockStart) {
            tokens_in_tag = 0;
        } else {
            tokens_in_tag += 1;
        }
        if matches!(token, Token::Ident("elif")) {
            branches += 1;
        }
        if tokens_in_tag > MAX_CHAIN || branches > MAX_CHAIN {
            return Some(span.start_offset as usize..span.end_offset as usize);
        }
    }
    None
}

fn syntax_fault(error: &Error, text: &str) -> TemplateFault {
    let span = match error.range() {
        Some(range)
            if !text[text.floor_char_boundary(range.start)..]
                .trim()
                .is_empty() =>
        {
            range
        }
        // The parser ran off the end. Point at the last tag, which is likely the unclosed one.
        _ => {
            let openings = ["{{", "{%", "{#"]
                .iter()
                .filter_map(|open| text.rfind(open));
            openings.max().map_or(0..0, |start| start..start + 2)
        }
    };
    let detail = error.detail().unwrap_or("syntax error");
    let message = format!("this template does not parse: {detail}");
    let help = "to keep braces as text, put them between {% raw %} and {% endraw %}";
    TemplateFault::new(Code::TemplateSyntax, &span, message, help)
}

/// Finds the variables, filters and tests that do not exist, in the compiled instructions.
fn unknown_names(template: &Template, text: &str, known: &[&str]) -> Vec<TemplateFault> {
    let mut undeclared = template.undeclared_variables(false);
    undeclared.retain(|name| {
        !known.contains(&name.as_str()) && ENVIRONMENT.globals().all(|(global, _)| global != name)
    });
    let instructions = &get_compiled_template(template).instructions;
    let mut state = ENVIRONMENT.empty_state();
    let mut faults = Vec::new();
    for index in 0.. {
        let Some(instruction) = instructions.get(index) else {
            break;
        };
        // A filter or test is called with no arguments, only to learn whether it exists.
        let (code, what, name, choices) = match *instruction {
            Instruction::Lookup(name) | Instruction::CallFunction(name, _)
                if undeclared.remove(name) =>
            {
                (Code::UnknownVariable, "variable", name, known)
            }
            Instruction::ApplyFilter(name, ..)
                if state
                    .apply_filter(name, &[])
                    .is_err_and(|error| error.kind() == ErrorKind::UnknownFilter) =>
            {
                (Code::UnknownFilter, "filter", name, &COMMON_FILTERS[..])
            }
            Instruction::PerformTest(name, ..)
                if state
                    .perform_test(name, &[])
                    .is_err_and(|error| error.kind() == ErrorKind::UnknownTest) =>
            {
                (Code::UnknownFilter, "test", name, &COMMON_TESTS[..])
            }
            _ => continue,
        };
        let tag = instructions.get_span(index);
        let span = span_of(name, text, tag.map_or(0, |tag| tag.start_offset as usize));
        let (message, help) = (format!("unknown {what} `{name}`"), suggest(name, choices));
        faults.push(TemplateFault::new(code, &span, message, &help));
    }
    faults
}

/// Where `name` first occurs at or after `offset`, or else anywhere in the text.
fn span_of(name: &str, text: &str, offset: usize) -> Range<usize> {
    let offset = text.floor_char_boundary(offset);
    let start = match text[offset..].find(name) {
        Some(distance) => offset + distance,
        None => text.find(name).unwrap_or(0),
    };
    start..start + name.len()
}

pub(crate) fn render(text: &str, values: &Map<String, Value>) -> Result<String, String> {
    match ENVIRONMENT.render_str(text, minijinja::value::Serde(values)) {
        Ok(rendered) => Ok(rendered.trim_matches('\n').to_owned()),
        Err(error) => Err(in_words(&error, text)),
    }
}

/// Why `text` could not be rendered or evaluated.
pub(super) fn in_words(error: &Error, text: &str) -> String {
    if error.kind() == ErrorKind::OutOfFuel {
        return format!(
            "it does more than the limit of {FUEL} units of work (one instruction or 64 bytes each)"
        );
    }
    let piece = error
        .range()
        .and_then(|range| text.get(range))
        .unwrap_or_default();
    let detail = error
        .detail()
        .map_or(error.kind().to_string(), String::from);
    format!(
        "{detail}, at `{piece}` on its line {}",
        error.line().unwrap_or(1)
    )
}

/// Whether a template is more than plain text.
pub(crate) fn has_tags(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// A template that renders as exactly this text.
pub(crate) fn literal(text: &str) -> String {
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
