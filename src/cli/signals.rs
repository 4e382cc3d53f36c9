//! Running async work that a signal can stop.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::types::{Failure, Status};

/// Runs work that Ctrl-C, SIGTERM or a closed terminal asks to stop.
pub(crate) fn interruptible<T, F: Future<Output = Result<T, Failure>>>(
    work: impl FnOnce(CancellationToken) -> F,
) -> Result<T, Failure> {
    let cannot_start = |error| Failure::error(format!("cannot start: {error}"));
    // Run all tasks on this thread, since Linux ends a child with the thread that started it.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let result = runtime.block_on(async {
        let interrupted = CancellationToken::new();
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            let signals = signal(kind).map_err(cannot_start)?;
            tokio::spawn(cancel_then_exit(signals, interrupted.clone()));
        }
        // Handle SIGXFSZ, so that a write past `ulimit -f` is an error that we can report.
        let _oversized = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()));
        work(interrupted).await
    });
    // Do not wait for blocking tasks: an abandoned read would keep the process alive.
    runtime.shutdown_background();
    result
}

/// The first signal cancels the work, and a second ends the process.
async fn cancel_then_exit(mut signals: Signal, interrupted: CancellationToken) {
    signals.recv().await;
    interrupted.cancel();
    signals.recv().await;
    std::process::exit(Status::Interrupted.exit_code().into());
}
