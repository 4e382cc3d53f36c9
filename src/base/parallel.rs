//! Work on many small items, spread over the cores.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Starting a thread costs about as much as this many items.
const ITEMS_PER_THREAD: usize = 64;

/// The results in the order of the items. Each thread has a `State` of its own. Items are taken
/// in order, so when `work` breaks off with `None`, the results have no gap before that item.
pub fn map_while<Item: Sync, State: Default, Done: Send>(
    items: &[Item],
    work: impl Fn(&mut State, &Item) -> Option<Done> + Sync,
) -> Vec<Done> {
    let next = AtomicUsize::new(0);
    let share = || {
        let mut state = State::default();
        let take = || {
            let index = next.fetch_add(1, Relaxed);
            Some((index, work(&mut state, items.get(index)?)?))
        };
        std::iter::from_fn(take).collect::<Vec<_>>()
    };
    let threads = match items.len().div_ceil(ITEMS_PER_THREAD) {
        0 | 1 => 1,
        wanted => std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(wanted),
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(share)).collect();
        share()
            .into_iter()
            .chain(
                helpers
                    .into_iter()
                    .flat_map(|helper| helper.join().expect("no worker panics")),
            )
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, done)| done).collect()
}

pub fn map<Item: Sync, Done: Send>(
    items: &[Item],
    work: impl Fn(&Item) -> Done + Sync,
) -> Vec<Done> {
    map_while(items, |(): &mut (), item| Some(work(item)))
}
