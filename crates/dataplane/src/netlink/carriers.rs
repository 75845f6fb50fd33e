//! Notices that the node may have been off the network.

use std::time::{Duration, Instant};

use hashbrown::HashMap;

/// TCP gets over a shorter gap by itself, in less time than a BGP session takes to come back.
const SHORTEST_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Carriers {
    /// The links that have had a carrier, by index, and since when they have been without.
    /// A guest's new tap has had none, so its first does not count.
    lost: HashMap<u32, Option<Instant>>,
    gap: Option<Instant>,
}

impl Carriers {
    pub fn record_state(&mut self, index: u32, carrier: bool, now: Instant) {
        if carrier {
            let lost = self.lost.insert(index, None).flatten();
            self.gap = self.gap.max(lost.filter(|&since| now - since >= SHORTEST_GAP));
        } else if let Some(lost) = self.lost.get_mut(&index) {
            lost.get_or_insert(now);
        }
    }

    pub fn retain(&mut self, exists: impl Fn(u32) -> bool) {
        self.lost.retain(|&index, _| exists(index));
    }

    /// If a link has got its carrier back since the last call, when it had lost it.
    pub fn take_gap(&mut self) -> Option<Instant> {
        self.gap.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_carrier_that_returns_after_a_while_ends_a_gap() {
        let (mut carriers, start) = (Carriers::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut record_state = |carrier, second| {
            carriers.record_state(7, carrier, at(second));
            carriers.take_gap()
        };
        let first_and_blink = [(false, 0), (true, 5), (false, 6), (true, 6)];
        for (carrier, second) in first_and_blink.into_iter().chain([(false, 7), (false, 9)]) {
            assert_eq!(record_state(carrier, second), None);
        }
        assert_eq!([record_state(true, 9), record_state(true, 10)], [Some(at(7)), None]);
    }
}
