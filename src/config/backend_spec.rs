//! How the user names a backend.

use std::fmt;

/// `NAME` or `NAME:MODEL`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BackendSpec {
    /// The name of a profile.
    pub name: String,
    pub model: Option<String>,
}

impl BackendSpec {
    /// The members of a panel, which have commas between them.
    pub(crate) fn list(text: &str) -> Vec<BackendSpec> {
        text.split(',').map(BackendSpec::from).collect()
    }

    /// What [`BackendSpec::list`] reads.
    pub(crate) fn join(specs: &[BackendSpec]) -> String {
        Vec::from_iter(specs.iter().map(BackendSpec::to_string)).join(",")
    }
}

impl From<&str> for BackendSpec {
    fn from(text: &str) -> BackendSpec {
        let text = text.trim();
        let (name, model) = text.split_once(':').unwrap_or((text, ""));
        BackendSpec {
            name: name.into(),
            model: (!model.is_empty()).then(|| model.into()),
        }
    }
}

impl fmt::Display for BackendSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.model {
            Some(model) => write!(f, "{}:{model}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
