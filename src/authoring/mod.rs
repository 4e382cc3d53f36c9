//! Writing capabilities: starting one, importing one, and testing one offline.

pub mod case;
pub mod import;
pub mod starter;
