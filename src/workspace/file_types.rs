//! What a file's name says of its content.

use std::ffi::OsStr;
use std::path::Path;

const CODE: &str = "rs py pyi pyx js mjs cjs jsx ts mts cts tsx vue svelte astro css go rb php java \
    kt kts scala groovy gradle clj c h cc cpp cxx hpp m mm cs fs swift dart zig nim hs ml ex exs \
    erl jl r sh bash zsh fish ps1 bat cmd pl lua sql html sol tf bicep nix mk cmake ipynb";
const CODE_NAMES: &str = "Dockerfile Makefile package.json";

const MEDIA_AND_DATA: &str = "png jpg jpeg gif webp avif heic ico icns bmp tif tiff psd cr2 cr3 nef \
    dng xcf svgz swp swo ai eps pdf epub doc docx xls xlsx ppt pptx odt woff woff2 ttf otf eot mp3 mp4 m4a mov avi \
    mkv wav ogg flac webm aac opus obj gltf glb dae dxf fbx blend stl ply usdz uasset \
    zip gz tgz bz2 xz zst 7z tar jar war whl apk aar deb rpm dmg iso o a rlib class pyc mo map \
    lockb der bin dat db sqlite sqlite3 parquet avro arrow feather orc dbf sas7bdat fits dcm mat \
    nc h5 npy npz pkl pickle joblib msgpack tfrecord pb onnx pt pth ckpt safetensors gguf keras \
    tflite mlmodel model vocab vec tiktoken pcap pcapng har csv tsv psv jsonl ndjson log geojson \
    topojson gpx kml osm arff fasta fastq vcf";
const DATA_NAMES: &str = ".DS_Store .coverage tokenizer.json vocab.json vocab.txt merges.txt";

pub(crate) fn is_code(path: &Path) -> bool {
    is_listed(path.extension(), CODE) || is_listed(path.file_name(), CODE_NAMES)
}

/// Media, data, a model, an archive or a compiler's output: what no reviewer reads.
pub(crate) fn is_media_or_data(path: &Path) -> bool {
    is_listed(path.extension(), MEDIA_AND_DATA) || is_listed(path.file_name(), DATA_NAMES)
}

/// Whether a name or an extension is one of the words. Case is ignored, as some file systems do.
pub(crate) fn is_listed(word: Option<&OsStr>, words: &str) -> bool {
    let mut words = words.split_whitespace();
    word.is_some_and(|word| words.any(|known| word.eq_ignore_ascii_case(known)))
}
