//! The flags that select files.

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub(crate) struct FileArgs {
    /// Take the staged changes; the tools read the index too
    #[arg(long)]
    pub staged: bool,
    /// Take the changes since the merge base with REV, or with A..B those between two commits
    #[arg(long, value_name = "REV")]
    pub diff: Option<String>,
    /// Leave out files that match; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
}
