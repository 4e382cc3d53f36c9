//! The template language's expressions: a workflow's conditions, and values that keep their type.

use std::ops::Range;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use serde_json::{Map, Value};

use super::template::{ENVIRONMENT, TemplateFault, in_words};
use crate::types::Code;

const OPENING: &str = "{{ ";

/// A name that follows a variable, as `a` does in `x.a` and `x['a']`, or a text in quotes.
pub(crate) struct Reference {
    pub name: String,
    pub span: Range<usize>,
}

impl Reference {
    fn new(name: &str, span: &Span) -> Reference {
        Reference {
            name: name.into(),
            span: span.start_offset as usize..span.end_offset as usize,
        }
    }
}

/// The template that shows an expression's value.
pub(crate) fn as_template(expression: &str) -> String {
    format!("{OPENING}{expression} }}}}")
}

/// The expression of a template that is nothing but one `{{ ... }}`.
pub(crate) fn of_template(text: &str) -> Option<&str> {
    let inner = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    ENVIRONMENT.compile_expression(inner).ok()?;
    Some(inner)
}

/// Finds an expression's faults, with a function that finds those of a template.
pub(crate) fn check(
    expression: &str,
    check_template: impl Fn(&str) -> Vec<TemplateFault>,
) -> Vec<TemplateFault> {
    let mut faults = check_template(&as_template(expression));
    for fault in &mut faults {
        let shifted = |at: usize| at.saturating_sub(OPENING.len()).min(expression.len());
        fault.span = shifted(fault.span.start)..shifted(fault.span.end);
    }
    if faults.iter().any(|fault| fault.code == Code::Limit) {
        return faults;
    }
    let Err(error) = ENVIRONMENT.compile_expression(expression) else {
        return faults;
    };
    let help = if expression.contains("{{") {
        "a condition needs no braces: take out `{{` and `}}`"
    } else {
        "write one expression, such as `stages.tests.status == 'ok' and round < 3`"
    };
    let detail = error.detail().unwrap_or("syntax error");
    let message = format!("this expression does not parse: {detail}");
    let span = error.range().unwrap_or(0..expression.len());
    vec![TemplateFault::new(
        Code::TemplateSyntax,
        &span,
        message,
        help,
    )]
}

/// One place at which a template uses a variable or a filter.
pub(crate) struct Mention {
    /// The names that follow it: `a` and `status` in `stages.a.status == 'ok'`.
    pub path: Vec<Reference>,
    /// The text in quotes that it is compared with.
    pub compared: Option<Reference>,
    /// Its first argument, if that is a text in quotes.
    pub argument: Option<Reference>,
}

pub(crate) fn mentions(text: &str, variable: &str) -> Vec<Mention> {
    let tokens = tokenize(text, false, SyntaxConfig::default());
    let tokens: Vec<_> = tokens.map_while(Result::ok).collect();
    let mut mentions = Vec::new();
    for (index, (token, _)) in tokens.iter().enumerate() {
        let is_field = index > 0 && matches!(tokens[index - 1].0, Token::Dot);
        if is_field || !matches!(token, Token::Ident(name) if *name == variable) {
            continue;
        }
        let mut path = Vec::new();
        let mut rest = &tokens[index + 1..];
        while let [(Token::Dot, _), (Token::Ident(name), span), after @ ..]
        | [
            (Token::BracketOpen, _),
            (Token::Str(name), span),
            (Token::BracketClose, _),
            after @ ..,
        ] = rest
        {
            path.push(Reference::new(name, span));
            rest = after;
        }
        let (mut compared, mut argument) = (None, None);
        if let [(sign, _), (Token::Str(text), span), ..] = rest {
            match sign {
                Token::Eq | Token::Ne => compared = Some(Reference::new(text, span)),
                Token::ParenOpen => argument = Some(Reference::new(text, span)),
                _ => {}
            }
        }
        mentions.push(Mention {
            path,
            compared,
            argument,
        });
    }
    mentions
}

pub(crate) fn value(expression: &str, values: &Map<String, Value>) -> Result<Value, String> {
    serde_json::to_value(evaluate(expression, values)?).map_err(|error| error.to_string())
}

pub(crate) fn holds(expression: &str, values: &Map<String, Value>) -> Result<bool, String> {
    Ok(evaluate(expression, values)?.is_true())
}

fn evaluate(expression: &str, values: &Map<String, Value>) -> Result<minijinja::Value, String> {
    let value = ENVIRONMENT
        .compile_expression(expression)
        .and_then(|compiled| compiled.eval(minijinja::value::Serde(values)))
        .map_err(|error| in_words(&error, expression))?;
    if value.is_undefined() {
        return Err(format!("`{}` is undefined", expression.trim()));
    }
    Ok(value)
}
