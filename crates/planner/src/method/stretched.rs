//! Stretched L2: the fabric reaches the provider network by itself, so a tenant subnet is only
//! announced, with its router's gateway as the next hop.

use model::exposure::Exposures;

use super::Announcer;
use crate::{desired::Desired, method::PlanContext};

pub fn add_objects(desired: &mut Desired, exposures: &Exposures, context: PlanContext<'_>) {
    let announcer = Announcer::new(desired, context);
    for subnet in &exposures.stretched {
        // The kernel accepts a next hop only once it is on the link.
        let on_link = announcer.prefix(desired, subnet.gateway.trunc(), None, &[]);
        announcer.prefix(desired, subnet.prefix, Some(subnet.gateway.addr()), &[on_link]);
    }
}
