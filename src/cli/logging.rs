//! The debug log that `YORI_LOG` turns on. Events must hold no keys and no file content.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use super::output::{eprint, note};
use crate::base::process::Env;
use crate::base::text::escape_line;

/// Sends this crate's events to stderr, if `YORI_LOG` names a level. Libraries' events are left
/// out, since they can hold headers and bodies.
pub(crate) fn init(env: &Env) {
    let Some(value) = env.get("YORI_LOG") else {
        return;
    };
    let Ok(level) = value.parse::<LevelFilter>() else {
        eprint(note(&format!(
            "YORI_LOG is ignored: `{value}` is not one of off, error, warn, info, debug and trace"
        )));
        return;
    };
    let lines = fmt::layer()
        .with_timer(fmt::time::uptime())
        .with_writer(|| EscapedStderr);
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry()
        .with(lines)
        .with(own_events)
        .init();
}

/// Keeps each event to one line with no control characters. The formatter writes an event whole.
struct EscapedStderr;

impl Write for EscapedStderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        eprint(escape_line(String::from_utf8_lossy(event).trim()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
