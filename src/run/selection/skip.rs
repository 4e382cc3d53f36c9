//! Whether a file that is left out may be source code, and so must not pass a gate unseen.

use crate::outcome::{SkipReason, Skipped};
use crate::workspace::{Kind, RelPath, View};

/// Anything else that looks binary may be code that hides behind a NUL byte.
const BINARY: &str = "png jpg jpeg gif webp avif heic ico icns bmp tif tiff psd pdf zip gz tgz bz2 xz zst 7z tar jar \
    war whl woff woff2 ttf otf eot mp3 mp4 m4a mov avi mkv wav ogg flac webm wasm so dylib dll exe o a rlib \
    class pyc bin dat db sqlite sqlite3 parquet pkl npy npz onnx docx xlsx pptx mo ds_store lockb";
const CODE: &str = "rs py pyi js mjs cjs jsx ts mts cts tsx vue svelte astro go rb php java kt kts scala groovy gradle \
    clj c h cc cpp cxx hpp m mm cs fs swift dart zig nim hs ml ex exs erl jl r sh bash zsh fish ps1 bat cmd pl \
    lua sql html sol tf nix mk cmake dockerfile makefile";

pub fn skipped(view: &View, path: &RelPath, reason: SkipReason) -> Skipped {
    let ending = path.name().rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let among = |endings: &str| endings.split_whitespace().any(|known| known == ending);
    let is_script = || view.tree.read(path, 2).is_ok_and(|start| start == b"#!");
    let unreviewed_source = match reason {
        SkipReason::Excluded => false,
        SkipReason::Binary | SkipReason::Oversized => !among(BINARY) || is_script(),
        SkipReason::Secret | SkipReason::OutOfScope | SkipReason::Untracked => among(CODE) || is_script(),
        // A link that is named like code can bring in a file that would pass as a secret or an image.
        SkipReason::Link => among(CODE) && view.text(path).is_err(),
        SkipReason::Unreadable => view.tree.kind(path) != Some(Kind::Special),
        SkipReason::Submodule | SkipReason::Ignored => true,
    };
    Skipped { path: path.to_string(), reason, unreviewed_source }
}
