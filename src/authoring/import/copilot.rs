//! Copilot's names for tools.

use crate::types::Tool;

/// Copilot's tools and sets of tools, in lower case, with ours that do their job.
const EQUIVALENTS: &[(&str, &str)] = &[
    ("read readfile read_file view notebookread", "read_file"),
    (
        "search codebase semantic_search",
        "read_file list_dir grep_simple",
    ),
    (
        "filesearch file_search listdirectory list_dir findtestfiles glob",
        "list_dir",
    ),
    ("textsearch grep_search usages grep", "grep_simple"),
    ("changes get_changed_files", "read_git"),
    ("edit", "edit_file create_file write_file"),
    (
        "editfiles replace_string_in_file insert_edit_into_file",
        "edit_file",
    ),
    ("createfile create_file create", "create_file"),
    (
        "execute runcommands runinterminal run_in_terminal terminalcommand powershell",
        "shell_exec",
    ),
];

/// What stands before the `/` in Copilot's own tools. Anything else there is a server.
const SETS: &str =
    "read search edit execute web agent vscode browser new runcommands runtasks runnotebooks";

fn has(words: &str, word: &str) -> bool {
    words
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

/// Our tools for an entry such as `codebase`, `edit/editFiles` or `tracker/get_issue`.
pub(crate) fn equivalents(entry: &str) -> Vec<Tool> {
    let name = match entry.split_once('/') {
        Some((set, "*")) if has(SETS, set) => set,
        Some((set, tool)) if has(SETS, set) => tool,
        // An editor's extension has a dot in its name, and is no server.
        Some((server, _)) if server.contains('.') => return Vec::new(),
        Some((server, tool)) => return Vec::from_iter(Tool::parse(&format!("{server}.{tool}"))),
        None => entry,
    };
    match EQUIVALENTS.iter().find(|(theirs, _)| has(theirs, name)) {
        Some((_, ours)) => ours.split(' ').filter_map(Tool::named).collect(),
        None => Vec::new(),
    }
}
