//! Timers, and flap damping for objects that another program keeps changing.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash},
    time::{Duration, Instant},
};

use ipc::backoff::Backoff;

/// Damage to one object is repaired at once this many times in a row.
const FREE_REPAIRS: u32 = 10;
/// An object that stays intact for this long after its repair is no longer contested.
const STABLE_PERIOD: Duration = Duration::from_secs(10);

/// The earliest time for which something has been asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub fn schedule_at(&mut self, time: Instant) {
        self.0 = Some(self.0.map_or(time, |due| due.min(time)));
    }

    pub fn time(self) -> Option<Instant> {
        self.0
    }

    /// Whether the time has come, which clears it.
    pub fn take(&mut self, now: Instant) -> bool {
        self.0.take_if(|due| *due <= now).is_some()
    }
}

/// Objects that keep being damaged. Each slows down its own repair and no other's.
#[derive(Default)]
pub struct FlapDamper(HashMap<u64, FlapState>);

struct FlapState {
    repairs: u32,
    backoff: Backoff,
    repair_at: Instant,
}

#[derive(Debug, PartialEq)]
pub struct RepairDecision {
    pub repair_at: Instant,
    /// Whether this change is the first beyond `FREE_REPAIRS`.
    pub threshold_reached: bool,
}

impl FlapDamper {
    pub fn record_change(
        &mut self,
        subject: impl Hash,
        now: Instant,
        settle: Duration,
    ) -> RepairDecision {
        let new = || FlapState { repairs: 0, backoff: Backoff::default(), repair_at: now };
        let subject = self.0.hasher().hash_one(subject);
        let flap = self.0.entry(subject).or_insert_with(new);
        if now > flap.repair_at + STABLE_PERIOD {
            *flap = new();
        }
        // One change often sends several notifications.
        if now < flap.repair_at {
            return RepairDecision { repair_at: flap.repair_at, threshold_reached: false };
        }
        flap.repairs += 1;
        let delay = if flap.repairs > FREE_REPAIRS { flap.backoff.next_delay() } else { settle };
        flap.repair_at = now + delay;
        RepairDecision {
            repair_at: flap.repair_at,
            threshold_reached: flap.repairs == FREE_REPAIRS + 1,
        }
    }

    pub fn remove_expired(&mut self, now: Instant) {
        self.0.retain(|_, flap| now <= flap.repair_at + STABLE_PERIOD);
        self.0.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use ipc::backoff::{FIRST_DELAY, MAX_DELAY};

    use super::*;

    const SETTLE_DELAY: Duration = Duration::from_millis(10);

    /// Damages `subject` again the moment that it is repaired.
    fn flap(flap_damper: &mut FlapDamper, now: &mut Instant, rounds: u32) -> Vec<(Duration, bool)> {
        let round = |_| {
            let result = flap_damper.record_change("rule", *now, SETTLE_DELAY);
            let delay = result.repair_at - std::mem::replace(now, result.repair_at);
            (delay, result.threshold_reached)
        };
        (0..rounds).map(round).collect()
    }

    #[test]
    fn a_flap_slows_down_to_a_limit_and_is_reported_once() {
        let rounds = flap(&mut FlapDamper::default(), &mut Instant::now(), 30);
        assert!(rounds[..10].iter().all(|round| *round == (SETTLE_DELAY, false)));
        assert_eq!(rounds[10], (FIRST_DELAY, true));
        assert!(rounds[11..].iter().all(|(_, threshold_reached)| !threshold_reached));
        assert_eq!(rounds[29].0, MAX_DELAY);
    }

    #[test]
    fn a_flap_delays_no_other_object_and_ends_after_a_quiet_time() {
        let (mut flap_damper, mut now) = (FlapDamper::default(), Instant::now());
        flap(&mut flap_damper, &mut now, 20);
        assert_eq!(
            flap_damper.record_change("route", now, SETTLE_DELAY).repair_at,
            now + SETTLE_DELAY
        );
        now += STABLE_PERIOD * 2;
        assert_eq!(flap(&mut flap_damper, &mut now, 1), [(SETTLE_DELAY, false)]);
    }
}
