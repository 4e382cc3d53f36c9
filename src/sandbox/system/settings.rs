//! Clean copies of package managers' settings. Only what is named stays, and URLs lose their logins.

use serde::Deserialize;

use crate::workspace::secrets::without_logins;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SettingsFormat {
    /// `keep` names tables and keys, with dots between the levels.
    Toml,
    /// One `name = value` or `name: value` to a line, perhaps under `[headings]`.
    Lines,
    Maven,
}

/// The elements of Maven's settings that say where downloads come from. Servers, proxies and
/// properties hold the passwords.
const MAVEN_ELEMENTS: &str = "settings offline pluginGroups pluginGroup mirrors mirror mirrorOf \
    blocked profiles profile activation activeByDefault activeProfiles activeProfile repositories \
    repository pluginRepositories pluginRepository releases snapshots enabled id url layout";

/// The text without its credentials. One that does not parse keeps nothing.
pub(crate) fn clean(text: &str, format: SettingsFormat, keep: &[String]) -> String {
    let kept = match format {
        SettingsFormat::Toml => {
            let mut table: toml::Table = text.parse().unwrap_or_default();
            keep_in_table(&mut table, "", keep);
            table.to_string()
        }
        SettingsFormat::Lines => kept_lines(text, keep),
        SettingsFormat::Maven => match roxmltree::Document::parse(text) {
            Ok(document) => kept_element(document.root_element()),
            Err(_) => "<settings/>".into(),
        },
    };
    without_logins(&kept)
}

/// The folder that Maven's settings give for its downloads.
pub(crate) fn maven_repository(text: &str) -> Option<String> {
    let document = roxmltree::Document::parse(text).ok()?;
    let mut elements = document.root_element().children();
    let element = elements.find(|node| node.has_tag_name("localRepository"))?;
    Some(element.text()?.trim().into())
}

/// The strings in one list of a TOML text.
pub(crate) fn listed_in(text: &str, name: &str) -> Vec<String> {
    let mut table: toml::Table = text.parse().unwrap_or_default();
    let list = table.remove(name).and_then(|list| list.try_into().ok());
    list.unwrap_or_default()
}

fn keep_in_table(table: &mut toml::Table, prefix: &str, keep: &[String]) {
    table.retain(|key, value| {
        let name = format!("{prefix}{key}");
        if keep.contains(&name) {
            drop_credentials(value);
            return true;
        }
        let Some(inner) = value.as_table_mut() else {
            return false;
        };
        keep_in_table(inner, &format!("{name}."), keep);
        !inner.is_empty()
    });
}

fn drop_credentials(value: &mut toml::Value) {
    const NAMES: &[&str] = &["token", "password", "secret-key", "credential-provider"];
    match value {
        toml::Value::Table(table) => table.retain(|key, inner| {
            drop_credentials(inner);
            !NAMES.contains(&key)
        }),
        toml::Value::Array(items) => items.iter_mut().for_each(drop_credentials),
        _ => {}
    }
}

fn kept_lines(text: &str, keep: &[String]) -> String {
    let mut kept = String::new();
    let mut is_kept = false;
    for line in text.lines() {
        // npm names a scope's registry as `@scope:registry`.
        let setting = match line.strip_prefix('@') {
            Some(scoped) => scoped.split_once(':').unwrap_or_default().1,
            None => line,
        };
        let name = setting.split(['=', ':']).next().unwrap_or_default();
        // pip continues a value on indented lines.
        let continues = is_kept && line.starts_with([' ', '\t']) && line.contains("://");
        is_kept = continues || keep.iter().any(|kept| kept == name.trim_end());
        if is_kept || line.starts_with('[') {
            // A comment may hold an old password.
            kept.push_str(line.split(" #").next().unwrap_or_default());
            kept.push('\n');
        }
    }
    kept
}

fn kept_element(element: roxmltree::Node) -> String {
    let name = element.tag_name().name();
    if !MAVEN_ELEMENTS.split(' ').any(|kept| kept == name) {
        return String::new();
    }
    let mut content = String::new();
    for child in element.children() {
        if child.is_text() {
            let text = child.text().unwrap_or_default().trim();
            content += &text.replace('&', "&amp;").replace('<', "&lt;");
        } else if child.is_element() {
            content += &kept_element(child);
        }
    }
    format!("<{name}>{content}</{name}>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_stay_and_credentials_go() {
        let keep = ["registries", "build.jobs", "registry", "index-url"].map(String::from);
        for (format, text, expected) in [
            (
                SettingsFormat::Toml,
                "[build]\njobs = 2\nother = 'x'\n[env]\nA = 'x'\n\
                 [registries.a]\ntoken = 'x'\nindex = 'sparse+https://u:x@a.test/i/'",
                "[build]\njobs = 2\n\n[registries.a]\nindex = \"sparse+https://a.test/i/\"\n",
            ),
            (SettingsFormat::Toml, "token = 'x", ""),
            (
                SettingsFormat::Lines,
                "//a.test/:_authToken=x\r\n@a:registry=https://x@a.test/@a # x\r\n_auth=x",
                "@a:registry=https://a.test/@a\n",
            ),
            (
                SettingsFormat::Lines,
                "[global]\nindex-url = http://u:x@y@a.test/simple?key=x\n  http://x@b.test\nproxy = x",
                "[global]\nindex-url = http://a.test/simple\n  http://b.test\n",
            ),
            (
                SettingsFormat::Maven,
                "<settings xmlns='urn:m'><!-- x --><servers><server><id>a</id><password>x</password>\
                 </server></servers><mirrors><mirror><id>a&amp;b</id><url>https://u:x@a.test/</url>\
                 </mirror></mirrors></settings>",
                "<settings><mirrors><mirror><id>a&amp;b</id><url>https://a.test/</url></mirror>\
                 </mirrors></settings>",
            ),
            (
                SettingsFormat::Maven,
                "<settings><password>x",
                "<settings/>",
            ),
        ] {
            assert_eq!(clean(text, format, &keep), expected);
        }
    }
}
