//! The items of a stage's `for_each`.

use super::arguments::Arguments;
use super::workflow::WorkflowRun;
use super::{CompiledStage, inputs};
use crate::capability::manifest::{InputKind, StageSpec};
use crate::review::selection::{SelectionQuery, select};
use crate::types::{ChangeKind, Failure, ItemReport, StageLabel, Status, Usage};

pub(super) const MAX_ITEMS: usize = 1000;

pub(super) enum FanOutItem {
    Due(serde_json::Value, Arguments),
    /// The run that this one continues has done it.
    Done(ItemReport),
}

impl WorkflowRun<'_> {
    /// Those that a continued run kept are done already, unless their changes have been taken back.
    pub(super) async fn items(
        &self,
        declared: &StageSpec,
        stage: &CompiledStage,
        label: &StageLabel,
    ) -> Result<Vec<FanOutItem>, Failure> {
        let compiled = self.executor.compiled;
        let earlier = compiled.earlier.as_ref();
        let earlier_items = earlier.map_or(&[][..], |earlier| earlier.items(label, &compiled.spec));
        let before_kill = earlier.map(|earlier| earlier.items_before_kill(label, &compiled.spec));
        let before_kill = before_kill.unwrap_or_default();
        let values = if !self.values.lists_files(declared) {
            self.values.items(declared, None)?
        } else if !earlier_items.is_empty()
            && earlier.is_some_and(|earlier| earlier.had_the_files_of(&compiled.spec))
        {
            // The files that the earlier items made or renamed are no new items.
            earlier_items.iter().map(|done| done.item.clone()).collect()
        } else {
            let mut files = self.selected_files(stage, label).await?;
            for change in before_kill.iter().flat_map(|done| &done.changes) {
                files.retain(|file| *file != change.path || change.kind != ChangeKind::Created);
            }
            self.values.items(declared, Some(files))?
        };
        let draft = self.executor.finished_draft().await?;
        let is_gone = |done: &ItemReport| {
            draft
                .as_ref()
                .is_some_and(|draft| draft.has_any_of(&done.originals))
        };
        let mut items = Vec::new();
        for value in values {
            let done = earlier_items
                .iter()
                .chain(before_kill.iter().copied())
                .find(|done| done.item == value && done.status == Status::Ok && !is_gone(done));
            items.push(match done {
                Some(done) => FanOutItem::Done(ItemReport {
                    usage: Usage::default(),
                    ..done.clone()
                }),
                None => {
                    let arguments =
                        self.values
                            .arguments(declared, &stage.capability, Some(&value))?;
                    FanOutItem::Due(value, arguments)
                }
            });
        }
        Ok(items)
    }

    /// The files that the workflow's `files` input selects now, of those that the stage may read.
    async fn selected_files(
        &self,
        stage: &CompiledStage,
        label: &StageLabel,
    ) -> Result<Vec<String>, Failure> {
        let (executor, arguments) = (self.executor, &self.call.arguments);
        let mut plans = stage.all().into_iter().flat_map(CompiledStage::plans);
        let Some(plan) = plans.next() else {
            return Ok(Vec::new());
        };
        let (compiled, plan) = (executor.compiled.clone(), plan.clone());
        let paths = inputs::of_kind(self.capability, InputKind::Files, &arguments.inputs);
        let paths: Vec<_> = paths.into_iter().map(String::from).collect();
        let (folder, draft) = (arguments.folder.clone(), executor.draft());
        let selecting = executor.run.cancellation.or_blocking(move || {
            let tree = compiled.files_to_select_from(draft.as_ref())?;
            let scope = plan.contract.scope.at_its_widest();
            let view = compiled.view_in_scope(&scope, &plan, tree)?;
            let query = SelectionQuery {
                folder: &folder,
                range: compiled.range.as_ref(),
                exclude: &compiled.spec.options.exclude,
                changed: &[],
                stdin: None,
                is_review: false,
                steps: Vec::new(),
            };
            let paths: Vec<_> = paths.iter().map(String::as_str).collect();
            let selection = select(&query, &paths, &view, usize::MAX)?;
            let mut files: Vec<_> = selection.files().map(String::from).collect();
            // A change also lists the files that it deletes.
            files.retain(|file| view.locate(file).is_ok_and(|(_, kind)| kind.is_some()));
            Ok((files, selection.skipped))
        });
        let (files, skipped) = selecting.await?;
        executor
            .results()
            .skipped
            .insert(label.without_times(), skipped);
        Ok(files)
    }
}
