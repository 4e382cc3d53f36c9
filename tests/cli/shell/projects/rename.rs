//! A whole task: rename a module, format, test, read the log, and undo it all.

use super::samples;
use super::user::User;
use crate::support::*;

struct Rename {
    /// The module's file, which becomes `basket`.
    file: &'static str,
    /// Mends the file that uses the module, and leaves it badly formatted.
    mend: &'static str,
    /// That file, and a line of it once it is formatted.
    formatted: (&'static str, &'static str),
    format: &'static str,
    test: &'static str,
}

fn works_and_is_undone_on_each_backend(mut user: User, rename: &Rename) {
    let new_file = rename.file.replace("cart", "basket");
    let run = |command: &str| call("shell_exec", json!({"command": command}));
    let turns = vec![
        run(&format!("mv {} {new_file} && {}", rename.file, rename.mend)),
        run(rename.format),
        run(rename.test),
        call("read_git", json!({"command": "log"})),
        say("Renamed."),
    ];
    let before = user.world.tree();
    for backend in ["gemini", "claude-code", "codex"] {
        let model = user.world.script(turns.clone());
        let line = format!("yori-code task 'Rename cart' --json --backend {backend}");
        let envelope = user.sh(&line).envelope();
        assert_eq!(
            [&envelope["output"], &envelope["denied"]],
            [&json!("Renamed."), &json!([])]
        );
        let told = model.requests().pop().unwrap().body.to_string();
        assert_eq!(
            told.matches("[exit status 0]").count(),
            3,
            "{backend}: {told}"
        );
        assert_has(&told, "1 passed");
        assert_has(&told, "Lay the first stone");

        assert!(user.world.exists(&new_file) && !user.world.exists(rename.file));
        assert_has(&user.world.read(rename.formatted.0), rename.formatted.1);
        assert_eq!(
            envelope["changes"].as_array().unwrap().len(),
            3,
            "{envelope:#}"
        );
        user.sh("yori-code undo");
        assert!(
            user.world.tree() == before,
            "{backend}: undo left a difference"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap, the agent programs, uv and ruff"]
fn a_python_module() {
    let rename = Rename {
        file: "shop/cart.py",
        mend: "sed -i 's/cart /basket   /' tests/test_total.py",
        formatted: ("tests/test_total.py", "from shop.basket import total"),
        format: "ruff format",
        test: "uv run pytest",
    };
    works_and_is_undone_on_each_backend(samples::python(), &rename);
}

#[test]
#[ignore = "needs bubblewrap, the agent programs, vitest and prettier"]
fn a_javascript_module() {
    let rename = Rename {
        file: "packages/web/cart.js",
        mend: "sed -i 's/cart.js\";/basket.js\"/' packages/web/total.test.js",
        formatted: ("packages/web/total.test.js", "from \"./basket.js\";"),
        format: "npx prettier --write 'packages/**/*.js'",
        test: "npm test",
    };
    works_and_is_undone_on_each_backend(samples::javascript(), &rename);
}

#[test]
#[ignore = "needs bubblewrap, the agent programs and cargo"]
fn a_rust_module() {
    let rename = Rename {
        file: "src/cart.rs",
        mend: "sed -i 's/cart/  basket/' src/lib.rs",
        formatted: ("src/lib.rs", "pub mod basket;"),
        format: "cargo fmt",
        test: "cargo test --lib",
    };
    works_and_is_undone_on_each_backend(samples::rust(), &rename);
}
