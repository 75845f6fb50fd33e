//! Methods turn exposures into desired objects.

mod announcer;
mod bridges;
mod context;
mod evpn;
mod guest_filter;
mod neighbor_discovery;
mod ovn;
mod stretched;
mod underlay;

use model::{exposure::Exposures, method::Method};

use self::announcer::Announcer;
pub use self::context::PlanContext;
pub(crate) use self::{evpn::list_provider_veths, guest_filter::add_guest_filter};
use crate::desired::Desired;

/// The interface of a method: it adds the objects and advertisements that the exposures need.
type AddObjects = fn(&mut Desired, &Exposures, PlanContext<'_>);

fn list_builders(method: Method) -> &'static [AddObjects] {
    match method {
        Method::Underlay => &[underlay::add_objects],
        Method::Vrf | Method::L2vni => &[evpn::add_provider_objects],
        Method::Dynamic => &[underlay::add_objects, evpn::add_provider_objects],
        Method::Ovn => &[ovn::add_objects],
        Method::Stretched => &[stretched::add_objects],
        Method::RouterVrf => &[evpn::add_router_objects],
    }
}

/// Without `exposures`, returns only the objects that do not depend on OVN's database.
pub(crate) fn build_desired_state(
    exposures: Option<&Exposures>,
    context: PlanContext<'_>,
) -> Desired {
    let (mut desired, method) = (Desired::default(), context.settings.method);
    match exposures {
        Some(exposures) => {
            list_builders(method).iter().for_each(|add| add(&mut desired, exposures, context))
        }
        // Nothing is removed yet, so the links of earlier options would still hold the table.
        None if context.ownership.has_stale_links() || !method.uses_underlay() => {}
        None => _ = Announcer::new(&mut desired, context),
    }
    desired
}
