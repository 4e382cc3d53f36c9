//! The manifest and the test case that `new` writes.

/// `schema` is the path by which the manifest finds its JSON Schema.
pub fn manifest(name: &str, yaml: bool, schema: &str) -> String {
    let template = if yaml {
        include_str!("starter/manifest.yaml")
    } else {
        include_str!("starter/manifest.toml")
    };
    template.replace("@SCHEMA@", schema).replace("@NAME@", name)
}

pub(crate) fn case(name: &str, yaml: bool) -> String {
    if yaml {
        include_str!("starter/case.yaml")
    } else {
        include_str!("starter/case.toml")
    }
    .replace("@NAME@", name)
}
