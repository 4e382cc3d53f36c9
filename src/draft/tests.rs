//! Drafts, and drafts of a draft, with no gate and no sandbox.

use super::apply::ApplyError;
use super::*;
use crate::test_support::TestFolder;
use crate::types::ChangeKind;
use crate::workspace::Rules;

fn draft_of(folder: &TestFolder, parent: Option<&Arc<Draft>>) -> Arc<Draft> {
    let mut view = folder.workspace().basic_view().unwrap();
    if let Some(parent) = parent {
        view.tree = parent.tree().unwrap().into();
    }
    draft_from(folder, view, parent, SystemTime::now())
}

fn draft_from(
    folder: &TestFolder,
    view: View,
    parent: Option<&Arc<Draft>>,
    began: SystemTime,
) -> Arc<Draft> {
    let origin = DraftOrigin {
        view,
        scope: Scope::default(),
        parent: parent.cloned(),
        store: Store::of_workspace(&folder.path("../state"), folder.workspace().root()),
        run: "run".into(),
        continues: Vec::new(),
        held: None,
        began,
        sandbox: Arc::new(|| None),
        has_shell: false,
        is_relocated: false,
        keep_changes: None,
        sink: Arc::new(|_| {}),
        cancelled: CancellationToken::new(),
    };
    Draft::make(origin).unwrap().into()
}

fn path(path: &str) -> RelPath {
    RelPath::new(path).unwrap()
}

#[test]
fn a_committed_file_that_gets_a_secret_after_git_was_asked_is_masked() {
    let names = ["conf.ini", "data.csv"];
    let folder = TestFolder::repository(&names.map(|name| (name, "plain\n")));
    let (began, view) = (SystemTime::now(), folder.view());
    assert_eq!(view.rules.secrets.uncommitted_files().unwrap().len(), 0);
    for name in names {
        folder.write("../new", "password = 'Zq81xLm9Rt4Vw2Kp'\n");
        let new = std::fs::File::open(folder.path("../new")).unwrap();
        new.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        std::fs::rename(folder.path("../new"), folder.path(name)).unwrap();
    }
    // A file system's clock may lag a little behind.
    let began = began - std::time::Duration::from_secs(2);
    let draft = draft_from(&folder, view, None, began);
    assert_eq!(draft.masked_paths(), names.map(PathBuf::from));
}

#[test]
fn a_listing_of_packages_serves_only_runs_that_had_begun_and_have_the_same_rules() {
    let folder = TestFolder::repository(&[(".gitignore", "node_modules\n")]);
    folder.write("node_modules/p/a.js", "");
    folder.write("node_modules/p/hr.js", "");
    let began = SystemTime::now();
    let names_in_draft = |view: View, began: SystemTime| {
        let draft = draft_from(&folder, view, None, began);
        let state = draft.state();
        let package = state.index.children("node_modules/p".as_ref()).unwrap();
        Vec::from_iter(package.keys().cloned())
    };
    assert_eq!(names_in_draft(folder.view(), began), ["a.js", "hr.js"]);
    folder.write("node_modules/p/late.js", "");
    assert_eq!(names_in_draft(folder.view(), began), ["a.js", "hr.js"]);

    let mut narrower = folder.view();
    let scope = Scope {
        deny: vec![vec!["hr.js".into()]],
        ..Scope::default()
    };
    let secrets = narrower.rules.secrets.clone();
    narrower.rules = Rules::new(&folder.workspace(), &scope, secrets)
        .unwrap()
        .into();
    assert_eq!(names_in_draft(narrower, began), ["a.js", "late.js"]);
    assert_eq!(
        names_in_draft(folder.view(), SystemTime::now()),
        ["a.js", "hr.js", "late.js"]
    );
}

#[test]
fn a_run_that_is_suspended_while_it_lists_packages_does_not_stop_another() {
    let folder = TestFolder::repository(&[(".gitignore", "node_modules\n")]);
    folder.write("node_modules/a.js", "real");
    let first = draft_from(&folder, folder.view(), None, SystemTime::now());
    let lock = std::fs::File::open(first.origin.store.drafts().join("packages/lock")).unwrap();
    lock.lock().unwrap();
    let second = draft_from(&folder, folder.view(), None, SystemTime::now());
    assert_eq!(second.read(&path("node_modules/a.js")).unwrap(), b"real");
}

#[test]
fn a_run_that_is_suspended_while_it_links_packages_does_not_stop_another() {
    let folder = TestFolder::repository(&[("data", "real")]);
    let draft = draft_of(&folder, None);
    let source = folder::Folder::open(draft.origin.view.tree.folder()).unwrap();
    let mut entries = survey::survey(&draft.origin, &source, &[], None)
        .unwrap()
        .entries;
    entries[0].is_shared = true;
    let provide = || SharedFiles::provide(&draft.origin, &source, &entries).unwrap();
    let first = provide();
    assert_eq!(provide().tree, first.tree);

    std::fs::remove_file(first.tree.with_file_name("size")).unwrap();
    let making = std::fs::File::open(first.tree.with_file_name("making")).unwrap();
    making.lock().unwrap();
    let second = provide();
    assert_ne!(second.tree, first.tree);
    assert_eq!(std::fs::read(second.tree.join("data")).unwrap(), b"real");
}

#[test]
fn children_see_their_parents_changes_and_merge_into_it_whole_or_not_at_all() {
    let folder = TestFolder::new();
    folder.write("a", "1\n2\n3\n4\n5\n");
    let parent = draft_of(&folder, None);
    parent.write(&path("new/b"), b"parent").unwrap();
    let objects = parent.origin.store.objects();
    let harvests = ["x\n2\n3\n4\n5\n", "1\n2\n3\n4\ny\n", "z\n2\n3\n4\n5\n"].map(|text| {
        let child = draft_of(&folder, Some(&parent));
        assert_eq!(child.read(&path("new/b")).unwrap(), b"parent");
        child.write(&path("a"), text.as_bytes()).unwrap();
        child
            .write(&path(&format!("by-{}", &text[..1])), b"")
            .unwrap();
        child.harvest(&objects, None).unwrap()
    });
    let results = harvests.map(|harvest| parent.take_in(&harvest.changes, &objects));
    assert!(matches!(
        results,
        [Ok(()), Ok(()), Err(ApplyError::Conflicts(_))]
    ));
    assert_eq!(parent.read(&path("a")).unwrap(), b"x\n2\n3\n4\ny\n");
    let changed: Vec<_> = parent
        .changes_since(0)
        .into_iter()
        .map(|change| change.path)
        .collect();
    assert_eq!(changed, ["a", "by-1", "by-x", "new/b"]);
}

#[test]
fn a_file_that_was_changed_and_changed_back_is_no_change() {
    let folder = TestFolder::new();
    folder.write("a", "old");
    let draft = draft_of(&folder, None);
    draft.write(&path("a"), b"new").unwrap();
    let mark = draft.mark();
    draft.write(&path("a"), b"old").unwrap();
    assert_eq!(draft.changes_since(0), []);
    assert_eq!(draft.changes_since(mark)[0].kind, ChangeKind::Modified);
}
