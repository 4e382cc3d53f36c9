//! What a continued run's held changes add to the workspace, so that a refresh leaves the installs
//! and builds there. The changes themselves are laid over the draft only after that refresh.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::DraftOrigin;
use super::folder::Folder;
use super::ignored::{GitIgnores, IGNORE_FILE, ignore_file_text};
use super::withheld::is_shown;
use crate::base::text::decode;
use crate::state::changes::ChangeSet;
use crate::state::undo::Node;
use crate::workspace::Kind;

pub(super) struct HeldPlaces {
    /// The folders that only the held changes have.
    pub folders: HashSet<PathBuf>,
    /// The lines of the workspace's ignore files, and after them those of the held ones.
    pub ignore_rules: GitIgnores,
}

impl HeldPlaces {
    pub(super) fn new(
        held: &ChangeSet,
        origin: &DraftOrigin,
        source: &Folder,
        ignore_rules: &GitIgnores,
    ) -> io::Result<HeldPlaces> {
        let (mut folders, mut ignore_rules) = (HashSet::new(), ignore_rules.clone());
        for (path, change) in &held.saved {
            let place = Path::new(path.as_str());
            match &change.after {
                Some(Node::Folder { .. })
                    if matches!(source.stamp_at(place), Ok(None))
                        && is_shown(&origin.view, place, Kind::Dir) =>
                {
                    folders.insert(place.into());
                }
                Some(Node::File { hash, .. }) if path.name() == IGNORE_FILE => {
                    let folder = source.parent_of(place);
                    let users = folder.map(|(folder, _)| ignore_file_text(&folder));
                    let bytes = origin.store.objects().load(hash)?;
                    let text = format!("{}\n{}", users.unwrap_or_default(), decode(&bytes).0);
                    ignore_rules.set_file(place, text);
                }
                _ => {}
            }
        }
        Ok(HeldPlaces {
            folders,
            ignore_rules,
        })
    }
}
