//! What a `files` input selects. Each file is either shown to the model or listed as skipped.

mod change;
mod parts;

use std::collections::BTreeMap;
use std::fmt::Write;

use self::parts::Sheet;
use super::Request;
use crate::outcome::{Failure, SkipReason, Skipped};
use crate::workspace::{Barrier, Kind, Patterns, ReadError, RelPath, View};

pub const STDIN: &str = "<stdin>";
/// Text in anything else that looks binary may be code that hides behind a NUL byte.
const BINARY: &str = "png jpg jpeg gif webp avif heic ico icns bmp tif tiff psd pdf zip gz tgz bz2 xz zst 7z tar jar war whl \
    woff woff2 ttf otf eot mp3 mp4 m4a mov avi mkv wav ogg flac webm wasm so dylib dll exe o a rlib class pyc bin dat db sqlite \
    sqlite3 parquet pkl npy npz onnx docx xlsx pptx mo ds_store lockb";
const CODE: &str =
    "rs py js mjs cjs jsx ts tsx go rb php java kt c h cc cpp cs swift sh bash zsh ps1 pl lua sql html";

#[derive(Default)]
pub struct Selection {
    /// The text of each part.
    pub parts: Vec<String>,
    pub skipped: Vec<Skipped>,
    /// Kept, since findings are checked against it.
    pub stdin: Option<String>,
}

struct Selector<'a> {
    view: &'a View,
    excluded: Patterns,
    sheets: Vec<Sheet>,
    skipped: Vec<Skipped>,
}

pub fn select(
    request: &Request,
    paths: &[&str],
    view: &View,
    part_bytes: usize,
) -> Result<Selection, Failure> {
    let options = &request.options;
    let excluded = Patterns::new(&options.exclude)
        .map_err(|why| Failure::refused(format!("bad --exclude pattern: {why}")))?;
    let mut selector = Selector { view, excluded, sheets: Vec::new(), skipped: Vec::new() };
    let is_change = options.flags.staged || options.diff.is_some();
    let mut places = Vec::new();
    let default = [if is_change { view.tree.workspace().root() } else { &request.folder }.to_owned()];
    let given: Vec<_> =
        paths.iter().filter(|path| **path != "-").map(|path| request.folder.join(path)).collect();
    for path in if paths.is_empty() { &default[..] } else { &given } {
        let shown = path.strip_prefix(&request.folder).unwrap_or(path).display();
        let outside = || {
            Failure::refused(format!(
                "{shown} is outside the workspace, {}",
                view.tree.workspace().root().display()
            ))
            .hint("choose the workspace with -C DIR")
        };
        let place = view.tree.resolve(path).ok_or_else(outside)?;
        let spelled = path.strip_prefix(view.tree.workspace().root()).ok().and_then(RelPath::new);
        match spelled.filter(|spelled| view.locate(spelled) == Err(Barrier::Secret)) {
            Some(secret) if view.tree.kind(&place).is_some() => selector.skip(&secret, SkipReason::Secret),
            _ => places.push((place, shown.to_string())),
        }
    }
    if is_change {
        selector.change(options.diff.as_deref(), options.flags.staged, &places, request)?;
    } else {
        selector.whole_files(&places, request)?;
    }
    let mut stdin = None;
    if paths.contains(&"-") {
        let bytes = request.stdin.as_ref().ok_or_else(|| Failure::refused("`-` is not available here"))?;
        let text = view
            .shown(&RelPath::default(), bytes)
            .map_err(|error| Failure::refused(format!("the standard input {error}")))?;
        let text = selector.without_barred_hunks(&text);
        selector.sheets.extend(Sheet::whole(STDIN, &text));
        stdin = Some(text);
    }
    selector.skipped.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Selection {
        parts: parts::pack(selector.sheets, part_bytes, is_change),
        skipped: selector.skipped,
        stdin,
    })
}

fn missing(shown: &str, request: &Request) -> Failure {
    let failure = Failure::refused(format!("{shown} does not exist"));
    match crate::diagnostic::suggest(shown, request.capability.steps.iter().map(|step| &step.name)) {
        hint if hint.starts_with("did you mean") => {
            failure.hint(format!("if it is a step, put it first: {hint}"))
        }
        _ => failure,
    }
}

