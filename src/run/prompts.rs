//! A stage's templates with their values, and rendering them for one pass.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::capability::manifest::{Capability, InputKind, Output, Step};
use crate::capability::template;
use crate::model::{Image, Prompt};
use crate::plan::Plan;
use crate::review;
use crate::types::Failure;
use crate::workspace::{RelPath, Secrets};

pub(crate) struct Prompts {
    pub capability: Arc<Capability>,
    pub values: Map<String, Value>,
    /// The user's current folder.
    pub folder: RelPath,
    /// What is told of the runs that this one continues.
    pub earlier: String,
    /// The user's pictures, each with the name that the tools know it by.
    pub pictures: Vec<(String, Image)>,
    pub secrets: Arc<Secrets>,
}

impl Prompts {
    /// The prompt of a pass. If it carries several steps, each stands under a heading.
    pub(crate) fn render_steps(
        &self,
        plan: &Plan,
        steps: &[&Step],
        part: &str,
    ) -> Result<Prompt, Failure> {
        if let [step] = steps {
            return self.render(plan, &step.prompt, part);
        }
        let mut own = String::from("Cover each of the following, all in this one answer.\n\n");
        for step in steps {
            own.push_str(&format!("## {}\n", step.name));
            if !step.paths.is_empty() {
                let only = format!("Only for the files that match {}.", json!(step.paths));
                own.push_str(&format!("{}\n", template::literal(&only)));
            }
            // The block keeps one step's variables from the next.
            own.push_str(&format!(
                "{{% with %}}{}{{% endwith %}}\n\n\n",
                step.prompt.trim()
            ));
        }
        if self.capability.has_review() {
            own.push_str(review::CLOSING);
        }
        self.render(plan, &own, part)
    }

    /// A prompt under the stage's system prompt that gives this text and instruction in place of
    /// the stage's own.
    pub(crate) fn asking(
        &self,
        plan: &Plan,
        text: &str,
        instruction: &str,
    ) -> Result<Prompt, Failure> {
        let mut values = self.values_with("-");
        // An input's name is in lower case, so this variable cannot hide one.
        values.insert("Text".into(), text.trim_end().into());
        self.fill(plan, "{{ Text }}", instruction, &values)
    }

    /// `step` is the step's own template, and `part` the text of its part.
    pub(crate) fn render(&self, plan: &Plan, step: &str, part: &str) -> Result<Prompt, Failure> {
        let user = &self.capability.prompt.user;
        self.fill(plan, user, step, &self.values_with(part))
    }

    fn values_with(&self, part: &str) -> Map<String, Value> {
        let mut values = self.values.clone();
        if let Some(name) = self.capability.input_of_kind(InputKind::Files) {
            values.insert(name.into(), part.trim_end().into());
        }
        values
    }

    fn fill(
        &self,
        plan: &Plan,
        user: &str,
        step: &str,
        values: &Map<String, Value>,
    ) -> Result<Prompt, Failure> {
        let name = &self.capability.name;
        let render = |text: &str| {
            template::render(text, values).map_err(|why| {
                Failure::refused(format!("a prompt of `{name}` cannot be rendered: {why}"))
            })
        };
        let personas = plan.personas.iter();
        let mut system: Vec<_> = personas.map(|persona| persona.text.clone()).collect();
        for text in &self.capability.prompt.system {
            system.push(render(text)?);
        }
        if !self.folder.is_root() && !plan.granted.is_empty() {
            system.push(format!(
                "The user's current folder is {:?}, and the paths that they give may start there. Your tools' paths start at the workspace root.",
                self.folder.as_str()
            ));
        }
        if self.capability.output != Output::Text {
            system.push("Give your answer by calling the tool `submit`.".into());
        }
        system.retain(|text| !text.trim().is_empty());
        let mask = |text: &str| self.secrets.for_model(text);
        let (names, images): (Vec<_>, _) = self.pictures.iter().cloned().unzip();
        let mut prompt = Prompt {
            system: mask(&system.join("\n\n")),
            shared: mask(&render(user)?),
            own: mask(&render(step)?),
            images,
        };
        if prompt.user_blocks().is_empty() {
            let message = format!("the prompt of `{name}` is empty with these inputs");
            return Err(Failure::refused(message));
        }
        if !names.is_empty() {
            let sentence = format!("The user attached {}.", names.join(", "));
            prompt.shared.append("\n\n", mask(&sentence));
        }
        if !self.earlier.is_empty() {
            let request = std::mem::replace(&mut prompt.shared, mask(&self.earlier));
            prompt.shared.append("\n\n", request);
        }
        Ok(prompt)
    }
}
