//! Live cases: each runs several times on each backend, and its passes are counted.

use std::time::Instant;

use indexmap::IndexSet;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::BoundCase;
use crate::backend;
use crate::config::{BackendSpec, Host};
use crate::run::Options;
use crate::types::{Failure, FailureKind, Status, Usage};

/// How one live case went on one backend, summed over its runs.
#[derive(Default, Serialize)]
pub(crate) struct Score {
    pub file: String,
    pub capability: String,
    pub backend: String,
    pub against: Option<String>,
    pub runs: u32,
    pub passes: u32,
    pub usage: Usage,
    pub seconds: f64,
    /// Enough of its runs passed.
    pub passed: bool,
    /// Each reason for which a run failed, once.
    pub unmet: IndexSet<String>,
}

pub(crate) struct LiveComparison<'a> {
    pub cases: Vec<BoundCase<'a>>,
    pub host: &'a Host,
    /// Its backends run one by one. Its caps on tokens and dollars are for all runs together.
    pub options: Options,
    pub runs: u32,
    /// The share of its runs that a case must pass.
    pub min_pass: f64,
}

impl LiveComparison<'_> {
    /// Refuses what would fail every run of a case or a backend, before any is paid for.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        for spec in self.backends() {
            let resolved = self.host.profiles.resolve(spec)?;
            if self.options.script.is_none() {
                backend::for_engine(&resolved.engine).readiness(&resolved.profile, self.host)?;
            }
        }
        for live in self.cases.iter().filter(|live| live.against.is_none()) {
            for backend in self.backends() {
                let checked = live.check(&self.options_for(backend, &Usage::default())?);
                checked.map_err(|failure| failure.after(&live.source.file))?;
            }
        }
        Ok(())
    }

    fn backends(&self) -> IndexSet<&BackendSpec> {
        self.options.members(self.host).iter().collect()
    }

    /// Gives the scores, and why it stopped early if it did. Every case and backend has its first
    /// run before any has its second, so an early stop leaves them comparable.
    pub(crate) async fn run(
        &self,
        interrupted: &CancellationToken,
        mut after_each_run: impl FnMut(&Score, bool),
    ) -> (Vec<Score>, Option<Failure>) {
        let mut rows = Vec::new();
        for live in &self.cases {
            for backend in self.backends() {
                let score = Score {
                    file: live.source.file.clone(),
                    capability: live.capability.name.clone(),
                    backend: backend.to_string(),
                    against: live.against.map(String::from),
                    ..Score::default()
                };
                rows.push((live, score));
            }
        }
        let mut spent = Usage::default();
        let mut stop = None;
        let mut unreachable = Vec::new();
        'all: for _ in 0..self.runs {
            for (live, score) in &mut rows {
                if unreachable.contains(&score.backend) {
                    continue;
                }
                match self.run_once(live, score, &mut spent, interrupted).await {
                    Ok(has_passed) => after_each_run(score, has_passed),
                    // The other backends can still be compared.
                    Err(failure) if failure.status == Status::Error => {
                        score.unmet.insert(failure.message.clone());
                        stop = Some(failure.after(format!("on {}", score.backend)));
                        unreachable.push(score.backend.clone());
                    }
                    Err(failure) => {
                        stop = Some(failure);
                        break 'all;
                    }
                }
            }
        }
        (rows.into_iter().map(|(_, score)| score).collect(), stop)
    }

    /// True if the run passed. A run that gives an error says nothing of its model, and does not count.
    async fn run_once(
        &self,
        live: &BoundCase<'_>,
        score: &mut Score,
        spent: &mut Usage,
        interrupted: &CancellationToken,
    ) -> Result<bool, Failure> {
        let options = self.options_for(&score.backend.as_str().into(), spent)?;
        let start = Instant::now();
        let run = live.run(&options, interrupted).await;
        let run = run.map_err(|failure| failure.after(&live.source.file))?;
        score.seconds += start.elapsed().as_secs_f64();
        score.usage += run.usage;
        *spent += run.usage;
        if interrupted.is_cancelled() {
            return Err(Failure::interrupted());
        }
        if let Some(failure) = run.unexpected {
            let caps = self.options.flags.caps;
            let has_cap = caps.tokens.is_some() || caps.usd.is_some();
            let never_answered = run.usage.tokens() == 0;
            match failure.status {
                _ if failure.kind == FailureKind::SpendingCap => return Err(cap_is_spent()),
                Status::BudgetExceeded if never_answered && has_cap => return Err(cap_is_spent()),
                Status::Error if never_answered => return Err(failure),
                // An earlier version of a capability may well refuse a later case.
                Status::Refused if live.against.is_none() => {
                    return Err(failure.after(&live.source.file));
                }
                _ => {}
            }
        }
        let has_passed = run.unmet.is_empty();
        score.runs += 1;
        score.passes += u32::from(has_passed);
        score.passed = f64::from(score.passes) / f64::from(score.runs) >= self.min_pass;
        score.unmet.extend(run.unmet);
        Ok(has_passed)
    }

    /// For one run, with what is left of the tokens and dollars.
    fn options_for(&self, backend: &BackendSpec, spent: &Usage) -> Result<Options, Failure> {
        let mut options = self.options.clone();
        options.backends = vec![backend.clone()];
        let caps = &mut options.flags.caps;
        caps.tokens = caps.tokens.map(|cap| cap.saturating_sub(spent.tokens()));
        // Once a cost is unknown, nothing is known to be left.
        caps.usd = caps.usd.map(|cap| cap - spent.usd.unwrap_or(cap));
        if caps.tokens == Some(0) || caps.usd.is_some_and(|left| left <= 0.0) {
            return Err(cap_is_spent());
        }
        Ok(options)
    }
}

fn cap_is_spent() -> Failure {
    Failure::new(
        Status::BudgetExceeded,
        "the cap was reached before all runs were done",
    )
    .hint("--max-usd and --max-tokens are for all runs together; raise them, or lower --runs")
}
