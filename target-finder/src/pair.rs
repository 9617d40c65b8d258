//! The search. It is linear on most input and never worse than a sort.

use std::cmp::Ordering;

/// Below this many numbers, sorting them all is quicker than sieving first.
const WORTH_SIEVING: usize = 256;

#[derive(Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
pub(crate) struct Pair {
    indexes: [usize; 2],
    values: [i64; 2],
}

/// Of all pairs that add up to `target`, the one with the smallest low value, at its earliest
/// indexes.
pub(crate) fn find(data: &[i64], target: i64) -> Option<Pair> {
    let pair_in = |sorted: &[i64]| {
        let low = lowest_of_a_pair(sorted, target)?;
        locate(data, low, target - low)
    };
    if data.is_sorted() {
        return pair_in(data);
    }
    let mut candidates = if data.len() < WORTH_SIEVING {
        data.to_vec()
    } else {
        let sieve = Sieve::of(data);
        let may_pair =
            |value: i64| target.checked_sub(value).is_some_and(|rest| sieve.may_hold(rest));
        // Where many candidates remain most are real, so trying the lowest spares the big sorts.
        let lowest = data.iter().fold(None, |lowest: Option<i64>, &value| {
            let lower = lowest.is_none_or(|lowest| value < lowest);
            if lower && may_pair(value) { Some(value) } else { lowest }
        })?;
        if let Some(pair) = locate(data, lowest, target - lowest) {
            return Some(pair);
        }
        data.iter().copied().filter(|value| may_pair(*value)).collect()
    };
    candidates.sort_unstable();
    pair_in(&candidates)
}

fn lowest_of_a_pair(sorted: &[i64], target: i64) -> Option<i64> {
    let mut rest = sorted;
    while let [low, .., high] = *rest {
        rest = match (i128::from(low) + i128::from(high)).cmp(&target.into()) {
            Ordering::Equal => return Some(low),
            Ordering::Less => &rest[1..],
            Ordering::Greater => &rest[..rest.len() - 1],
        };
    }
    None
}

fn locate(data: &[i64], low: i64, high: i64) -> Option<Pair> {
    let low_index = data.iter().position(|value| *value == low)?;
    let from = if low == high { low_index + 1 } else { 0 };
    let high_index = from + data[from..].iter().position(|value| *value == high)?;
    Some(Pair { indexes: [low_index, high_index], values: [low, high] })
}

/// A set that may wrongly hold a value but never wrongly lacks one, small enough to stay in the
/// processor's cache where a hash set would not.
struct Sieve {
    words: Vec<u64>,
    shift: u32,
    range: std::ops::RangeInclusive<i64>,
}

impl Sieve {
    fn of(values: &[i64]) -> Self {
        let words = (values.len() / 8).next_power_of_two().max(2);
        let shift = u64::BITS - words.ilog2();
        let mut sieve = Self { words: vec![0; words], shift, range: 0..=0 };
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for &value in values {
            let (word, bits) = sieve.place(value);
            sieve.words[word] |= bits;
            (least, most) = (least.min(value), most.max(value));
        }
        Self { range: least..=most, ..sieve }
    }

    fn may_hold(&self, value: i64) -> bool {
        let (word, bits) = self.place(value);
        self.words[word] & bits == bits && self.range.contains(&value)
    }

    /// Two bits of one word: fewer false hits than one bit, for the same single memory access.
    fn place(&self, value: i64) -> (usize, u64) {
        let product = u128::from(value as u64) * 0x9E37_79B9_7F4A_7C15;
        let hash = product as u64 ^ (product >> 64) as u64;
        ((hash >> self.shift) as usize, 1 << (hash & 63) | 1 << (hash >> 6 & 63))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn by_trying_every_pair(data: &[i64], target: i64) -> Option<Pair> {
        let all = (0..data.len()).flat_map(|i| (0..data.len()).map(move |j| (i, j)));
        all.filter(|&(i, j)| i != j && data[i] <= data[j])
            .filter(|&(i, j)| data[i].checked_add(data[j]) == Some(target))
            .min_by_key(|&(i, j)| (data[i], i, j))
            .map(|(i, j)| Pair { indexes: [i, j], values: [data[i], data[j]] })
    }

    fn searches() -> impl Strategy<Value = (Vec<i64>, i64)> {
        let spreads = prop_oneof![Just(3), Just(300), Just(100_000), Just(i64::MAX)];
        (spreads, prop_oneof![0..12usize, 250..400usize]).prop_flat_map(|(spread, count)| {
            let number =
                prop_oneof![30 => -spread..=spread, 1 => Just(i64::MIN), 1 => Just(i64::MAX)];
            (prop::collection::vec(number.clone(), count), number)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn the_search_agrees_with_trying_every_pair((data, target) in searches()) {
            let mut sorted = data.clone();
            sorted.sort_unstable();
            for data in [data, sorted] {
                prop_assert_eq!(find(&data, target), by_trying_every_pair(&data, target));
            }
        }
    }

    #[test]
    fn a_lone_half_of_the_target_is_not_a_pair() {
        let mut data: Vec<i64> = (1000..2000).collect();
        data.push(5);
        assert_eq!(find(&data, 10), None);
    }
}
