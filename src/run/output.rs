//! Joins the answers of a stage's passes into its output.

use serde_json::Value;

use super::digest::answers_in;
use super::scheduler::{Pass, PassResult, Scheduler};
use crate::capability::manifest::Output;
use crate::review::findings::Report;

const MERGE_STEP: &str = "merge";

pub(crate) enum StageOutput {
    /// The text or the JSON value. Null if there is none.
    Value(Value),
    Findings(Report),
}

impl StageOutput {
    pub(crate) fn to_value(&self) -> Value {
        match self {
            StageOutput::Value(value) => value.clone(),
            StageOutput::Findings(report) => serde_json::json!(report),
        }
    }
}

impl Default for StageOutput {
    fn default() -> StageOutput {
        StageOutput::Value(Value::Null)
    }
}

/// Merging JSON answers takes one more pass, which is added to `passes`.
pub(crate) async fn join(scheduler: &Scheduler<'_>, passes: &mut Vec<PassResult>) -> StageOutput {
    match &scheduler.stage.capability.output {
        Output::Text => StageOutput::Value(join_texts(passes)),
        Output::Json { schema } => StageOutput::Value(join_values(scheduler, passes, schema).await),
        Output::Findings => StageOutput::Findings(Report {
            findings: scheduler.stage.findings_of(passes),
            ..Report::default()
        }),
    }
}

fn join_texts(passes: &[PassResult]) -> Value {
    if let [only] = passes {
        return only.answer.clone().unwrap_or_default();
    }
    let mut sections = Vec::new();
    for pass in passes {
        if let Some(Value::String(text)) = &pass.answer {
            sections.push(format!("## {}\n\n{text}", pass.id));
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
async fn join_values(
    scheduler: &Scheduler<'_>,
    passes: &mut Vec<PassResult>,
    schema: &Value,
) -> Value {
    let stage = scheduler.stage;
    let mut results: Vec<_> = passes.iter().collect();
    if stage.is_chain {
        let parts = passes.chunk_by(|a, b| a.report.part == b.report.part);
        results.clear();
        for part in parts {
            let last = &part[part.len() - 1].id.step;
            results.extend(part.iter().filter(|pass| pass.id.step == *last));
        }
    }
    if let [only] = results[..] {
        return only.answer.clone().unwrap_or_default();
    }
    if results.is_empty() || results.iter().any(|pass| pass.answer.is_none()) {
        return Value::Null;
    }
    let plan = &results[0].plan;
    let pass = Pass {
        id: stage.pass_id(MERGE_STEP, None, plan),
        plan,
        part: 0,
        answer_schema: Some(schema),
    };
    let prompt = || {
        let mut prompt = stage.prompts.render(
            plan,
            "",
            "[The files were read in parts; the answers follow.]",
        )?;
        let answers = answers_in(&results);
        prompt.own =
            format!("The work was done in pieces. Combine their answers into one.\n\n{answers}");
        Ok(prompt)
    };
    let merged = scheduler.run_pass(pass, prompt).await;
    let answer = merged.answer.clone().unwrap_or_default();
    passes.push(merged);
    answer
}
