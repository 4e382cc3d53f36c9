//! What ends a whole run early: an interrupt, or `--timeout`.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::types::{Failure, Status};

#[derive(Clone)]
pub(crate) struct Cancellation {
    interrupted: CancellationToken,
    /// With `--timeout` in seconds.
    deadline: Option<(Instant, u64)>,
}

impl Cancellation {
    pub(crate) fn new(interrupted: CancellationToken, seconds: Option<u64>) -> Cancellation {
        Cancellation {
            interrupted,
            deadline: seconds
                .map(|seconds| (Instant::now() + Duration::from_secs(seconds), seconds)),
        }
    }

    /// Why the run has been cancelled, if it has.
    pub(crate) fn reason(&self) -> Option<Failure> {
        self.or(std::future::pending::<Result<(), _>>())
            .now_or_never()?
            .err()
    }

    /// [`Cancellation::or`] for work that blocks. It runs on another thread, so that Ctrl-C is heard.
    pub(crate) async fn or_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let working = tokio::task::spawn_blocking(work);
        self.or(async {
            working
                .await
                .map_err(|error| Failure::error(error.to_string()))?
        })
        .await
    }

    /// The result of the work, unless the run is cancelled first.
    pub(crate) async fn or<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let timeout = async {
            let Some((deadline, seconds)) = self.deadline else {
                return std::future::pending().await;
            };
            tokio::time::sleep_until(deadline).await;
            timed_out("run", seconds)
        };
        tokio::select! {
            biased;
            () = self.interrupted.cancelled() => Err(Failure::interrupted()),
            failure = timeout => Err(failure),
            result = work => result,
        }
    }
}

pub(crate) fn timed_out(what: &str, seconds: u64) -> Failure {
    Failure::new(
        Status::Timeout,
        format!("the {what} reached its time limit of {seconds} s"),
    )
    .hint("raise it with --timeout SECONDS")
}
