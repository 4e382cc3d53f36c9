use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;

use super::*;
use crate::state::changes::PathChange;
use crate::state::store::Store;
use crate::test_support::TestFolder;

/// Paths with their content. A folder has `/`.
type Files = BTreeMap<String, String>;

/// Reads `a=1 d=/ d/b=2`. A comma stands for a line's end.
fn files(text: &str) -> Files {
    let pairs = text
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap());
    pairs
        .map(|(path, content)| (path.into(), content.replace(',', "\n")))
        .collect()
}

fn make(root: &Path, files: &Files) {
    std::fs::create_dir_all(root).unwrap();
    for (path, content) in files {
        if content == "/" {
            std::fs::create_dir(root.join(path)).unwrap();
        } else {
            std::fs::write(root.join(path), content).unwrap();
        }
    }
}

fn read(root: &Path) -> Files {
    let mut files = Files::new();
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let name = path.strip_prefix(root).unwrap().to_str().unwrap().into();
            files.insert(name, std::fs::read_to_string(&path).unwrap_or("/".into()));
            pending.extend(path.is_dir().then_some(path));
        }
    }
    files
}

struct Trial {
    folder: TestFolder,
    objects: Objects,
    changes: ChangeSet,
}

impl Trial {
    fn new(base: &str, present: &str, incoming: &str) -> Trial {
        let folder = TestFolder::new();
        let objects = Store::of_workspace(&folder.path("../state"), &folder.path("")).objects();
        for (name, text) in [("../base", base), ("", present), ("../incoming", incoming)] {
            make(&folder.path(name), &files(text));
        }
        let mut changes = ChangeSet::default();
        for path in files(base).keys().chain(files(incoming).keys()) {
            let node = |side: &str| objects.save_node(&folder.path(side).join(path)).unwrap();
            let change = PathChange {
                before: node("../base"),
                after: node("../incoming"),
                modified: None,
            };
            changes.insert(RelPath::new(path).unwrap(), change);
        }
        Trial {
            folder,
            objects,
            changes,
        }
    }

    /// `meanwhile` is called before each step, and stops the apply by giving `true`.
    fn apply(
        &self,
        on_conflict: OnConflict,
        meanwhile: &dyn Fn() -> bool,
    ) -> Result<Applied, ApplyError> {
        let dir = self.folder.workspace().open().unwrap();
        apply(
            &dir,
            &self.changes,
            &self.objects,
            on_conflict,
            None,
            meanwhile,
        )
    }

    fn files(&self) -> Files {
        read(&self.folder.path(""))
    }
}

#[test]
fn changes_merge_with_what_is_there_or_nothing_is_applied() {
    for (base, present, incoming, expected) in [
        (
            "a=1,2,",
            "a=one,2, m=3",
            "a=1,two, n=4",
            Some("a=one,two, m=3 n=4"),
        ),
        ("a=1", "a=1", "a=/ a/b=2", Some("a=/ a/b=2")),
        ("a=/ a/b=/ a/b/c=2", "a=/ a/b=/ a/b/c=2", "a=1", Some("a=1")),
        ("d=/ d/a=1", "d=/ d/a=1 d/m=2", "", Some("d=/ d/m=2")),
        ("d=/", "", "d=/ d/n=1", Some("d=/ d/n=1")),
        ("a=1", "", "", Some("")),
        ("", "n=1", "n=1", Some("n=1")),
        ("a=1 b=1", "a=1 b=mine", "a=2 b=2", None),
        ("a=1", "a=mine", "b=1", None),
        ("a=1", "", "a=2", None),
        ("", "n=mine", "n=1", None),
        ("d=/", "d=mine", "d=/ d/n=1", None),
        ("d=/", "d=/ d/m=mine", "d=1", None),
    ] {
        let trial = Trial::new(base, present, incoming);
        let result = trial.apply(OnConflict::Refuse, &|| false);
        assert_eq!(
            result.is_ok(),
            expected.is_some(),
            "{present} and {incoming}: {result:?}"
        );
        assert_eq!(trial.files(), files(expected.unwrap_or(present)));
    }
}

#[test]
fn marking_leaves_what_is_not_text_and_replacing_leaves_nothing() {
    let trial = Trial::new("a=1, b=1 c=1", "a=m, b=m c=1", "a=2, c=2");
    let applied = trial.apply(OnConflict::Mark, &|| false).unwrap();
    assert_eq!(list(&applied.conflicts, "then"), "b changed since then");
    assert_eq!(
        trial.files()["a"],
        "<<<<<<< yours\nm\n=======\n2\n>>>>>>> run\n"
    );
    assert_eq!([&trial.files()["b"], &trial.files()["c"]], ["m", "2"]);
    trial.apply(OnConflict::Replace, &|| false).unwrap();
    assert_eq!(trial.files(), files("a=2, c=2"));
}

const BASE: &str = "a=1,2, d=/ d/x=1 f=1 gone=/ gone/y=1 z=1,2,";
const INCOMING: &str = "a=one,2, d=1 f=/ f/g=1 new=/ new/n=1 z=one,2,";

/// Applies once for each of its steps, and calls `event` before that step.
fn at_each_step(
    event: impl Fn(&Trial) -> bool,
    check: impl Fn(&Trial, Result<Applied, ApplyError>),
) {
    for moment in 0.. {
        let trial = Trial::new(BASE, BASE, INCOMING);
        let step = Cell::new(0);
        let meanwhile = || step.replace(step.get() + 1) == moment && event(&trial);
        let result = trial.apply(OnConflict::Refuse, &meanwhile);
        if step.get() <= moment {
            assert!(moment > 10);
            return;
        }
        check(&trial, result);
    }
}

#[test]
fn an_apply_that_stops_at_any_step_is_taken_back() {
    at_each_step(
        |_| true,
        |trial, result| {
            assert!(matches!(result, Err(ApplyError::Cancelled)));
            assert_eq!(trial.files(), files(BASE));
        },
    );
}

#[test]
fn a_save_at_any_step_is_merged() {
    let append = |trial: &Trial, path| {
        trial
            .folder
            .write(path, &(trial.files()[path].clone() + "3\n"));
    };
    at_each_step(
        |trial| {
            append(trial, "a");
            append(trial, "z");
            false
        },
        |trial, result| {
            result.unwrap();
            assert_eq!(
                trial.files(),
                files(&INCOMING.replace("one,2,", "one,2,3,"))
            );
        },
    );
}

#[test]
fn a_save_survives_an_apply_that_is_taken_back() {
    at_each_step(
        |trial| {
            trial
                .folder
                .write("a", &(trial.files()["a"].clone() + "3\n"));
            true
        },
        |trial, _| assert_eq!(trial.files(), files(&BASE.replace("a=1,2,", "a=1,2,3,"))),
    );
}

#[test]
fn a_write_through_a_file_that_was_open_before_the_swap_is_merged() {
    use std::io::Write;
    let trial = Trial::new(BASE, BASE, INCOMING);
    let open = std::fs::File::options()
        .append(true)
        .open(trial.folder.path("a"));
    let open = Cell::new(open.ok());
    let meanwhile = || {
        if trial.files()["a"].starts_with("one")
            && let Some(mut file) = open.take()
        {
            file.write_all(b"3\n").unwrap();
        }
        false
    };
    trial.apply(OnConflict::Refuse, &meanwhile).unwrap();
    assert_eq!(trial.files()["a"], "one\n2\n3\n");
}
