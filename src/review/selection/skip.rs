//! Whether a file that is left out may be source code, and so must not pass a gate unseen.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Selector;
use crate::types::{SkipReason, Skipped};
use crate::workspace::secrets::is_git_path;
use crate::workspace::walk::{Ignores, Visit, walk};
use crate::workspace::{Kind, ReadError, RelPath, Tree, View};

/// Extensions of binary files, some of which hold much text.
const BINARY: &str = "png jpg jpeg gif webp avif heic ico icns bmp tif tiff psd pdf zip gz tgz \
    bz2 xz zst 7z tar jar war whl woff woff2 ttf otf eot mp3 mp4 m4a mov avi mkv wav ogg flac \
    webm wasm so dylib dll exe o a rlib class pyc bin dat db sqlite sqlite3 parquet pkl npy npz \
    onnx docx xlsx pptx mo lockb pt pth ckpt safetensors gguf h5 pb xls doc ppt odt apk aar der \
    glb deb rpm dmg iso ai eps epub avro arrow feather orc dbf fits dcm mat nc fbx blend stl ply \
    tflite mlmodel model joblib aac opus pickle msgpack tfrecord pcap pcapng";
const CODE: &str = "rs py pyi js mjs cjs jsx ts mts cts tsx vue svelte astro go rb php java kt \
    kts scala groovy gradle clj c h cc cpp cxx hpp m mm cs fs swift dart zig nim hs ml ex exs erl \
    jl r sh bash zsh fish ps1 bat cmd pl lua sql html sol tf nix mk cmake ipynb";
/// Scripts that run whatever their first bytes are, and are never read as UTF-16.
const READ_AS_BYTES: &str = "sh bash zsh ksh fish command php bat cmd";
/// Files that tools obey.
const SETTINGS: &str =
    "json jsonc yaml yml toml ini cfg conf config properties xml env service rules";
/// Text that is only read by people.
const PROSE: &str = "md markdown rst adoc txt";
/// Large text that is not source.
const DATA: &str = "csv tsv psv jsonl ndjson log geojson topojson gpx kml osm arff fasta fastq vcf \
    obj gltf dae dxf vocab vec tiktoken map har svg";
/// Where large JSON, XML and plain text is data.
const DATA_FOLDERS: &str = "assets corpus data dataset datasets fixtures models testdata";
const DATA_NAMES: &str = "tokenizer.json vocab.json vocab.txt merges.txt";
/// Names of secret files that also tell a tool what to run, or where to fetch from.
const STEERING_NAMES: &str =
    ".npmrc .envrc .pypirc .terraformrc config config.json kubeconfig rc authorized_keys";
/// Text that is named like data is left out from this size on, unless the user names it.
const MAX_DATA_BYTES: usize = 256 << 10;
/// How much of a file tells what it is.
const START_BYTES: usize = 8192;

fn is_one_of(word: &std::ffi::OsStr, words: &str) -> bool {
    words
        .split_whitespace()
        .any(|known| word.eq_ignore_ascii_case(known))
}

fn has_extension(path: &Path, extensions: &str) -> bool {
    is_one_of(path.extension().unwrap_or_default(), extensions)
}

fn has_name(path: &Path, names: &str) -> bool {
    is_one_of(path.file_name().unwrap_or_default(), names)
}

pub(crate) fn is_named_like_code(path: &Path) -> bool {
    has_extension(path, CODE) || has_name(path, "Dockerfile Makefile package.json")
}

/// Whether a file of this name may be run or obeyed, where prose and data are only read.
pub(crate) fn may_run(path: &RelPath) -> bool {
    let path = path.as_ref();
    is_named_like_code(path) || has_extension(path, SETTINGS) || path.extension().is_none()
}

/// Whether a rename may have a file run or obeyed in a way in which it was not before.
pub(crate) fn gains_a_role(old: &RelPath, new: &RelPath) -> bool {
    let (old, new): (&Path, &Path) = (old.as_ref(), new.as_ref());
    let is_prose = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let steering = [
            "AGENTS",
            "CLAUDE",
            "CMakeLists",
            "REVIEW",
            "constraints",
            "requirements",
        ];
        let steers = steering.iter().any(|word| name.contains(word));
        has_extension(path, PROSE) && !steers
    };
    if is_prose(new) || is_prose(old) {
        return !is_prose(new);
    }
    if is_named_like_code(new) {
        return !is_named_like_code(old);
    }
    old.extension() != new.extension()
}

/// Whether a file that Git LFS holds is code or a pipeline. Large JSON and XML there is data.
pub(crate) fn is_code_in_lfs(view: &View, path: &RelPath) -> bool {
    let is_script = || {
        let on_disk = Tree::on_disk(view.tree.workspace());
        on_disk.is_ok_and(|tree| tree.read(path, 2).is_ok_and(|start| start == b"#!"))
    };
    is_named_like_code(path.as_ref())
        || has_extension(path.as_ref(), "yml yaml toml")
        || is_script()
}

