//! Reviews: what is selected, the findings, the baseline, the cache, and the report's formats.

pub(crate) mod baseline;
pub(crate) mod cache;
pub(crate) mod findings;
pub(crate) mod formats;
pub(crate) mod guidelines;
pub(crate) mod selection;
