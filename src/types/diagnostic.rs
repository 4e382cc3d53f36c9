//! A fault in a file that the user wrote, with its place.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::base::text::clip;
use crate::types::Tool;

/// A decoded file and the name under which messages show it.
#[derive(Debug, PartialEq)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// The stable name of a kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Code {
    Unreadable,
    Encoding,
    Syntax,
    Limit,
    ForeignFile,
    UnknownField,
    MissingField,
    WrongType,
    BadValue,
    UnknownTool,
    ToolConflict,
    Irreversible,
    UnknownParent,
    ExtendsCycle,
    WidensParent,
    TemplateSyntax,
    UnknownVariable,
    UnknownFilter,
    UnusedFiles,
    UnusedInput,
    BadOutputSchema,
    BadPattern,
    BadInput,
    UnknownPersona,
    NameCollision,
    BadStage,
    UnknownCapability,
    UnknownInput,
    UnknownStage,
    StageOrder,
    ExceedsCeiling,
    UsesCycle,
    InvisibleText,
    NewerVersion,
    PackChanged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Level {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Diagnostic {
    pub level: Level,
    pub code: Code,
    pub message: String,
    pub help: Option<String>,
    pub file: String,
    pub line: usize,
    /// Counted in characters, from 1.
    pub column: usize,
    /// The underlined text.
    pub text: String,
    #[serde(skip)]
    pub source: Arc<Source>,
    #[serde(skip)]
    pub span: Range<usize>,
}

impl Diagnostic {
    pub(crate) fn new(
        code: Code,
        message: impl Into<String>,
        source: &Arc<Source>,
        span: Range<usize>,
    ) -> Self {
        let text = &source.text;
        let start = text.floor_char_boundary(span.start);
        let line_end = text[start..]
            .find('\n')
            .map_or(text.len(), |length| start + length);
        let end = text.ceil_char_boundary(span.end).clamp(start, line_end);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        Diagnostic {
            level: Level::Error,
            code,
            message: message.into(),
            help: None,
            file: source.name.clone(),
            line: text[..start].matches('\n').count() + 1,
            column: text[line_start..start].chars().count() + 1,
            text: text[start..end].to_owned(),
            source: source.clone(),
            span: start..end,
        }
    }

    /// A fault of a file as a whole.
    pub(crate) fn of_file(code: Code, message: impl Into<String>, file: &str) -> Self {
        let source = Arc::new(Source {
            name: file.into(),
            text: String::new(),
        });
        Diagnostic::new(code, message, &source, 0..0)
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub(crate) fn warning(mut self) -> Self {
        self.level = Level::Warning;
        self
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}:{}: {}",
            self.file, self.line, self.column, self.message
        )?;
        match &self.help {
            Some(help) => write!(f, " ({help})"),
            None => Ok(()),
        }
    }
}

/// The choice that a misspelt word most likely means, if one is close enough.
pub(crate) fn closest<'a, S: AsRef<str>>(given: &str, choices: &'a [S]) -> Option<&'a str> {
    let given: String = given.to_lowercase().chars().take(100).collect();
    let choices = choices.iter().map(AsRef::as_ref);
    if let Some(tool) = Tool::equivalents(&given).into_iter().next()
        && let Some(choice) = choices.clone().find(|choice| *choice == tool.name())
    {
        return Some(choice);
    }
    let likeness = |choice: &str| strsim::jaro_winkler(&given, choice);
    let best = choices.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) >= 0.8).then_some(best)
}

/// A hint for a misspelt word: the closest choice, or else all of them.
pub(crate) fn suggest<S: AsRef<str>>(given: &str, choices: impl IntoIterator<Item = S>) -> String {
    let choices: Vec<String> = choices
        .into_iter()
        .map(|choice| choice.as_ref().to_owned())
        .collect();
    match closest(given, &choices) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if choices.is_empty() => "there is none to choose from".into(),
        None => format!("choose from: {}", clip(&choices.join(", "), 400)),
    }
}
