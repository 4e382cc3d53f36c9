//! Work on all cores, where there is enough of it.

use rayon::prelude::*;

/// Maps items in order. With fewer than `least`, starting threads would cost more than it saves.
pub(crate) fn map<'a, Item: Sync, Output: Send>(
    items: &'a [Item],
    least: usize,
    work: impl Fn(&'a Item) -> Output + Sync + Send,
) -> Vec<Output> {
    if items.len() < least {
        items.iter().map(work).collect()
    } else {
        items.par_iter().map(work).collect()
    }
}

/// Does two things at once, the second on a thread of its own, so that either may wait for a program.
pub(crate) fn both<First, Second: Send>(
    first: impl FnOnce() -> First,
    second: impl FnOnce() -> Second + Send,
) -> (First, Second) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().expect("the work does not panic"))
    })
}
