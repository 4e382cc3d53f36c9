//! Reviews: what is selected, the findings, the baseline, the cache, and the report's formats.

pub mod baseline;
pub mod cache;
pub mod findings;
pub mod formats;
pub mod guidelines;
pub mod selection;
