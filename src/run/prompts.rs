//! A stage's templates with their values, and rendering them for one pass.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::capability::manifest::{Capability, InputKind, Output, Step};
use crate::capability::template;
use crate::model::{Image, Prompt};
use crate::plan::Plan;
use crate::types::Failure;
use crate::workspace::{RelPath, Secrets};

#[derive(Clone)]
pub(crate) struct Prompts {
    system: Vec<String>,
    user: String,
    values: Map<String, Value>,
    /// The variable that stands for a part's text.
    pub part_variable: Option<String>,
    /// The user's current folder.
    pub folder: RelPath,
    /// What is told of the runs that this one continues.
    pub earlier: String,
    /// What ends the prompt of a pass that carries several steps.
    pub closing: &'static str,
    /// The user's pictures, and the sentence that names them.
    pub images: Vec<Image>,
    pub about_images: String,
    structured: bool,
    secrets: Arc<Secrets>,
}

impl Prompts {
    pub(crate) fn new(
        capability: &Capability,
        values: Map<String, Value>,
        secrets: Arc<Secrets>,
    ) -> Prompts {
        Prompts {
            system: capability.prompt.system.clone(),
            user: capability.prompt.user.clone(),
            values,
            part_variable: capability.input_of_kind(InputKind::Files).map(String::from),
            folder: RelPath::default(),
            earlier: String::new(),
            structured: capability.output != Output::Text,
            closing: "",
            images: Vec::new(),
            about_images: String::new(),
            secrets,
        }
    }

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
        own.push_str(self.closing);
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
        let mut prompts = self.clone();
        // An input's name is in lower case, so this variable cannot hide one.
        prompts.values.insert("Text".into(), text.trim_end().into());
        prompts.user = "{{ Text }}".into();
        prompts.render(plan, instruction, "-")
    }

    /// `step` is the step's own template, and `part` the text of its part.
    pub(crate) fn render(&self, plan: &Plan, step: &str, part: &str) -> Result<Prompt, Failure> {
        let part = part.trim_end();
        let mut values = self.values.clone();
        if let Some(name) = &self.part_variable {
            values.insert(name.clone(), part.into());
        }
        let render = |text: &str| {
            template::render(text, &values).map_err(|why| {
                Failure::refused(format!(
                    "a prompt of `{}` cannot be rendered: {why}",
                    plan.capability
                ))
            })
        };
        let mut system: Vec<_> = plan
            .personas
            .iter()
            .map(|persona| persona.text.clone())
            .collect();
        for text in &self.system {
            system.push(render(text)?);
        }
        if !self.folder.is_root() && !plan.granted.is_empty() {
            system.push(format!(
                "The user's current folder is {:?}, and the paths that they give may start there. Your tools' paths start at the workspace root.",
                self.folder.as_str()
            ));
        }
        if self.structured {
            system.push("Give your answer by calling the tool `submit`.".into());
        }
        system.retain(|text| !text.trim().is_empty());
        let mask = |text: &str| self.secrets.for_model(text);
        let mut prompt = Prompt {
            system: mask(&system.join("\n\n")),
            shared: mask(&render(&self.user)?),
            own: mask(&render(step)?),
            images: self.images.clone(),
        };
        if prompt.user_blocks().is_empty() {
            return Err(Failure::refused(format!(
                "the prompt of `{}` is empty with these inputs",
                plan.capability
            )));
        }
        if !self.images.is_empty() {
            prompt.shared.append("\n\n", mask(&self.about_images));
        }
        if !self.earlier.is_empty() {
            let request = std::mem::replace(&mut prompt.shared, mask(&self.earlier));
            prompt.shared.append("\n\n", request);
        }
        Ok(prompt)
    }
}
