//! Reviews: what is selected, the findings, the baseline, and the report's formats.

pub mod baseline;
pub mod findings;
pub mod formats;
pub mod selection;
