//! Decides when a route that the speaker has missed or kept is rewritten.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use model::advertisement::Announcement;

/// The speaker may just be slow, so a route must be wrong for this long.
const FIRST_DELAY: Duration = Duration::from_secs(2);
/// An operator's route-map can keep a route out for good.
const MAX_DELAY: Duration = Duration::from_secs(300);
/// A route that appears after more than this shows that the speaker is working off a backlog.
const USUAL_LATENCY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct RepairSchedule(BTreeMap<Announcement, Entry>);

#[derive(Clone, Copy)]
struct Entry {
    since: Instant,
    delay: Duration,
    due: Instant,
}

impl RepairSchedule {
    /// Takes all the routes that are wrong at `now`, and returns those to rewrite.
    pub fn update(
        &mut self,
        wrong: impl Iterator<Item = Announcement>,
        now: Instant,
    ) -> Vec<Announcement> {
        let new = Entry { since: now, delay: FIRST_DELAY, due: now + FIRST_DELAY };
        let mut resolved = std::mem::take(&mut self.0);
        self.0 = wrong.map(|it| (it, resolved.remove(&it).unwrap_or(new))).collect();
        if resolved.values().any(|it| now - it.since > USUAL_LATENCY) {
            self.0.values_mut().for_each(|entry| *entry = Entry { since: entry.since, ..new });
        }
        let due =
            self.0.iter_mut().filter(|(_, entry)| entry.due <= now).map(|(announcement, entry)| {
                entry.delay = (entry.delay * 2).min(MAX_DELAY);
                entry.due = now + entry.delay;
                *announcement
            });
        due.collect()
    }
}

#[cfg(test)]
mod tests {
    use model::evpn::Domain;

    use super::*;

    /// Returns the seconds at which something is rewritten, if `count_wrong(second)` routes are wrong.
    fn list_repair_times(count_wrong: impl Fn(u64) -> u8) -> Vec<u64> {
        let (mut schedule, start) = (RepairSchedule::default(), Instant::now());
        let route =
            |index| Announcement::new(Domain::Underlay, std::net::IpAddr::from([192, 0, 2, index]));
        (0..40)
            .filter(|&second| {
                !schedule
                    .update(
                        (0..count_wrong(second)).map(route),
                        start + Duration::from_secs(second),
                    )
                    .is_empty()
            })
            .collect()
    }

    #[test]
    fn a_route_that_stays_wrong_is_rewritten_with_backoff() {
        assert_eq!(list_repair_times(|_| 3), [2, 6, 14, 30]);
    }

    #[test]
    fn nothing_is_rewritten_while_the_speaker_catches_up() {
        assert_eq!(list_repair_times(|second| 30_u8.saturating_sub(second as u8).max(1)), [31, 35]);
    }
}
