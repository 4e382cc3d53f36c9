//! Whether a file that is left out may be source code, and so must not pass a gate unseen.

use std::path::{Path, PathBuf};

use crate::types::{SkipReason, Skipped};
use crate::workspace::secrets::is_git_path;
use crate::workspace::walk::{Ignores, Visit, walk};
use crate::workspace::{Kind, ReadError, RelPath, View};

/// Extensions of binary files. Any other may be code that hides behind a NUL byte.
const BINARY: &str = "png jpg jpeg gif webp avif heic ico icns bmp tif tiff psd pdf zip gz tgz \
    bz2 xz zst 7z tar jar war whl woff woff2 ttf otf eot mp3 mp4 m4a mov avi mkv wav ogg flac \
    webm wasm so dylib dll exe o a rlib class pyc bin dat db sqlite sqlite3 parquet pkl npy npz \
    onnx docx xlsx pptx mo lockb pt pth ckpt safetensors gguf h5 pb xls doc ppt odt apk aar der \
    glb deb rpm dmg iso";
const CODE: &str = "rs py pyi js mjs cjs jsx ts mts cts tsx vue svelte astro go rb php java kt \
    kts scala groovy gradle clj c h cc cpp cxx hpp m mm cs fs swift dart zig nim hs ml ex exs erl \
    jl r sh bash zsh fish ps1 bat cmd pl lua sql html sol tf nix mk cmake";

/// Large text that is not source.
const DATA: &str = "csv tsv jsonl ndjson log";

fn has_extension(path: &Path, extensions: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions
        .split_whitespace()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

fn is_named_like_code(path: &Path) -> bool {
    has_extension(path, CODE) || path.ends_with("Dockerfile") || path.ends_with("Makefile")
}

/// The files below a folder, ignored or not.
pub fn files_below(view: &View, folder: &RelPath) -> Vec<PathBuf> {
    let visit = |path: &Path, entry: &ignore::DirEntry| {
        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        Visit {
            keep: is_file.then(|| path.to_owned()),
            descend: !is_git_path(path),
        }
    };
    walk(
        view.tree.workspace().root(),
        folder.as_ref(),
        Ignores::Disregard,
        visit,
    )
    .kept
}

pub fn skipped(view: &View, path: &RelPath, reason: SkipReason) -> Skipped {
    let named_like_code = is_named_like_code(path.as_ref());
    let is_script = || view.tree.read(path, 2).is_ok_and(|start| start == b"#!");
    let unreviewed_source = match reason {
        SkipReason::Excluded => false,
        SkipReason::Binary => {
            !(has_extension(path.as_ref(), BINARY) || path.name() == ".DS_Store") || is_script()
        }
        SkipReason::Oversized => {
            let is_data =
                has_extension(path.as_ref(), BINARY) || has_extension(path.as_ref(), DATA);
            !is_data || is_script()
        }
        // Only the name counts, since files of variables, such as `.envrc`, often start with `#!`.
        SkipReason::Secret => named_like_code,
        SkipReason::OutOfScope | SkipReason::Untracked => named_like_code || is_script(),
        SkipReason::Ignored => files_below(view, path)
            .iter()
            .any(|file| is_named_like_code(file)),
        // A link named like code can bring in a file that would pass as a secret or an image.
        SkipReason::Link => {
            named_like_code && !matches!(view.text(path), Ok(_) | Err(ReadError::Folder))
        }
        SkipReason::Unreadable => view.tree.kind(path) != Some(Kind::Special),
        SkipReason::Submodule => true,
    };
    Skipped {
        path: path.to_string(),
        reason,
        unreviewed_source,
    }
}
