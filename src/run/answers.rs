//! Joins the answers of a stage's passes into its output.

use serde::Serialize;
use serde_json::Value;

use super::scheduler::{Pass, Scheduler};
use crate::base::json::plain;
use crate::capability::manifest::Output;
use crate::gate::AnswerForm;
use crate::review::findings::Report;
use crate::review::{Answer, PassResult};

const MERGE_STEP: &str = "merge";

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum StageOutput {
    /// The text or the JSON value. Null if there is none.
    Value(Value),
    Review(Report),
}

impl StageOutput {
    pub(crate) fn report(&self) -> Option<&Report> {
        match self {
            StageOutput::Value(_) => None,
            StageOutput::Review(report) => Some(report),
        }
    }
}

impl Default for StageOutput {
    fn default() -> StageOutput {
        StageOutput::Value(Value::Null)
    }
}

/// Each answer under its step's name. None is cut: a pass that cannot hold them all must fail.
pub(super) fn answers_in(passes: &[&PassResult]) -> String {
    let mut text = String::new();
    for pass in passes.iter().filter(|pass| pass.answer.is_some()) {
        text += &format!("## {}\n{}\n\n", pass.report.name, plain(&pass.value()));
    }
    text
}

impl Scheduler<'_> {
    /// Merging JSON answers takes one more pass, which is added to `passes`.
    pub(super) async fn join_answers(&self, passes: &mut Vec<PassResult>) -> Value {
        match &self.prepared.stage.capability.output {
            Output::Json { schema } => self.join_values(passes, schema).await,
            _ => self.join_texts(passes),
        }
    }

    fn join_texts(&self, passes: &[PassResult]) -> Value {
        if let [only] = passes {
            return only.value();
        }
        let mut sections = Vec::new();
        for (planned, pass) in self.prepared.passes.iter().zip(passes) {
            if let Some(Answer::Text(text)) = &pass.answer {
                sections.push(format!("## {}\n\n{text}", self.prepared.id_of(planned)));
            }
        }
        if sections.is_empty() {
            Value::Null
        } else {
            sections.join("\n\n").into()
        }
    }

    /// Several JSON answers are not one that meets the schema, so a last pass combines them. Of a
    /// chain, only the last step counts.
    async fn join_values(&self, passes: &mut Vec<PassResult>, schema: &Value) -> Value {
        let prepared = self.prepared;
        let mut results = Vec::new();
        for part in passes.chunk_by(|a, b| a.report.part == b.report.part) {
            let last = &part[part.len() - 1].report.name;
            results.extend(
                part.iter()
                    .filter(|pass| !prepared.stage.is_chain || pass.report.name == *last),
            );
        }
        if let [only] = results[..] {
            return only.value();
        }
        if results.is_empty() || results.iter().any(|pass| pass.answer.is_none()) {
            return Value::Null;
        }
        let member = prepared.stage.workers[results[0].worker].member;
        let pass = Pass {
            id: prepared.pass_id(MERGE_STEP, None, member),
            member,
            form: AnswerForm::Json(schema.clone()),
        };
        let prompt = || {
            let part = "[The files were read in parts; the answers follow.]";
            let request = "The work was done in pieces. Combine their answers into one.";
            let mut prompt = prepared
                .prompts
                .render(&prepared.stage.plans[member], "", part)?;
            let text = format!("{request}\n\n{}", answers_in(&results));
            prompt.own = prepared.view.rules.secrets.for_model(&text);
            Ok(prompt)
        };
        let merged = self.run_pass(pass, prompt).await;
        let answer = merged.value();
        passes.push(merged);
        answer
    }
}
