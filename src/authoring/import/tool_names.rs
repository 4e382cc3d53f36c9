//! Our tools for the names that other agents give theirs. Each product takes many of the others'
//! names, and files are copied between them, so all names are known in every kind of file.

use crate::types::{Effects, Tool};

/// Copilot's tools and sets of tools, in lower case and without `_`, with ours that do their job.
const COPILOT: &[(&str, &str)] = &[
    ("read readfile view notebookread", "read_file"),
    (
        "search codebase semanticsearch",
        "read_file list_dir grep_simple",
    ),
    ("filesearch listdirectory listdir findtestfiles", "list_dir"),
    (
        "textsearch grepsearch usages listcodeusages rg",
        "grep_simple",
    ),
    ("changes getchangedfiles", "read_git"),
    ("edit", "edit_file create_file write_file"),
    (
        "editfiles editfile inserteditintofile applypatch",
        "edit_file",
    ),
    (
        "replacestringinfile multireplacestringinfile strreplace strreplaceeditor",
        "edit_file",
    ),
    ("createfile create", "create_file"),
    ("writefile", "create_file write_file"),
    ("execute runcommands runinterminal powershell", "shell_exec"),
    ("terminal terminalcommand runterminalcommand", "shell_exec"),
];

/// What stands before the `/` in Copilot's own tools. Anything else there is a server.
const READING_SETS: &str = "read search";
const ACTING_SETS: &str = "edit execute runcommands";
const OTHER_SETS: &str = "web agent vscode browser new runtasks runnotebooks";

/// Our tools for a name such as `Read`, `codebase`, `edit/editFiles` or `mcp__tracker__get_issue`.
pub(crate) fn equivalents(name: &str, is_copilot: bool) -> Vec<Tool> {
    let name = name.trim_start_matches('#');
    if let Some(rest) = name.strip_prefix("mcp__") {
        let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
        return server_tool(server, tool);
    }
    let Some((path, tool)) = name.rsplit_once('/') else {
        return plain_equivalents(name, is_copilot);
    };
    // A server from a registry is named with its publisher, as in `upstash/context7/query`.
    let owner = path.rsplit('/').next().unwrap_or(path);
    if has(OTHER_SETS, path) {
        return Vec::new();
    }
    if !has(READING_SETS, path) && !has(ACTING_SETS, path) {
        return server_tool(&owner.replace(' ', "-"), tool);
    }
    let mut tools = plain_equivalents(if tool == "*" { path } else { tool }, true);
    tools.retain(|tool| tool.only_reads() == has(READING_SETS, path));
    tools
}

/// Nothing for an editor's extension, which has a dot in its name.
fn server_tool(server: &str, tool: &str) -> Vec<Tool> {
    if server.contains('.') {
        return Vec::new();
    }
    Vec::from_iter(Tool::parse(&format!("{server}.{tool}")))
}

/// Some names differ between products: Copilot's `edit` also creates files, and Claude Code's does
/// not. The meaning is then that of the product that the file is for.
fn plain_equivalents(name: &str, is_copilot: bool) -> Vec<Tool> {
    let in_claude_code = Tool::equivalents(name);
    let plain = name.replace(['_', '-'], "");
    match COPILOT.iter().find(|(theirs, _)| has(theirs, &plain)) {
        Some((_, ours)) if is_copilot || in_claude_code.is_empty() => {
            ours.split(' ').filter_map(Tool::named).collect()
        }
        None if in_claude_code.is_empty() => Vec::from_iter(Tool::named(name)),
        _ => in_claude_code,
    }
}

fn has(words: &str, word: &str) -> bool {
    words
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::tool_list;

    #[test]
    fn a_name_gives_the_tools_that_do_its_job_and_no_others() {
        for (name, ours) in [
            ("#codebase", "read_file, list_dir, grep_simple"),
            ("search/readFile", "read_file"),
            ("search/grep", "grep_simple"),
            ("multi_replace_string_in_file", "edit_file"),
            ("edit/*", "edit_file, create_file, write_file"),
            ("runCommands/runInTerminal", "shell_exec"),
            ("execute/shell", "shell_exec"),
            ("Terminal", "shell_exec"),
            ("delete_file", "delete_file"),
            ("io.github.maker/docs/get-page", "docs.get-page"),
            ("Cloud MCP/search", "Cloud-MCP.search"),
            ("web/search", "nothing"),
            ("read/terminal", "nothing"),
            ("vscode/runCommand", "nothing"),
            ("maker.extension/search", "nothing"),
        ] {
            assert_eq!(tool_list(&equivalents(name, true)), ours, "{name}");
        }
    }
}
