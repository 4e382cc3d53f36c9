//! The commands below `pack`.

use clap::Subcommand;

#[derive(Subcommand)]
pub(crate) enum PackCommand {
    /// Copy a git repository's capabilities/ into .yori/packs/, and show what each may do
    Add {
        /// A URL or path that git can clone, and a branch, tag or commit
        #[arg(value_name = "URL[@REF]")]
        source: String,
        /// The pack's name [default: the repository's]
        #[arg(long)]
        name: Option<String>,
    },
    /// Fetch a pack again, and show the change in its grants and prompts [default: all packs]
    Update {
        #[arg(value_name = "NAME[@REF]")]
        pack: Option<String>,
        /// Accept wider grants, and the loss of your edits to the pack
        #[arg(long)]
        yes: bool,
    },
    /// Remove a pack
    Remove {
        name: String,
        /// Do so even if it was edited, or other capabilities build on it
        #[arg(long)]
        yes: bool,
    },
    /// List the packs, with their commits and capabilities
    List,
}