pub(crate) fn is_oversized_data(path: &RelPath, bytes: &[u8]) -> bool {
    let may_hold_code = bytes.starts_with(b"#!") || has_extension(path.as_ref(), "svg");
    bytes.len() > MAX_DATA_BYTES && is_large_data(path.as_ref()) && !may_hold_code
}

/// Whether this text, decoded as UTF-16, can be what a program reads in a file of this name. After
/// a false mark, each two bytes of a script show as one character that is not ASCII.
pub(crate) fn can_be_utf16(path: &RelPath, text: &str) -> bool {
    if has_extension(path.as_ref(), READ_AS_BYTES) {
        return text.is_ascii();
    }
    let first = text.trim_start().chars().next();
    !may_run(path) || first.is_none_or(|first| first.is_ascii())
}

/// Whether a binary file is media, data or a model. One of an unknown kind may be a program, or
/// code that hides behind a NUL byte.
fn is_binary_data(path: &RelPath, start: &[u8]) -> bool {
    const PROGRAM_MARKS: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ"];
    if has_extension(path.as_ref(), BINARY) || path.name() == ".DS_Store" {
        return true;
    }
    let is_program = PROGRAM_MARKS.iter().any(|mark| start.starts_with(mark));
    let printable = start
        .iter()
        .filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let is_mostly_text = printable.count() * 3 >= start.len() * 2;
    let is_bare_data = path.as_ref().extension().is_none() && is_in_data_folder(path.as_ref());
    (!may_run(path) || is_bare_data) && !is_program && !is_mostly_text
}

fn is_in_data_folder(path: &Path) -> bool {
    path.iter().any(|name| is_one_of(name, DATA_FOLDERS))
}

fn is_large_data(path: &Path) -> bool {
    has_extension(path, BINARY)
        || has_extension(path, DATA)
        || has_name(path, DATA_NAMES)
        || (is_in_data_folder(path)
            && has_extension(path, "json xml txt")
            && !is_named_like_code(path))
}

/// Whether a change to a secret file can alter what a tool does, and not only how it logs in.
pub(crate) fn secret_steers_tools(path: &RelPath, old: &str, new: &str) -> bool {
    static STEERING_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        let names = r"PATH|BASH_ENV|NODE_(OPTIONS|PATH)|(LD|DYLD)_[A-Z_]+|PYTHON(PATH|HOME|STARTUP)|RUBY(OPT|LIB)|PERL5(OPT|LIB)|JAVA_TOOL_OPTIONS|GIT_SSH_COMMAND|COMPOSE_FILE|(PIP|UV)_[A-Z_]*INDEX[A-Z_]*|npm_config_[a-z_]+|NPM_CONFIG_[A-Z_]+";
        Regex::new(&format!(r"^ *(export +)?({names}) *=")).expect("the pattern is valid")
    });
    static RUNS_A_COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^ *(source|eval|\.) |\$\(|`").expect("the pattern is valid"));
    if has_name(path.as_ref(), STEERING_NAMES) || new.starts_with("#!") {
        return true;
    }
    // Ciphertext holds a backtick by chance, but never a variable's name.
    let steering_lines = |text: &str| -> HashSet<String> {
        let is_text = !text.contains('\0');
        text.lines()
            .filter(|line| {
                STEERING_VARIABLE.is_match(line) || (is_text && RUNS_A_COMMAND.is_match(line))
            })
            .map(String::from)
            .collect()
    };
    steering_lines(old) != steering_lines(new)
}

/// The files below a folder, ignored or not.
pub(crate) fn files_below(view: &View, folder: &RelPath) -> Vec<PathBuf> {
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

impl Selector<'_> {
    pub(super) fn skipped(&self, path: &RelPath, reason: SkipReason) -> Skipped {
        self.skipped_with(path, reason, None)
    }

    /// `bytes` is the file's content, if it has been read.
    pub(super) fn skipped_with(
        &self,
        path: &RelPath,
        reason: SkipReason,
        bytes: Option<&[u8]>,
    ) -> Skipped {
        let view = self.view;
        let named_like_code = is_named_like_code(path.as_ref());
        let start = || match bytes {
            Some(bytes) => bytes[..bytes.len().min(START_BYTES)].to_vec(),
            None => view.tree.read(path, START_BYTES as u64).unwrap_or_default(),
        };
        let is_script = || start().starts_with(b"#!");
        let holds_code = || {
            files_below(view, path)
                .iter()
                .any(|file| is_named_like_code(file))
        };
        let unreviewed_source = match reason {
            SkipReason::Excluded | SkipReason::Generated => false,
            SkipReason::Binary => !is_binary_data(path, &start()) || is_script(),
            SkipReason::Oversized => !is_large_data(path.as_ref()) || is_script(),
            // Only the name counts, since files of variables, such as `.envrc`, often start with `#!`.
            SkipReason::Secret => named_like_code,
            SkipReason::Lfs => is_code_in_lfs(view, path),
            // Git names a repository inside this one only by its folder.
            SkipReason::Untracked if view.tree.kind(path) == Some(Kind::Dir) => holds_code(),
            SkipReason::OutOfScope | SkipReason::Untracked => named_like_code || is_script(),
            SkipReason::Ignored => holds_code(),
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
}