impl Selector<'_> {
    fn whole_files(&mut self, places: &[(RelPath, String)], request: &Request) -> Result<(), Failure> {
        let mut files = BTreeMap::new();
        for (place, shown) in places {
            match self.view.tree.kind(place).ok_or_else(|| missing(shown, request))? {
                Kind::Dir => files.extend(
                    self.view
                        .tree
                        .entries(place, usize::MAX)
                        .into_iter()
                        .filter(|(_, kind)| *kind != Kind::Dir),
                ),
                kind => drop(files.insert(place.clone(), kind)),
            }
        }
        for (path, kind) in files {
            if let Some(text) = self.admit(&path, kind) {
                self.sheets.extend(Sheet::whole(path.as_str(), &text));
            }
        }
        Ok(())
    }

    /// In `git diff | yori-code NAME -`, the lines of a file that may not be shown are blanked.
    fn without_barred_hunks(&mut self, text: &str) -> String {
        let mut barred = false;
        let mut kept = String::new();
        for line in text.lines() {
            if let Some(paths) = line.strip_prefix("diff --git ") {
                let path = paths
                    .trim_end_matches('"')
                    .rsplit_once(" b/")
                    .or(paths.trim_end_matches('"').rsplit_once(" \"b/"));
                let reason = path
                    .and_then(|(_, path)| RelPath::new(path))
                    .and_then(|path| Some((self.barrier(&path)?, path)));
                barred = reason.map(|(reason, path)| self.skip(&path, reason)).is_some();
            }
            kept.extend([if barred { "" } else { line }, "\n"]);
        }
        kept
    }

    /// Why a path is left out whatever it holds.
    fn barrier(&self, path: &RelPath) -> Option<SkipReason> {
        match self.view.rules.may_read(path.as_ref(), false) {
            _ if self.excluded.selects(path.as_ref(), false) => Some(SkipReason::Excluded),
            Err(Barrier::Secret | Barrier::OwnFiles) => Some(SkipReason::Secret),
            Err(_) => Some(SkipReason::OutOfScope),
            Ok(()) => None,
        }
    }

    /// The text of a file, or nothing once it has been listed as skipped.
    fn admit(&mut self, path: &RelPath, kind: Kind) -> Option<String> {
        let reason = match (self.barrier(path), kind) {
            (Some(reason), _) => reason,
            (None, Kind::Link) => SkipReason::Link,
            (None, Kind::Submodule | Kind::Dir) => SkipReason::Submodule,
            (None, Kind::Special | Kind::Unreadable) => SkipReason::Unreadable,
            (None, Kind::File) => match self.view.text(path) {
                Ok((_, text)) => return Some(text),
                Err(ReadError::Binary) => SkipReason::Binary,
                Err(ReadError::TooLarge) => SkipReason::Oversized,
                Err(_) => SkipReason::Unreadable,
            },
        };
        self.skip(path, reason);
        None
    }

    fn skip(&mut self, path: &RelPath, reason: SkipReason) {
        let among =
            |extensions: &str| extensions.split_whitespace().any(|extension| extension == path.extension());
        let unreviewed_source = match reason {
            SkipReason::Excluded | SkipReason::OutOfScope | SkipReason::Untracked => false,
            SkipReason::Binary | SkipReason::Oversized => !among(BINARY),
            SkipReason::Secret => among(CODE),
            // A link that is named like code can bring in a file that would pass as a secret or an image.
            SkipReason::Link => among(CODE) && self.view.text(path).is_err(),
            SkipReason::Unreadable => self.view.tree.kind(path) != Some(Kind::Special),
            SkipReason::Submodule => true,
        };
        self.skipped.push(Skipped { path: path.to_string(), reason, unreviewed_source });
    }
}

/// Lines as the model sees them, each after its number.
pub fn numbered<'a>(first: usize, lines: impl Iterator<Item = &'a str>) -> String {
    (first..).zip(lines).fold(String::new(), |mut text, (number, line)| {
        let _ = writeln!(text, "{number}\t{line}");
        text
    })
}
