//! Small projects whose dependencies are installed. Each has a module `cart` and a test of it.

use super::user::{User, tool};

/// A package in a venv, with pytest.
pub fn python() -> User {
    let user = User::with(
        &["python"],
        &[
            (".gitignore", "__pycache__/\n.venv/\n"),
            ("pyproject.toml", PYPROJECT),
            ("shop/__init__.py", ""),
            (
                "shop/cart.py",
                "def total(prices):\n    return sum(prices)\n",
            ),
            (
                "tests/test_total.py",
                "from shop.cart import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n",
            ),
        ],
    );
    user.world.write(
        "../home/.config/uv/uv.toml",
        format!("no-index = true\nfind-links = [{:?}]\n", tool("wheels")),
    );
    user.sh("uv sync -q --python /usr/bin/python3; git add -A; git commit -qm Lock");
    user
}

const PYPROJECT: &str = r#"[project]
name = "shop"
version = "1"
description = "A shop"
requires-python = ">=3.10,<4"

[dependency-groups]
dev = ["pytest; sys_platform == 'linux' and python_version >= '3.11'"]

[tool.pytest.ini_options]
pythonpath = ["."]
filterwarnings = ["error"]

[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"

[tool.poetry]
package-mode = false

[tool.uv]
environments = ["sys_platform == 'linux'"]
"#;

/// An npm workspace with one package, vitest and prettier.
pub fn javascript() -> User {
    let user = User::with(
        &[],
        &[
            (".gitignore", "node_modules/\n"),
            (
                "package.json",
                r#"{"workspaces": ["packages/*"], "scripts": {"test": "npm test --workspaces"}}"#,
            ),
            (
                "packages/web/package.json",
                r#"{"name": "web", "type": "module", "scripts": {"test": "vitest run"}}"#,
            ),
            (
                "packages/web/vitest.config.js",
                "export default { test: { globals: true } };\n",
            ),
            (
                "packages/web/cart.js",
                "export const total = (a, b) => a + b;\n",
            ),
            (
                "packages/web/total.test.js",
                "import { total } from \"./cart.js\";\n\ntest(\"total\", () => expect(total(1, 2)).toBe(3));\n",
            ),
        ],
    );
    user.sh("cp -r $TOOLS/node/node_modules .; ln -s ../packages/web node_modules/web");
    user
}

/// A crate that is built already, with a dependency in Cargo's home and flags in its config.
pub fn rust() -> User {
    let user = User::with(
        &["rust"],
        &[
            (".gitignore", "/target\n"),
            (
                "Cargo.toml",
                "[package]\nname = \"shop\"\nedition = \"2024\"\n",
            ),
            (
                "build.rs",
                "fn main() {\n    println!(\"cargo::rerun-if-changed=build.rs\");\n}\n",
            ),
            (
                "src/lib.rs",
                "pub mod cart;\n\n#[test]\nfn total() {\n    assert_eq!(cart::total(), 3);\n}\n",
            ),
            (
                "src/cart.rs",
                "pub fn total() -> u8 {\n    prices::PEN\n}\n",
            ),
            (
                "../prices/Cargo.toml",
                "[package]\nname = \"prices\"\nedition = \"2024\"\n",
            ),
            ("../prices/src/lib.rs", "pub const PEN: u8 = 3;\n"),
            (
                "../home/.cargo/config.toml",
                "[build]\nrustflags = [\"--cfg\", \"mine\"]\n",
            ),
        ],
    );
    user.sh(
        "(cd ../prices; git init -q; git add -A; git commit -qm Prices)
        cargo add -q --git file://$(realpath ../prices)
        cargo test -q --lib; git add -A; git commit -qm Lock",
    );
    user
}

/// A module with a dependency in the module cache.
pub fn go() -> User {
    let user = User::with(
        &["go"],
        &[
            (
                "go.mod",
                "module example.test/cart\n\ngo 1.21\n\nrequire example.test/prices v1.0.0\n",
            ),
            (
                "cart_test.go",
                "package cart\nimport (\"testing\"; \"example.test/prices\")\n\
                 func TestTotal(t *testing.T) { if prices.Pen != 3 { t.Fail() } }\n",
            ),
            ("../prices/go.mod", "module example.test/prices\n"),
            ("../prices/prices.go", "package prices\nconst Pen = 3\n"),
        ],
    );
    user.sh("proxy=$(realpath ../proxy); release=$proxy/example.test/prices/@v/v1.0.0; mkdir -p ${release%/*}
        (cd ../prices; git init -q; git add -A; cp go.mod $release.mod
         git archive --prefix example.test/prices@v1.0.0/ -o $release.zip $(git write-tree))
        go env -w GOPROXY=file://$proxy GOSUMDB=off GOFLAGS=-modcacherw
        go mod tidy; rm -r $proxy");
    user
}

/// A project whose downloads came through a mirror that needs a password.
pub fn maven() -> User {
    let settings = |url: &str| {
        format!(
            "<settings><servers><server><id>company</id><password>canary</password></server></servers>\
             <mirrors><mirror><id>company</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors></settings>"
        )
    };
    let user = User::with(
        &[],
        &[
            (".gitignore", "target/\n"),
            ("pom.xml", POM),
            (
                "src/main/java/Cart.java",
                "class Cart { static int total() { return 3; } }\n",
            ),
            (
                "src/test/java/CartTest.java",
                "public class CartTest { @org.junit.Test public void total() { assert Cart.total() == 3; } }\n",
            ),
            (
                "../home/.m2/settings.xml",
                &settings("file:///usr/share/maven-repo"),
            ),
        ],
    );
    user.sh("MAVEN_OPTS=-Duser.home=$HOME mvn -q -B test; rm -r target");
    let unreachable = settings("https://me:canary@127.0.0.1:9/");
    user.world.write("../home/.m2/settings.xml", unreachable);
    user
}

const POM: &str = "<project><modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>cart</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
</project>";
