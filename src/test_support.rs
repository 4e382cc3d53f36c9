//! What the property tests of several modules share.

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::capability::catalog::Catalog;
use crate::capability::manifest::Reserved;
use crate::types::Tool;
use crate::workspace::{Rules, Secrets, Tree, View, Workspace};

/// Makes two tests of each function that takes a number of cases: a quick one and a slow one.
macro_rules! quick_and_slow {
    ($($property:ident),+ $(,)?) => {$(
        mod $property {
            #[test]
            fn quick() {
                super::$property(50);
            }

            #[test]
            #[ignore = "slow"]
            fn slow() {
                super::$property(1500);
            }
        }
    )+};
}
pub(crate) use quick_and_slow;

/// Tries a property on seeded values. If it panics, the smallest failing value is reported.
pub(crate) fn check<S: Strategy>(cases: u32, values: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&values, |value| {
        property(value);
        Ok(())
    });
    result.unwrap();
}

pub(crate) fn some_tools() -> impl Strategy<Value = Vec<Tool>> {
    subsequence(Vec::from_iter(Tool::all()), 0..=3)
}

/// A temporary folder that holds an empty workspace.
pub(crate) struct TestFolder(tempfile::TempDir);

impl TestFolder {
    /// A repository in which these files are committed.
    pub(crate) fn repository(files: &[(&str, &str)]) -> TestFolder {
        let folder = TestFolder::new();
        for (path, text) in files {
            folder.write(path, text);
        }
        for line in ["init -q", "add -A", "commit -qm one"] {
            folder.git(line);
        }
        folder
    }

    pub(crate) fn git(&self, line: &str) {
        let mut git = std::process::Command::new("git");
        git.current_dir(self.path("")).env_clear();
        git.env("PATH", env!("PATH"));
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]);
        assert!(git.args(line.split(' ')).status().unwrap().success());
    }

    /// Its files, under all the rules for secrets.
    pub(crate) fn view(&self) -> View {
        let env = [("PATH", env!("PATH"))].into_iter().collect();
        let workspace = self.workspace().with_env(&env);
        let secrets = Secrets::discover(&workspace, Vec::new(), &[]).unwrap();
        let rules = Rules::new(&workspace, &Default::default(), secrets.into());
        View {
            tree: Tree::on_disk(&workspace).unwrap().into(),
            rules: rules.unwrap().into(),
        }
    }

    pub(crate) fn new() -> TestFolder {
        let parent = std::env::temp_dir().canonicalize().unwrap();
        let folder = TestFolder(tempfile::tempdir_in(parent).unwrap());
        std::fs::create_dir(folder.path("")).unwrap();
        folder
    }

    /// `../x` is just outside the workspace.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join("workspace").join(path)
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn workspace(&self) -> Workspace {
        Workspace::at(&self.path(""), &[]).unwrap()
    }

    pub(crate) fn catalog(&self) -> Catalog {
        let reserved = Reserved {
            commands: Vec::new(),
            flags: Vec::new(),
        };
        Catalog::new(None, self.workspace().basic_view().unwrap(), reserved)
    }
}
