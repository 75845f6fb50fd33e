//! Whether packets reach what the node announces. `check`, `status`, `explain`, `/readyz`, the
//! metrics and demotion all use these checks.

mod cloud;
pub mod fault;
mod kernel;
pub mod rib;
mod switch;
pub mod view;

use std::{io, path::PathBuf, sync::Arc};

use dataplane::FlowCounter;
use model::advertisement::Announcement;

pub use self::cloud::check_floating_ips;
use crate::health::{fault::Fault, kernel::KernelChecker, rib::RibView, view::NodeView};

pub struct HealthChecker {
    kernel: KernelChecker,
    flow_counter: FlowCounter,
}

impl HealthChecker {
    pub fn new(ovs_run_directories: Vec<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            kernel: KernelChecker::new()?,
            flow_counter: FlowCounter::new(ovs_run_directories),
        })
    }

    /// Returns the faults in the order of a packet's way, from the guest outwards. The routes of
    /// `focus` are looked up now, and others in turns.
    pub fn check(
        &mut self,
        view: &Arc<NodeView>,
        rib: Option<&RibView>,
        focus: &[Announcement],
    ) -> Vec<Fault> {
        let mut faults = cloud::check_exposures(view);
        faults.extend(switch::check_switch(view, &mut self.flow_counter));
        faults.extend(self.kernel.check(view, rib, focus));
        faults.extend(rib.into_iter().flat_map(RibView::list_faults));
        faults
    }
}
