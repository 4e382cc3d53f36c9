//! What a draft's throwaway repository takes from the user's: its commits and tags, and no content.

use super::Git;
use crate::types::Failure;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Refs {
    /// `None` before the first commit.
    pub head: Option<String>,
    /// That commit's object.
    pub head_commit: Vec<u8>,
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// The id and the full name of each tag of a commit.
    pub tags: Vec<(String, String)>,
    /// In a shallow clone, the list of the commits whose parents it lacks.
    pub shallow: Vec<u8>,
    pub is_sha256: bool,
}

impl Git {
    pub(crate) fn refs(&self) -> Result<Refs, Failure> {
        let facts = self.line(&["rev-parse", "--show-object-format", "--git-path", "shallow"])?;
        let (format, shallow) = facts.split_once('\n').unwrap_or_default();
        let shallow = crate::base::file::read_if_present(&self.root.join(shallow));
        let shallow = shallow.map_err(|error| Failure::error(error.to_string()))?;
        let branch = self.line(&["symbolic-ref", "--quiet", "HEAD"]).ok();
        let mut refs = Refs {
            branch: branch.and_then(|name| name.strip_prefix("refs/heads/").map(String::from)),
            shallow: shallow.unwrap_or_default(),
            is_sha256: format == "sha256",
            ..Refs::default()
        };
        // The answer is a line with the id, the type and the size, then the object and a line break.
        let head = self.run_with_input(&["cat-file", "--batch"], b"HEAD\n")?;
        let mut parts = head.splitn(2, |byte| *byte == b'\n');
        if let Some((id, _)) =
            String::from_utf8_lossy(parts.next().unwrap_or_default()).split_once(" commit ")
        {
            let object = parts.next().unwrap_or_default();
            refs.head = Some(id.into());
            refs.head_commit = object.strip_suffix(b"\n").unwrap_or(object).into();
        }
        let format = "--format=%(objectname) %(refname) %(objecttype) %(*objecttype)";
        for line in self.line(&["for-each-ref", format, "refs/tags"])?.lines() {
            if let [id, name, .., "commit"] = line.split_whitespace().collect::<Vec<_>>()[..] {
                refs.tags.push((id.into(), name.into()));
            }
        }
        Ok(refs)
    }

    /// A pack of the commits that the refs lead to, and of the tags' own objects.
    pub(crate) fn pack_of_commits(&self, refs: &Refs) -> Result<Vec<u8>, Failure> {
        let mut tips = String::new();
        for id in refs.head.iter().chain(refs.tags.iter().map(|(id, _)| id)) {
            tips += &format!("{id}\n");
        }
        let mut objects = self.run_with_input(&["rev-list", "--stdin"], tips.as_bytes())?;
        objects.extend(tips.as_bytes());
        self.run_with_input(
            &["pack-objects", "--quiet", "--window=0", "--stdout"],
            &objects,
        )
    }
}
