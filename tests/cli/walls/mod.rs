//! What each wall keeps in and what it lets work.

#[cfg(target_os = "linux")]
mod landlock;
