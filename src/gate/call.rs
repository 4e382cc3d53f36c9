//! What goes into a tool, and why nothing came out.

use serde_json::Value;

use crate::base::text::clip;
use crate::workspace::{Barrier, ReadError};

pub enum Refusal {
    /// The contract stopped the call.
    Denied { clause: &'static str, why: String },
    /// The call was allowed and went wrong. The text tells the model how to repair it.
    Failed(String),
}

impl Refusal {
    pub fn barred(path: &str, barrier: Barrier) -> Refusal {
        Refusal::Denied {
            clause: barrier.clause(),
            why: format!("{} {barrier}", clip(path, 300)),
        }
    }

    pub fn unreadable(path: &str, error: ReadError) -> Refusal {
        match error {
            ReadError::Barred(barrier) => Refusal::barred(path, barrier),
            other => Refusal::Failed(format!("{} {other}.", clip(path, 300))),
        }
    }
}

pub struct Arguments(pub Value);

impl Arguments {
    fn get(&self, name: &str) -> Result<&Value, Refusal> {
        match &self.0 {
            Value::Object(_) => Ok(&self.0[name]),
            _ => Err(Refusal::Failed(
                "The arguments are not a JSON object. Send the call again.".into(),
            )),
        }
    }

    pub fn text(&self, name: &str) -> Result<&str, Refusal> {
        self.get(name)?.as_str().ok_or_else(|| {
            Refusal::Failed(format!("The argument `{name}` is needed, as a string."))
        })
    }

    pub fn optional_text(&self, name: &str) -> Result<Option<&str>, Refusal> {
        if self.get(name)?.is_null() {
            Ok(None)
        } else {
            self.text(name)
                .map(|text| Some(text).filter(|text| !text.is_empty()))
        }
    }

    /// Small models send `"10"` or `10.0` for 10. Zero counts as absent.
    pub fn count(&self, name: &str) -> Result<Option<usize>, Refusal> {
        let value = self.get(name)?;
        match value.as_f64().or_else(|| value.as_str()?.parse().ok()) {
            Some(number @ 0.0..) => Ok(Some(number as usize).filter(|count| *count > 0)),
            _ if value.is_null() => Ok(None),
            _ => Err(Refusal::Failed(format!(
                "The argument `{name}` must be a positive whole number."
            ))),
        }
    }
}
