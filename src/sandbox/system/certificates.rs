//! Certificates that a variable names, as a company's own authority needs.

use std::io;
use std::path::Path;

use crate::base::private;
use crate::base::process::Env;

const MAX_BYTES: u64 = 4 << 20;

/// Copies into `folder` each file of certificates that a variable names, and points the variable at
/// the copy. The original may lie among private files, or in the workspace under a secret's name.
pub(super) fn lend(env: &mut Env, folder: &Path) -> io::Result<()> {
    for (number, (name, value)) in env.clone().iter().enumerate() {
        let original = Path::new(value);
        let (true, Some(file_name)) = (original.is_absolute(), original.file_name()) else {
            continue;
        };
        let copy = folder.join(number.to_string()).join(file_name);
        let mut pairs = vec![(original.to_owned(), copy.clone())];
        if name == "SSL_CERT_DIR" {
            let entries = original.read_dir().into_iter().flatten().flatten();
            pairs.extend(entries.map(|entry| (entry.path(), copy.join(entry.file_name()))));
        }
        for (from, to) in pairs {
            if let Some(certificates) = certificates_in(&from) {
                private::write(&to, certificates)?;
                env.set(name, &copy);
            }
        }
    }
    Ok(())
}

/// The text of a file that holds certificates and no key.
fn certificates_in(file: &Path) -> Option<String> {
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return None;
    }
    let text = String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned();
    let is_public = text.contains(" CERTIFICATE-----") && !text.contains("PRIVATE KEY-----");
    is_public.then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_with_certificates_and_no_key_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let certificate = "-----BEGIN CERTIFICATE-----\nx\n-----END CERTIFICATE-----\n";
        let with_key = format!("{certificate}-----BEGIN EC PRIVATE KEY-----");
        let mut env = Env::default();
        for (name, text) in [("CA", certificate), ("BOTH", &with_key), ("OTHER", "x")] {
            std::fs::write(folder.path().join(name), text).unwrap();
            env.set(name, folder.path().join(name));
        }
        let copies = folder.path().join("copies");
        lend(&mut env, &copies).unwrap();
        let is_copied = |name| Path::new(env.get(name).unwrap()).starts_with(&copies);
        assert_eq!(["CA", "BOTH", "OTHER"].map(is_copied), [true, false, false]);
        let copy = std::fs::read_to_string(env.get("CA").unwrap());
        assert_eq!(copy.unwrap(), certificate);
    }
}
