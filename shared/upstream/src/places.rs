//! Shares an upstream's places for requests, so that what hangs cannot take them all.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// Holders are counted only once this share of the places is in use, so that an upstream with
/// room to spare takes no lock.
const COUNTED_FROM_ONE_IN: u32 = 8;
/// For a path, a client and a route: the share of the places that the largest holder must leave
/// free. The narrowest kind is stopped first, so that one URL that hangs costs its route nothing.
const RESERVED_ONE_IN: [u32; 3] = [8, 12, 16];
/// With fewer places, a reserve for other paths and clients would take most of them.
const FEWEST_TO_RESERVE: u32 = 4;

/// Who asks for a place.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    /// `None` if the upstream has only one route.
    pub route: Option<&'a str>,
    /// The client's address.
    pub client: IpAddr,
    /// The path, without the query.
    pub path: &'a str,
}

/// The requests that wait for an upstream's response.
#[derive(Debug, Default)]
pub struct Places {
    in_use: AtomicU32,
    /// The places of each path, client and route. Each map has at most one entry for each place.
    held: Mutex<[foldhash::HashMap<u64, u32>; 3]>,
    hasher: foldhash::quality::RandomState,
}

/// One of the [`Places`], which is given back when dropped.
#[must_use]
pub struct Place<'a> {
    places: &'a Places,
    counted_as: Option<[u64; 3]>,
}

impl Places {
    /// Takes one of `limit` places. When few are left, they are refused to the path, the client
    /// and the route that hold the most. `holder` is called only when many are in use.
    pub fn take<'h>(&self, limit: u32, holder: impl FnOnce() -> Holder<'h>) -> Option<Place<'_>> {
        let in_use = self.in_use.fetch_add(1, Relaxed);
        let mut place = Place { places: self, counted_as: None };
        let free = limit.checked_sub(in_use).filter(|free| *free > 0)?;
        if in_use < limit / COUNTED_FROM_ONE_IN {
            return Some(place);
        }
        let Holder { route, client, path } = holder();
        let keys = [
            self.hasher.hash_one((route, path)),
            self.hasher.hash_one((route, client)),
            self.hasher.hash_one(route),
        ];
        let applies = [limit >= FEWEST_TO_RESERVE, limit >= FEWEST_TO_RESERVE, route.is_some()];
        let mut held = self.held.lock();
        let is_refused = (0..keys.len()).any(|kind| {
            let own = held[kind].get(&keys[kind]).copied().unwrap_or_default();
            applies[kind]
                && free <= limit.div_ceil(RESERVED_ONE_IN[kind])
                && own >= free
                && held[kind].values().all(|other| *other < own * 2)
        });
        if is_refused {
            return None;
        }
        held.iter_mut().zip(keys).for_each(|(held, key)| *held.entry(key).or_default() += 1);
        place.counted_as = Some(keys);
        Some(place)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(keys) = self.counted_as {
            for (held, key) in self.places.held.lock().iter_mut().zip(keys) {
                match held.get_mut(&key) {
                    Some(count @ 2..) => *count -= 1,
                    _ => drop(held.remove(&key)),
                }
            }
        }
        self.places.in_use.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take<'a>(places: &'a Places, route: &str, client: u32, path: u32) -> Option<Place<'a>> {
        let (client, path) = (IpAddr::V4(client.into()), path.to_string());
        places.take(64, || Holder { route: Some(route), client, path: &path })
    }

    #[test]
    fn the_path_client_or_route_that_holds_the_most_is_refused_and_the_others_are_not() {
        let places = Places::default();
        let mut held: Vec<_> = (0..).map_while(|client| take(&places, "a", client, 0)).collect();
        assert_eq!(held.len(), 56);
        held.extend(take(&places, "a", 0, 1));
        assert_eq!(held.len(), 57);

        held.clear();
        held.extend((0..).map_while(|path| take(&places, "a", 0, path)));
        assert_eq!((held.len(), take(&places, "a", 1, 0).is_some()), (58, true));

        held.clear();
        held.extend((0..).map_while(|number| take(&places, "a", number, number)));
        assert_eq!(held.len(), 60);
        held.extend((0..).map_while(|_| take(&places, "b", 0, 0)));
        assert_eq!(held.len(), 62);
        held.clear();
        assert!(places.held.lock().iter().all(|held| held.is_empty()));
    }
}
