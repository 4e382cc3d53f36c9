//! The identity of a stage that runs, and of a pass: one conversation with a model.

use std::fmt;

/// The stages that lead to one, the outermost first. It is shown as `review`, as `review:2` for its
/// second time, as `outer/inner`, or as `port/3` for an item. The run's own capability has the empty label.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StageLabel(pub Vec<StageTime>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StageTime {
    pub name: String,
    /// How often the stage has started, counted from 1.
    pub time: u32,
}

impl StageLabel {
    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// As reports give it. The root has none.
    pub(crate) fn name(&self) -> Option<String> {
        (!self.is_root()).then(|| self.to_string())
    }

    pub(crate) fn child(&self, name: &str, time: u32) -> StageLabel {
        let mut child = self.clone();
        let name = name.into();
        child.0.push(StageTime { name, time });
        child
    }

    /// An item of `for_each` stands in a label as its number, which no stage's name can be.
    pub(crate) fn is_in_item(&self) -> bool {
        self.0
            .iter()
            .any(|stage| stage.name.parse::<usize>().is_ok())
    }

    /// The same for every time that the stage runs.
    pub(crate) fn without_times(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|stage| stage.name.as_str()).collect();
        names.join("/")
    }
}

impl fmt::Display for StageLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, StageTime { name, time }) in self.0.iter().enumerate() {
            let slash = if index == 0 { "" } else { "/" };
            write!(f, "{slash}{name}")?;
            if *time > 1 {
                write!(f, ":{time}")?;
            }
        }
        Ok(())
    }
}

/// Shown as `stage/step#part@backend`, without the pieces that its run has only one of.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PassId {
    pub stage: StageLabel,
    pub step: String,
    /// Counted from 1.
    pub part: Option<usize>,
    pub backend: Option<String>,
}

impl PassId {
    /// The keys under which a replay script can hold this pass's turns, the most specific first.
    pub(crate) fn script_keys(&self) -> [String; 3] {
        // A stage is handed only its own part of a script.
        let in_stage = PassId {
            stage: StageLabel::default(),
            ..self.clone()
        };
        let on_any_backend = PassId {
            backend: None,
            ..in_stage.clone()
        };
        [
            in_stage.to_string(),
            on_any_backend.to_string(),
            self.step.clone(),
        ]
    }
}

impl fmt::Display for PassId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.stage.is_root() {
            write!(f, "{}/", self.stage)?;
        }
        f.write_str(&self.step)?;
        if let Some(part) = self.part {
            write!(f, "#{part}")?;
        }
        if let Some(backend) = &self.backend {
            write!(f, "@{backend}")?;
        }
        Ok(())
    }
}
