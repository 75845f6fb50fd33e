//! Load balancers and port forwarding.

use anyhow::Result;
use lab::{Agent, Lab, in_parallel};

use crate::fixture::public_network;
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] =
    &[each_driver!(vips_their_floating_ips_and_forwarded_ports_enter_at_the_gateway)
        .in_each_layout()];

fn vips_their_floating_ips_and_forwarded_ports_enter_at_the_gateway(agent: &Agent) -> Result<()> {
    const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
    const VIP4: &str = "203.0.113.60";
    const VIP6: &str = "2001:db8:1::60";
    const FIP: &str = "203.0.113.61";
    const FORWARDED: &str = "203.0.113.62";
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(agent)?;
    let public = public_network(&lab)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24", "fd00:1::/64"])?;
    let router = lab.cloud.router("router", &[&private])?;
    let gateway = router.gateway(&public, &GATEWAY, &[cmp2])?;
    gateway.enable_snat()?;
    let member = private.vm("member", &["10.0.0.11", "fd00:1::11"], cmp1)?.port;
    let (ipv4, _) = router.load_balancer(&public, VIP4, 80, &member)?;
    let (ipv6, _) = router.load_balancer(&public, VIP6, 80, &member)?;
    let (internal, vip) = router.load_balancer(&private, "10.0.0.60", 80, &member)?;
    let fip = internal.floating_ip(&gateway, FIP, &vip)?;
    let forwarding = router.port_forwarding(FORWARDED, 80, &member)?;
    let addresses = [VIP4, VIP6, FIP, FORWARDED];
    lab.leaf.expect_routes(&[(cmp2, &GATEWAY), (cmp2, &addresses)])?;
    in_parallel(addresses, |address| lab.client.expect_service(address, 80, "member"))?;

    ipv4.delete()?;
    forwarding.delete()?;
    lab.leaf.expect_routes(&[(cmp2, &GATEWAY), (cmp2, &[VIP6, FIP])])?;
    ipv6.delete()?;
    internal.delete()?;
    fip.delete()?;
    lab.leaf.expect_routes(&[(cmp2, &GATEWAY)])
}
