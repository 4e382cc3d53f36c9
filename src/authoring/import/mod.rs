//! Other tools' Markdown files as manifests: Claude Code's subagents and slash commands, Agent
//! Skills, and Copilot's agents and prompts. Nothing in them is run.

mod arguments;
mod entries;
mod front_matter;
mod grants;
pub(crate) mod skill;
mod tool_names;

use std::path::Path;

use serde_json::json;

use self::front_matter::FrontMatter;
use self::grants::ImportedGrants;
use self::skill::Skill;
use crate::base::text::{clip, sha256};
use crate::capability::template;
use crate::types::Failure;

/// The front matter's fields that a manifest has no setting for.
const LEFT_OUT: [&str; 8] = [
    "model",
    "permissionMode",
    "hooks",
    "skills",
    "mcpServers",
    "mcp-servers",
    "memory",
    "handoffs",
];
/// The variables that stand for the workspace.
const WORKSPACE_VARIABLES: [&str; 3] = [
    "${CLAUDE_PROJECT_DIR}",
    "$CLAUDE_PROJECT_DIR",
    "${workspaceFolder}",
];
/// What an editor fills into a Copilot prompt. Here each is an argument.
const EDITOR_VARIABLES: [&str; 3] = ["file", "selection", "selectedText"];
const PLUGIN_VARIABLE: &str = "CLAUDE_PLUGIN_ROOT";
const MAX_NAME_BYTES: usize = 64;
const MAX_TITLE_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    Subagent,
    Command,
    Skill,
    CopilotAgent,
    CopilotPrompt,
}

impl SourceKind {
    /// The path tells where it can, and the content otherwise.
    fn detect(path: &Path, fields: &FrontMatter, body: &str) -> SourceKind {
        let file = file_name(path).to_lowercase();
        let folder = path.parent().unwrap_or(path);
        if file == "skill.md" {
            SourceKind::Skill
        } else if file.ends_with(".prompt.md") {
            SourceKind::CopilotPrompt
        } else if file.ends_with(".agent.md")
            || file.ends_with(".chatmode.md")
            || folder.ends_with(".github/agents")
        {
            SourceKind::CopilotAgent
        } else if folder.ends_with("agents") {
            SourceKind::Subagent
        } else if namespace(path).is_some()
            || fields.is_empty()
            || fields.get(&["allowed-tools", "argument-hint"]).is_some()
            || body.contains("$ARGUMENTS")
        {
            SourceKind::Command
        } else {
            SourceKind::Subagent
        }
    }

    fn noun(self) -> &'static str {
        match self {
            SourceKind::Subagent | SourceKind::CopilotAgent => "agent",
            SourceKind::Command => "command",
            SourceKind::Skill => "skill",
            SourceKind::CopilotPrompt => "prompt",
        }
    }
}

/// A file that has been read and named.
pub(crate) struct ImportSource {
    /// The capability's name.
    pub name: String,
    kind: SourceKind,
    fields: FrontMatter,
    body: String,
    notes: Vec<String>,
}

impl ImportSource {
    /// `path` is absolute. `is_reserved` tells the names that no manifest can have.
    pub(crate) fn read(
        text: &str,
        path: &Path,
        is_reserved: impl Fn(&str) -> bool,
    ) -> Result<ImportSource, Failure> {
        let (fields, body) = front_matter::split(text).map_err(Failure::refused)?;
        let kind = SourceKind::detect(path, &fields, &body);
        let mut notes = Vec::new();
        let mut name = name_of(kind, path, &fields).unwrap_or_else(|| {
            notes.push("its name has no Latin letters; give the manifest one that suits it".into());
            format!("{}-{}", kind.noun(), &sha256(&body)[..6])
        });
        if is_reserved(&name) {
            let own = format!("{name}-{}", kind.noun());
            notes.push(format!(
                "it is called `{own}`, since yori-code has a `{name}`"
            ));
            name = own;
        }
        Ok(ImportSource {
            name,
            kind,
            fields,
            body,
            notes,
        })
    }

    pub(crate) fn is_skill(&self) -> bool {
        self.kind == SourceKind::Skill
    }

