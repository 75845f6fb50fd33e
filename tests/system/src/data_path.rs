//! The underlay follows a network's attributes: its gateway address, MTU and VLAN protocol.

use anyhow::{Context, Result, ensure};
use lab::cloud::Segment::Vlan;
use lab::{Agent, Host, Lab, in_parallel, wait_until};
use serde_json::json;

use crate::fixture::{WEB, public_network};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    each_driver!(an_ipv6_guest_reaches_any_gateway_and_its_neighbors).in_each_layout(),
    once!(a_guest_gets_a_default_route_unless_another_router_serves_it),
    once!(a_vlan_link_follows_the_mtu_and_the_vlan_protocol),
];

const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
const TAGGED_SUBNETS: [&str; 2] = ["198.51.100.0/24", "2001:db8:2::/64"];

fn expect_ping(from: &Host, arguments: &str) -> Result<()> {
    wait_until(|| from.sh(&format!("ping -n -c1 -W1 {arguments}")).map(drop))
}

fn an_ipv6_guest_reaches_any_gateway_and_its_neighbors(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(agent)?;
    let vlan = lab.cloud.provider_network("vlan", &[Vlan("physnet1", 100)], &TAGGED_SUBNETS)?;
    let networks = [(public_network(&lab)?, "2001:db8:1"), (vlan, "2001:db8:2")];
    in_parallel(networks.iter().enumerate(), |(index, (network, prefix))| {
        let [own, local, remote] = [10, 11, 12].map(|host| format!("{prefix}::{host}"));
        let vm = network.vm(&format!("own{index}"), &[&own], cmp1)?;
        let local_vm = network.vm(&format!("local{index}"), &[&local], cmp1)?;
        network.vm(&format!("remote{index}"), &[&remote], cmp2)?;
        lab.client.expect_pings(&[&own, &local, &remote])?;
        for gateway in [format!("{prefix}::1"), format!("{prefix}:0:ffff:ffff:ffff:fffe")] {
            vm.guest.ip(&format!("route replace default via {gateway}"))?;
            lab.client.expect_pings(&[&own]).context(gateway)?;
        }
        expect_ping(&vm.guest, &remote)?;
        expect_ping(&vm.guest, &local)?;
        wait_until(|| {
            let neighbor = vm.guest.ip(&format!("neighbour show {local}"))?;
            ensure!(neighbor.contains(&local_vm.port.mac), "the node has taken {neighbor}");
            Ok(())
        })?;

        // Duplicate address detection must find no owner.
        vm.guest.ip(&format!("address add {prefix}::99/64 dev eth0"))?;
        wait_until(|| {
            let tentative = vm.guest.ip("address show tentative")?;
            ensure!(tentative.is_empty(), "{tentative}");
            Ok(())
        })
    })?;
    for path in
        ["ipv4/neigh/br-ex", "ipv6/neigh/br-ex", "ipv4/neigh/br-ex.100", "ipv6/neigh/br-ex.100"]
    {
        let delay = cmp1.read(&format!("/proc/sys/net/{path}/proxy_delay"))?;
        ensure!(delay.trim() == "0", "{path} delays the first packet by up to {delay}");
    }
    Ok(())
}

fn a_guest_gets_a_default_route_unless_another_router_serves_it(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let (node, public) = (&lab.nodes[0], public_network(&lab)?.with_dhcp()?);
    node.start_agent(agent)?;
    let vm = public.vm("web", &WEB, node)?;
    lab.client.expect_pings(&WEB)?;
    vm.guest.sh("ip -6 route flush default; ip link set eth0 down
        sysctl -w net.ipv6.conf.eth0.accept_ra=2; ip link set eth0 up
        ip address replace 2001:db8:1::10/64 dev eth0 nodad")?;
    lab.client.expect_pings(&WEB[1..])?;
    let routes = vm.guest.sh("ip -6 route show default")?;
    ensure!(
        routes.contains("proto ra"),
        "the default route is not from an advertisement: {routes}"
    );

    let expect_advertisements = |expected: bool| {
        wait_until(|| {
            let config = node.frr.running_config()?;
            ensure!(config.contains("no ipv6 nd suppress-ra") == expected, "{config}");
            Ok(())
        })
    };
    node.sh("ip link add physical up type dummy; ovs-vsctl add-port br-ex physical")?;
    expect_advertisements(false)?;
    node.sh("ovs-vsctl del-port physical")?;
    expect_advertisements(true)?;
    lab.cloud.router("router", &[&public])?;
    expect_advertisements(false)
}

fn a_vlan_link_follows_the_mtu_and_the_vlan_protocol(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    node.start_agent(agent)?;
    let vlan = lab.cloud.provider_network("vlan", &[Vlan("physnet1", 100)], &TAGGED_SUBNETS)?;
    let vm = vlan.vm("tagged", &TAGGED, node)?;
    lab.client.expect_pings(&TAGGED)?;

    lab.leaf.ip("link set cmp1 mtu 9000")?;
    node.ip(&format!("link set eth0 mtu 9000\nlink set {} mtu 9000", vm.get_tap_name()))?;
    vm.guest.ip("link set eth0 mtu 9000")?;
    vlan.row.set_keys("external_ids", &[("neutron:mtu", "9000")])?;
    node.expect_problem("mtu_too_small", "\"vlan\" has MTU 9000 and br-ex has 1500")?;
    node.sh("ovs-vsctl set Interface br-ex mtu_request=9000")?;
    for leaf_address in ["198.19.241.1", "2001:db8:f:1::1"] {
        expect_ping(&vm.guest, &format!("-Mdo -s8900 {leaf_address}"))?;
    }
    wait_until(|| node.command(agent, &["status"])?.expect(0, &[]))?;

    let ethtype = json!(["options", "insert", ["map", [["ethtype", "802.11ad"]]]]);
    lab.central.nb.transact([json!({
        "op": "mutate", "table": "Logical_Switch_Port",
        "where": [["type", "==", "localnet"]], "mutations": [ethtype],
    })])?;
    wait_until(|| {
        let link = node.sh("ip -details link show br-ex.100")?;
        ensure!(link.contains("protocol 802.1ad") && link.contains("mtu 9000"), "{link}");
        Ok(())
    })?;
    lab.client.expect_pings(&TAGGED)
}
