//! `for_each`: a stage runs once for each item, on a draft of the run's draft. An item's changes
//! are kept only if it ends well and they merge.

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::{RwLock, Semaphore};

use super::CompiledStage;
use super::answers::StageOutput;
use super::executor::{Executor, StageCall, StageResult};
use super::items::FanOutItem;
use crate::base::json::plain;
use crate::base::text::{clip, count, escape_line};
use crate::draft::Draft;
use crate::draft::apply::ApplyError;
use crate::types::{Event, Failure, FailureKind, ItemReport, StageLabel, Status};

/// An item whose changes conflict with another's is tried once more, on the merged draft.
const ATTEMPTS: u32 = 2;

struct FanOut<'a> {
    executor: &'a Executor<'a>,
    stage: &'a CompiledStage,
    label: &'a StageLabel,
    /// The run's draft. `None` if nothing can be written or run.
    draft: Option<Arc<Draft>>,
    /// Held for reading while the run's draft is copied, and for writing while an item is merged
    /// into it. So no copy has half of an item's changes.
    turn: RwLock<()>,
    /// Why no further item starts: the run's budget is spent, or the run has been ended.
    stopped: OnceLock<Failure>,
    /// A permit for each item that may run at once.
    slots: Semaphore,
    finished: AtomicUsize,
    total: usize,
}

impl Executor<'_> {
    pub(super) async fn run_items(
        &self,
        stage: &CompiledStage,
        label: &StageLabel,
        items: Vec<FanOutItem>,
    ) -> Result<StageResult, Failure> {
        let draft = self.finished_draft().await?;
        let jobs = self.compiled.spec.options.jobs();
        let due = items
            .iter()
            .filter(|item| matches!(item, FanOutItem::Due(..)));
        let fan_out = FanOut {
            executor: self,
            stage,
            label,
            draft,
            turn: RwLock::default(),
            stopped: OnceLock::new(),
            slots: Semaphore::new(jobs),
            finished: AtomicUsize::new(0),
            total: due.count(),
        };
        self.run.ledger.expect_passes(jobs.min(fan_out.total));
        let numbered = (1..).zip(items);
        let running = numbered.map(|(number, item)| fan_out.run_item(number, item));
        let reports = join_all(Vec::from_iter(running)).await;
        let writes = stage.all().iter().any(|inner| inner.writes());
        Ok(summary(reports, writes, fan_out.stopped.into_inner()))
    }
}

impl FanOut<'_> {
    async fn run_item(&self, number: usize, item: FanOutItem) -> ItemReport {
        let (item, arguments) = match item {
            FanOutItem::Due(item, arguments) => (item, arguments),
            FanOutItem::Done(report) => return report,
        };
        let _slot = self.slots.acquire().await;
        let mut report = ItemReport {
            item,
            ..ItemReport::default()
        };
        if let Some(reason) = self.stopped.get() {
            report.status = reason.status;
            report.error = Some(Failure::new(reason.status, "it was not started"));
            return report;
        }
        let mut ending = Ok(());
        for attempt in 1..=ATTEMPTS {
            let label = self.label.child(&number.to_string(), attempt);
            let call = StageCall::new(label, arguments.clone());
            ending = self.attempt(call, &mut report).await;
            if !matches!(&ending, Err(failure) if failure.kind == FailureKind::Conflict) {
                break;
            }
        }
        let run = self.executor.run;
        if let Err(failure) = ending {
            // An item's own budget or time limit ends only that item.
            let ends_the_run = failure.kind == FailureKind::SpendingCap
                || failure.status == Status::Violation
                || (failure.status == Status::BudgetExceeded && run.ledger.is_out_of_turns());
            if let Some(reason) = run.cancellation.reason() {
                self.stopped.get_or_init(|| reason);
            } else if ends_the_run {
                self.stopped.get_or_init(|| failure.clone());
            }
            report.status = failure.status;
            report.error = Some(failure);
        }
        (run.sink)(&Event::ItemFinished {
            stage: self.label.to_string(),
            finished: self.finished.fetch_add(1, Relaxed) + 1,
            total: self.total,
            report: report.clone(),
        });
        report
    }

    /// Runs the stage for one item and merges its changes. `report` gets its output, usage and
    /// changes.
    async fn attempt(&self, call: StageCall, report: &mut ItemReport) -> Result<(), Failure> {
        let outer = self.executor;
        let copying = self.turn.read().await;
        let pending = self
            .draft
            .as_ref()
            .map(|parent| parent.begin_child())
            .transpose()?;
        let executor = outer.for_item(pending.clone(), self.draft.clone());
        // The item's first request is under way while its draft is made.
        let making = async {
            let _copying = copying;
            let Some(pending) = &pending else {
                return Ok(None);
            };
            let made = outer.run.cancellation.or(pending.ready()).await;
            made.map(Some).inspect_err(|_| pending.cancel())
        };
        let (own, result) = tokio::join!(making, executor.run_stage(self.stage, call));
        report.usage += result.usage;
        report.output = json!(result.output);
        let (Some(own), Some(parent)) = (own?, self.draft.clone()) else {
            return result.failure.map_or(Ok(()), Err);
        };
        let is_good = result.failure.is_none();
        let changes = own.changes_since(0);
        let kept = changes.clone();
        let _merging = self.turn.write().await;
        let merging = tokio::task::spawn_blocking(move || {
            let merged = if is_good {
                parent.take_in_child(&own).map(|()| parent.originals(&kept))
            } else {
                Ok(Default::default())
            };
            // The next item takes this draft over. If that fails, it only has more to copy.
            let _ = own.put_away();
            merged
        });
        let merged = merging
            .await
            .map_err(|error| Failure::error(error.to_string()))?;
        if let Some(failure) = result.failure {
            return Err(failure);
        }
        report.originals = merged.map_err(not_merged)?;
        report.changes = changes;
        Ok(())
    }
}

fn not_merged(error: ApplyError) -> Failure {
    let message = format!("its changes do not merge with those of the other items: {error}");
    match error {
        ApplyError::Conflicts(_) => {
            Failure::new(Status::Failed, message).of_kind(FailureKind::Conflict)
        }
        _ => Failure::error(message),
    }
}

/// The stage's result. Its output says how many items were kept, and why each other was dropped.
fn summary(items: Vec<ItemReport>, writes: bool, stopped: Option<Failure>) -> StageResult {
    let mut dropped = Vec::new();
    for item in &items {
        if let Some(failure) = &item.error {
            let why = escape_line(&clip(&failure.message, 300));
            dropped.push(format!(
                "\n- {}: {why}",
                escape_line(&clip(&plain(&item.item), 200))
            ));
        }
    }
    let total = count(items.len(), "item");
    let mut text = format!("{} of {total} ended well.", items.len() - dropped.len());
    let is_idle = |item: &&ItemReport| item.error.is_none() && item.changes.is_empty();
    let idle: Vec<_> = items
        .iter()
        .filter(is_idle)
        .map(|item| plain(&item.item))
        .collect();
    if writes && !idle.is_empty() {
        text += &format!(
            " No file was changed for: {}.",
            escape_line(&clip(&idle.join(", "), 1000))
        );
    }
    let mut failure = stopped;
    if !dropped.is_empty() {
        text += &format!(" Dropped:\n{}", dropped.concat());
        let message = format!("{} of {total} had to be dropped", dropped.len());
        failure.get_or_insert(
            Failure::new(Status::Failed, message).hint("--continue does only those"),
        );
    }
    StageResult {
        output: StageOutput::Value(text.into()),
        failure,
        usage: items.iter().map(|item| item.usage).sum(),
        items,
        ..StageResult::default()
    }
}