    /// The manifest, and a note on each thing that did not carry over. `skill` has the files beside
    /// a skill.
    pub(crate) fn import(
        mut self,
        skill: Option<&Skill>,
        schema: &str,
    ) -> Result<(String, Vec<String>), Failure> {
        let in_place = |text: &str| {
            let mut text = text.to_owned();
            for variable in WORKSPACE_VARIABLES {
                text = text.replace(variable, ".");
            }
            match skill {
                Some(skill) => skill.with_folder(&text),
                None => text,
            }
        };
        let is_copilot = matches!(
            self.kind,
            SourceKind::CopilotAgent | SourceKind::CopilotPrompt
        );
        let in_rule = |entry: &str| match skill {
            Some(skill) => skill.with_full_paths(&in_place(entry)),
            None => in_place(entry),
        };
        let grants = ImportedGrants::listed_in(&self.fields, is_copilot, in_rule, &mut self.notes);
        for key in LEFT_OUT {
            if self.fields.get(&[key]).is_some() {
                let note = format!("`{key}` is left out: a manifest has no such setting");
                self.notes.push(note);
            }
        }
        if self.body.contains(PLUGIN_VARIABLE) {
            let note =
                format!("it names its plugin's files by {PLUGIN_VARIABLE}; they are not copied");
            self.notes.push(note);
        }

        let mut body = in_place(&self.body);
        if self.kind == SourceKind::CopilotPrompt {
            for name in EDITOR_VARIABLES {
                body = body.replace(&format!("${{{name}}}"), &format!("${{input:{name}}}"));
            }
        }
        let mut manifest = json!({
            "name": self.name,
            "description": self.description(),
            "contract": grants.contract(),
        });
        if matches!(self.kind, SourceKind::Subagent | SourceKind::CopilotAgent) {
            let system = template::literal(&body) + "\n";
            let instruction = json!({"description": "What to do", "positional": true});
            manifest["inputs"] = json!({"instruction": instruction});
            manifest["prompt"] = json!({"system": system, "user": "{{ instruction }}"});
        } else {
            let (template, inputs) =
                arguments::as_prompt(&body, &self.fields, self.is_skill(), &mut self.notes);
            manifest["inputs"] = inputs.into();
            manifest["prompt"] = json!({"user": template});
        }
        if let Some(skill) = skill
            && !skill.files.is_empty()
        {
            let guide = skill.guide(&self.body, grants.reads_files(), &mut self.notes);
            manifest["prompt"]["system"] = template::literal(&guide).into();
        }
        if let Some(turns @ 1..) = self.fields.get(&["maxTurns"]).and_then(|n| n.as_u64()) {
            manifest["budget"] = json!({"turns": turns});
        }
        let manifest =
            toml::to_string(&manifest).map_err(|why| Failure::refused(why.to_string()))?;
        Ok((format!("#:schema {schema}\n{manifest}"), self.notes))
    }

    /// Its own, on one line, or else the body's first line.
    fn description(&self) -> String {
        let text = match self.fields.text("description") {
            Some(description) => description.replace("\\n", " "),
            None => {
                let mut lines = self.body.lines().map(|line| line.trim_matches(['#', ' ']));
                let title = lines.find(|line| line.starts_with(char::is_alphanumeric));
                clip(title.unwrap_or(&self.name), MAX_TITLE_BYTES).into()
            }
        };
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// The folders between `commands` and a slash command's file, if it lies in one.
fn namespace(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let commands = folder
        .ancestors()
        .take(3)
        .find(|above| above.ends_with("commands"))?;
    folder.strip_prefix(commands).ok()
}

/// A command goes by its path, as in Claude Code. All else goes by its `name` first.
fn name_of(kind: SourceKind, path: &Path, fields: &FrontMatter) -> Option<String> {
    let file = file_name(path);
    let mut stem = file.as_str();
    for ending in [".md", ".agent", ".chatmode", ".prompt"] {
        stem = stem.strip_suffix(ending).unwrap_or(stem);
    }
    let given = fields.text("name").and_then(slug);
    match kind {
        SourceKind::Command => {
            let folders = namespace(path).unwrap_or(Path::new(""));
            slug(&folders.join(stem).to_string_lossy()).or(given)
        }
        SourceKind::Skill => given.or(slug(&file_name(path.parent()?))),
        // A name in another script loses most of its letters here, so several could end up alike.
        _ if fields.text("name").is_some_and(has_other_letters) => slug(stem).or(given),
        _ => given.or(slug(stem)),
    }
}

fn has_other_letters(name: &str) -> bool {
    name.chars().any(|c| c.is_alphabetic() && !c.is_ascii())
}

/// A capability's name made from any text, if it has Latin letters or digits.
fn slug(name: &str) -> Option<String> {
    // Spell the signs out, or experts in C, C# and C++ would all get one name.
    let name = name
        .to_lowercase()
        .replace("c#", "csharp")
        .replace("c++", "cpp");
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return None;
    }
    let mut slug = words.join("-");
    if !slug.starts_with(|c: char| c.is_ascii_lowercase()) {
        slug.insert_str(0, "agent-");
    }
    slug.truncate(MAX_NAME_BYTES);
    Some(slug)
}
