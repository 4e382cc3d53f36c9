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

        let mut refs = Refs {
            branch: self.branch(),
            shallow: shallow.unwrap_or_default(),
            is_sha256: format == "sha256",
            ..Refs::default()
        };
        let head = ObjectBatch(self.run_with_input(&["cat-file", "--batch"], b"HEAD\n")?);
        if let Some(commit) = head.objects().next() {
            refs.head = Some(commit.id.into());
            refs.head_commit = commit.content.into();
        }
        let format = "--format=%(objectname) %(refname) %(objecttype) %(*objecttype)";
        for line in self.line(&["for-each-ref", format, "refs/tags"])?.lines() {
            if let [id, name, .., "commit"] = line.split_whitespace().collect::<Vec<_>>()[..] {
                refs.tags.push((id.into(), name.into()));
            }
        }
        Ok(refs)
    }

    /// The commits that the refs lead to, and the tags' own objects.
    pub(crate) fn commits_and_tags(&self, refs: &Refs) -> Result<ObjectBatch, Failure> {
        let mut tips = String::new();
        for id in refs.head.iter().chain(refs.tags.iter().map(|(id, _)| id)) {
            tips += &format!("{id}\n");
        }
        let mut ids = self.run_with_input(&["rev-list", "--stdin"], tips.as_bytes())?;
        ids.extend(tips.as_bytes());
        self.run_with_input(&["cat-file", "--batch", "--buffer"], &ids)
            .map(ObjectBatch)
    }
}

/// What `git cat-file --batch` has printed: for each object a line with its id, kind and size, and
/// then its content and a line break.
pub(crate) struct ObjectBatch(Vec<u8>);

pub(crate) struct RawObject<'a> {
    pub id: &'a str,
    pub kind: &'a str,
    pub content: &'a [u8],
}

impl ObjectBatch {
    /// It ends at an object that is missing, as HEAD is before the first commit.
    pub(crate) fn objects(&self) -> impl Iterator<Item = RawObject<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (header, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
            let mut words = str::from_utf8(header).ok()?.split_whitespace();
            let (id, kind, size) = (words.next()?, words.next()?, words.next()?.parse().ok()?);
            let content = after.get(..size)?;
            rest = after.get(size + 1..)?;
            Some(RawObject { id, kind, content })
        })
    }
}
