//! Properties of path resolution.

use proptest::prelude::*;
use proptest::sample::select;

use super::{Rules, View};
use crate::test_support::{TestFolder, check, quick_and_slow};
use crate::types::Scope;

quick_and_slow!(no_spelling_of_a_path_leaves_the_scope);

fn no_spelling_of_a_path_leaves_the_scope(cases: u32) {
    let folder = TestFolder::new();
    folder.write("docs/f", "open");
    for path in ["docs/.env", "docs/private/f", "src/f", "f", "../f"] {
        folder.write(path, "closed");
    }
    for (path, target) in [
        ("docs/up", ".."),
        ("docs/out", "../.."),
        ("src/in", "../docs"),
        ("docs/loop", "loop"),
    ] {
        std::os::unix::fs::symlink(target, folder.path(path)).unwrap();
    }
    let workspace = folder.workspace();
    let scope = Scope {
        read: vec![vec!["docs/**".into()]],
        deny: vec![vec!["private/".into()]],
        ..Scope::default()
    };
    let view = View {
        rules: Rules::new(&workspace, &scope, Default::default())
            .unwrap()
            .into(),
        ..workspace.basic_view().unwrap()
    };

    let name = select(vec![
        "docs",
        "..",
        ".",
        "",
        "f",
        "src",
        "up",
        "out",
        "in",
        "private",
        "PRIVATE",
        "workspace",
        "loop",
        ".env",
    ]);
    let names = proptest::collection::vec(name, 0..6);
    check(cases, (names, any::<bool>()), |(names, absolute)| {
        let mut path = format!("docs/{}/f", names.join("/"));
        if absolute {
            path.insert_str(0, folder.path("").to_str().unwrap());
        }
        let content = std::fs::read_to_string(folder.path(&path));
        match view.text(&path) {
            Ok((_, text)) => assert_eq!(text, "open"),
            Err(_) => assert!(!content.is_ok_and(|text| text == "open")),
        }
    });
}
