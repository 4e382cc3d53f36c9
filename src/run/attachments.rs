//! What a model is given besides the workspace: the user's pictures, and text that is too long for
//! a prompt. The reading tools know each by a name in angle brackets.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::base::text::clip_middle;
use crate::document;
use crate::gate::Attachments;
use crate::model::Image;
use crate::review::selection::STDIN;
use crate::types::Failure;
use crate::workspace::{Barrier, MAX_FILE_BYTES, View};

/// How much of a long text's start and end stays in the prompt, at most.
const EXCERPT_BYTES: usize = 6000;

/// An input that was not piped may be the user's own instruction, so it stays whole up to this size
/// even for a small window.
const MAX_INPUT_BYTES: usize = 96 << 10;

/// A picture that `--attach` names.
#[derive(Clone)]
pub(crate) struct Picture {
    pub(super) path: PathBuf,
    bytes: Vec<u8>,
    image: Image,
}

impl Picture {
    pub(crate) fn read(path: &Path) -> Result<Picture, Failure> {
        let bytes = document::read_file(path, MAX_FILE_BYTES)?;
        let refusal = |why| Failure::refused(format!("{} {why}", path.display()));
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(refusal(format!("is larger than the limit of {limit} MiB")));
        }
        let Some(image) = Image::from_bytes(&bytes) else {
            return Err(refusal("is not a PNG, JPEG, GIF or WebP picture".into())
                .hint("to give the model text, pipe it in and pass `-`"));
        };
        Ok(Picture {
            path: path.into(),
            bytes,
            image,
        })
    }
}

/// Makes the pictures files that the tools can read, and gives each with its name.
pub(super) fn attach_pictures(
    pictures: &[Picture],
    view: &View,
    attachments: &mut Attachments,
) -> Result<Vec<(String, Image)>, Failure> {
    let mut named = Vec::new();
    for (number, picture) in (1..).zip(pictures) {
        // The user may attach a file that git ignores or that lies outside the workspace, but
        // not one that is denied.
        if let Err(barrier @ (Barrier::Deny | Barrier::DeniedBy(_))) = view.locate(&picture.path) {
            let path = picture.path.display();
            return Err(Failure::refused(format!("{path} {barrier}")));
        }
        let name = format!("<picture-{number}>");
        attachments.insert(name.clone(), picture.bytes.clone());
        named.push((name, picture.image.clone()));
    }
    Ok(named)
}

/// Turns each long text among the values into a file, and leaves its start and end in the value.
/// `piped` is long above `max_bytes`, and only it is taken out of its value.
pub(super) fn attach_long_texts(
    values: &mut Map<String, Value>,
    piped: Option<&str>,
    max_bytes: usize,
    view: &View,
    attachments: &mut Attachments,
) {
    for (input, value) in values {
        let whole = value.as_str().unwrap_or_default();
        let (name, text) = match piped {
            Some(piped) if piped.len() > max_bytes && whole.contains(piped) => {
                (STDIN.to_owned(), piped)
            }
            _ if whole.len() > MAX_INPUT_BYTES => (format!("<{input}>"), whole),
            _ => continue,
        };
        // Mask before clipping, since half a secret would not be recognised.
        let masked = view.rules.secrets.mask(text);
        let in_place = format!(
            "[This text has {} lines, too many to give here. It is the file `{name}`, which \
             read_file and grep_simple take as `path`, and commands do not see. Its start and \
             end follow.]\n{}",
            masked.lines().count(),
            clip_middle(&masked, EXCERPT_BYTES.min(max_bytes / 2))
        );
        attachments.insert(name, masked.into_owned().into());
        *value = whole.replacen(text, &in_place, 1).into();
    }
}
