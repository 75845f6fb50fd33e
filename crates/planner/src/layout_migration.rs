//! The phases of a change of `kernel_layout`, which withdraws nothing.

use model::settings::{Layout, Layouts, Settings};

use crate::ownership::Ownership;

#[derive(Clone)]
pub struct LayoutMigration {
    target: Layout,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// The node has not been looked at.
    Unknown,
    /// The old layout goes on alone until the speaker has taken the new one's lines.
    Old,
    /// Both go on until the speaker's table has every prefix from the new one.
    Both,
    Done,
}

impl LayoutMigration {
    pub fn new(settings: &Settings) -> Self {
        let phase = if settings.method.uses_underlay() { Phase::Unknown } else { Phase::Done };
        Self { target: settings.bgp.layout, phase }
    }

    /// Returns whether the layouts have changed. The speaker `is_configured` for the new layout, and
    /// then `has_all_prefixes` from it.
    pub fn advance(
        &mut self,
        ownership: &Ownership,
        is_configured: bool,
        has_all_prefixes: bool,
    ) -> bool {
        let (old, new) = (self.target.other(), self.target);
        let blocked = new == Layout::Compact && ownership.is_announcement_table_taken();
        let next = match self.phase {
            // An earlier run was stopped halfway.
            Phase::Unknown if ownership.holds(old) && ownership.holds(new) => Phase::Both,
            Phase::Unknown if ownership.holds(old) => Phase::Old,
            Phase::Unknown => Phase::Done,
            Phase::Old if is_configured && !blocked => Phase::Both,
            Phase::Both if has_all_prefixes => Phase::Done,
            phase => phase,
        };
        std::mem::replace(&mut self.phase, next) != next
    }

    /// Those that the kernel is to have.
    pub fn layouts(&self) -> Layouts {
        match self.phase {
            Phase::Old => Layouts::One(self.target.other()),
            Phase::Both => Layouts::Both,
            Phase::Unknown | Phase::Done => Layouts::One(self.target),
        }
    }

    /// Those that the speaker is to have.
    pub fn list_speaker_layouts(&self) -> Layouts {
        if self.phase == Phase::Done { self.layouts() } else { Layouts::Both }
    }
}
