//! Takes the place of the Landlock wall on systems and processors that it is not written for.

use std::ffi::OsString;
use std::io;

use super::SandboxPolicy;
use crate::base::process::Env;

pub(super) const FLAG: &str = "--landlock";

pub(super) fn abi() -> Result<u32, String> {
    Err("it needs Linux on x86-64 or ARM64".into())
}

pub(super) fn arguments(_policy: &SandboxPolicy, _abi: u32) -> Vec<OsString> {
    vec![FLAG.into()]
}

pub(super) fn run(_args: &[OsString], _env: &Env) -> io::Result<u8> {
    Err(io::ErrorKind::Unsupported.into())
}
