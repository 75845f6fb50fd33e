use model::{
    exposure::{Exposures, StretchedSubnet},
    method::Method,
    net::{Address, Mac, TableId, VlanId},
};
use planner::{
    Plan,
    desired::BlockReason,
    object::{Change, Flow, Link, LinkKind, Neighbor, Object, Proxy, Route, Rule, TableName},
};

use crate::{
    clouds::{Build, FLAT, VLAN_100, cloud, prefixes, provider, providers, source},
    model::{Model, VRF_TABLE, parse},
};

fn one_vm() -> Exposures {
    cloud(providers()).direct("203.0.113.10", FLAT, Some(1))
}

/// Without the guest filter's flows, which have tests of their own.
fn lines(changes: &[Change]) -> Vec<String> {
    let is_filter = |change: &&Change| matches!(change.object(), Object::Flow(flow) if flow.cookie == Flow::FILTER_COOKIE);
    changes.iter().filter(|change| !is_filter(change)).map(Change::to_string).collect()
}

fn name_table(model: &mut Model, table: u32, name: &str) -> TableId {
    model.plant(TableName { table: TableId(table), name: parse(name) });
    TableId(table)
}

#[test]
fn a_gateway_on_a_vlan_is_programmed_from_the_bottom_up_and_announced_last() {
    let mut model = Model::with_bridges(&[("br-ex", &["provnet-100"])]);
    let exposures = cloud(vec![provider("provnet-100", "br-ex", 100)])
        .direct("203.0.113.2", 0, Some(1))
        .subnet("198.18.1.0/24", "203.0.113.2", true);
    let mut changes = lines(&model.converge(&exposures));
    changes.retain(|line| !line.contains("::") && !line.contains("ipv6"));
    assert_eq!(
        changes,
        [
            "add rt_tables line \"1 br-ex\"",
            "add link bgp-vrf type vrf table 10",
            "update link br-ex",
            "add link bgp-nic type dummy master bgp-vrf",
            "add link br-ex.100 on br-ex type vlan id 100",
            "add sysctl net/ipv4/conf/br-ex/proxy_arp=1",
            "add sysctl net/ipv4/neigh/br-ex/proxy_delay=0",
            "add address 169.254.1.1/32 dev br-ex",
            "add sysctl net/ipv4/conf/br-ex.100/proxy_arp=1",
            "add sysctl net/ipv4/neigh/br-ex.100/proxy_delay=0",
            "add address 169.254.1.100/32 dev br-ex.100",
            "add flow table=0,priority=900,ip,in_port=1 actions=mod_dl_dst:02:00:00:00:00:01,NORMAL on br-ex",
            "add route 0.0.0.0/0 dev br-ex table 1",
            "add route 203.0.113.2/32 dev br-ex.100 table 1",
            "add neighbour 203.0.113.2 lladdr fa:16:3e:00:00:01 dev br-ex.100",
            "add route 198.18.1.0/24 via 203.0.113.2 dev br-ex.100 table 1",
            "add rule to 203.0.113.2/32 lookup 1",
            "add rule to 198.18.1.0/24 lookup 1",
            "add address 203.0.113.2/32 dev bgp-nic",
            "add route 198.18.1.0/24 via 203.0.113.2 dev bgp-nic table 10",
        ]
    );
    assert_eq!(
        lines(&model.converge(&cloud(Vec::new()))),
        [
            "remove route 198.18.1.0/24 via 203.0.113.2 dev bgp-nic table 10",
            "remove address 203.0.113.2/32 dev bgp-nic",
            "remove rule to 198.18.1.0/24 lookup 1",
            "remove rule to 203.0.113.2/32 lookup 1",
            "remove route 198.18.1.0/24 via 203.0.113.2 dev br-ex.100 table 1",
            "remove neighbour 203.0.113.2 lladdr fa:16:3e:00:00:01 dev br-ex.100",
            "remove route 203.0.113.2/32 dev br-ex.100 table 1",
            "remove link br-ex.100 on br-ex type vlan id 100",
        ]
    );
}

#[test]
fn an_ipv6_subnet_is_announced_without_a_next_hop() {
    let mut model = Model::new();
    let gateway = cloud(providers()).direct("2001:db8:1::2", FLAT, None);
    model.converge(&gateway.subnet("2001:db8:a::/64", "2001:db8:1::2", true));
    assert!(model.holds("route 2001:db8:a::/64 dev bgp-nic table 10"));
    assert!(model.holds("proxy neighbour 2001:db8:1:: dev br-ex"));
}

#[test]
fn before_the_cloud_is_known_only_the_base_is_added_and_nothing_removed() {
    let mut model = Model::new();
    model.converge(&one_vm());
    let vrf = *model.observed.link(parse("bgp-vrf")).unwrap();
    model.observed.record(&Change::Remove(vrf.into()));
    let changes = model.run(&[], |context| Plan::whole(None, context));
    assert_eq!(
        lines(&changes),
        ["add link bgp-vrf type vrf table 10", "update link bgp-nic type dummy master bgp-vrf"]
    );
}

#[test]
fn an_address_waits_for_its_patch_port_and_holds_up_no_other() {
    let mut model = Model::with_bridges(&[("br-ex", &["provnet-flat"]), ("br-two", &[])]);
    model.converge(&one_vm().direct("198.51.100.10", VLAN_100, None));
    assert_eq!(model.announced(), prefixes(&one_vm()));
    assert!(model.outcome.blocked[&underlay("198.51.100.10/32")].is_wait());
    assert!(model.holds("rule to 198.51.100.10/32 lookup 1"), "it is wired ahead");
}

#[test]
fn while_the_flows_are_unknown_nothing_is_announced_or_withdrawn_because_of_them() {
    let mut model = Model::new();
    model.converge(&one_vm().direct("203.0.113.11", FLAT, None));
    model.observed.set_flows([].into());
    model.converge(&one_vm().direct("203.0.113.12", FLAT, None));
    assert_eq!(model.announced(), prefixes(&one_vm()));
}

#[test]
fn a_node_without_ipv6_still_serves_ipv4() {
    let mut model = Model::new();
    model.is_rejected = |change| change.to_string().contains("::");
    model.converge(&one_vm().direct("2001:db8:1::10", FLAT, None));
    assert_eq!(model.announced(), prefixes(&one_vm()));
}

#[test]
fn a_read_only_rt_tables_stops_nothing_and_the_table_is_found_again() {
    let mut model = Model::new();
    model.is_rejected = |change| matches!(change.object(), Object::TableName(_));
    model.converge(&one_vm());
    assert_eq!(model.announced(), prefixes(&one_vm()));
    model.observed.tables_in_use.extend([TableId(1), TableId(2)]);
    assert_eq!(model.converge(&one_vm()), []);
}

#[test]
fn a_rule_with_host_bits_is_adopted_and_later_deleted_as_it_was_written() {
    let mut model = Model::new();
    let table = name_table(&mut model, 200, "br-ex");
    model.plant(Rule { position: 1, ..Rule::new(table, parse("198.18.1.1/24")) });
    let routed = one_vm().subnet("198.18.1.0/24", "203.0.113.10", false);
    assert!(!lines(&model.converge(&routed)).iter().any(|line| line.contains("rule to 198.18")));
    assert_eq!(lines(&model.converge(&one_vm()))[0], "remove rule to 198.18.1.1/24 lookup 200");
}

#[test]
fn a_rule_that_exists_twice_ends_up_once() {
    let mut model = Model::new();
    model.converge(&one_vm());
    model.plant(Rule { position: 1, ..Rule::new(TableId(1), parse("203.0.113.10/32")) });
    assert_eq!(lines(&model.converge(&one_vm())), ["remove rule to 203.0.113.10/32 lookup 1"]);
    assert!(model.holds("rule to 203.0.113.10/32 lookup 1"));
}

#[test]
fn a_rule_stays_where_deleting_it_would_delete_a_foreign_one() {
    for (foreign_position, removed) in [(1, false), (3, true)] {
        let mut model = Model::new();
        let rule = Rule {
            position: 2,
            ..Rule::new(name_table(&mut model, 9, "br-ex"), parse("192.0.2.1/32"))
        };
        model.plant(Rule {
            position: foreign_position,
            form: planner::object::RuleForm::Other,
            ..rule
        });
        let ours = model.plant(rule);
        model.converge(&one_vm());
        assert_eq!(model.observed.contains(&ours), !removed);
    }
}

#[test]
fn a_new_table_is_the_lowest_that_nothing_uses() {
    let mut model = Model::new();
    model.observed.tables_in_use.extend((1..10).chain([11, 13]).map(TableId));
    name_table(&mut model, 254, "br-ex");
    model.converge(&one_vm());
    assert!(model.holds("route 0.0.0.0/0 dev br-ex table 12"));
    assert!(model.holds("route 0.0.0.0/0 dev br-two table 14"));
}

#[test]
fn a_bridge_keeps_its_table_when_bgp_vrf_table_id_names_it() {
    let mut model = Model::new();
    model.converge(&one_vm());
    model.settings.bgp.vrf_table = TableId(1);
    assert_eq!(model.converge(&one_vm()), []);
    assert_eq!(model.build_ownership().get_bgp_settings().vrf_table, VRF_TABLE);
}

#[test]
fn a_table_whose_name_was_cut_short_by_a_full_disk_is_still_the_bridges() {
    let mut model = Model::with_bridges(&[("br-ex", &["provnet-flat"])]);
    let table = name_table(&mut model, 7, "br-");
    model.plant(Route::new(table, parse("0.0.0.0/0"), parse("br-ex"), None));
    let stale = model.plant(Rule::new(table, parse("203.0.113.99/32")));
    model.converge(&cloud(providers()[..1].to_vec()));
    assert_eq!(model.build_ownership().get_bridge_table(parse("br-ex")), Some(table));
    assert!(!model.observed.contains(&stale));
}

#[test]
fn with_no_free_table_the_cause_is_named() {
    let mut model = Model::new();
    model.observed.tables_in_use.extend((1..=252).map(TableId));
    model.converge(&one_vm());
    let block_reason = &model.outcome.blocked[&underlay("203.0.113.10/32")];
    assert_eq!(**block_reason, BlockReason::NoFreeTable(parse("br-ex")));
}

#[test]
fn of_the_tables_that_restarted_pods_left_the_busiest_stays_and_the_others_go() {
    let mut model = Model::new();
    for table in [30, 40].map(TableId) {
        model.plant(Route::new(table, parse("0.0.0.0/0"), parse("br-ex"), None));
    }
    model.plant(Rule::new(TableId(40), parse("203.0.113.10/32")));
    model.converge(&one_vm());
    assert!(model.holds("rt_tables line \"40 br-ex\""));
    assert!(!model.objects().iter().any(|object| object.ends_with(" 30")));
}

#[test]
fn an_unmapped_bridge_is_cleared() {
    let mut model = Model::new();
    model.converge(&one_vm());
    model.vswitch.mappings.clear();
    model.converge(&cloud(Vec::new()));
    let lasting = ["link b", "rt_tables", "sysctl"];
    let left =
        model.objects().into_iter().filter(|it| !lasting.iter().any(|kind| it.starts_with(kind)));
    assert_eq!(left.collect::<Vec<_>>(), [""; 0]);
    assert!(model.observed.link(parse("br-ex.100")).is_none());
}

#[test]
fn the_address_of_a_guest_that_has_migrated_is_withdrawn_and_stays_programmed() {
    let (mut model, mut migrated) = (Model::new(), one_vm());
    migrated.addresses[0].announced = false;
    model.converge(&one_vm());
    assert_eq!(lines(&model.converge(&migrated)), ["remove address 203.0.113.10/32 dev bgp-nic"]);
    assert_eq!(lines(&model.converge(&one_vm())), ["add address 203.0.113.10/32 dev bgp-nic"]);
}

#[test]
fn a_reused_address_loses_its_old_mac() {
    let mut model = Model::new();
    model.converge(&one_vm());
    let changes = model.converge(&cloud(providers()).direct("203.0.113.10", FLAT, Some(2)));
    assert_eq!(
        lines(&changes),
        ["update neighbour 203.0.113.10 lladdr fa:16:3e:00:00:02 dev br-ex"]
    );
    model.converge(&cloud(providers()).direct("203.0.113.10", FLAT, None));
    assert!(!model.objects().iter().any(|object| object.starts_with("neighbour")));
}

#[test]
fn the_python_agents_leftovers_go() {
    let (mut model, mut exposures) = (Model::new(), one_vm());
    exposures.providers[0].subnets.insert(parse("2001:db8:1::/64"));
    let (bridge, table) = (parse("br-ex"), name_table(&mut model, 77, "br-ex"));
    let vlan = LinkKind::Vlan {
        parent: bridge,
        id: VlanId::new(5).unwrap(),
        protocol: Default::default(),
    };
    let find_stale_objects = [
        model.plant(Link::new(parse("br-ex.5"), vlan)),
        model.plant(Address::new(parse("br-ex.5"), parse("fd53:d91e:400:7f17::1:5/128"))),
        model.plant(Address::new(bridge, parse("169.254.4.4/32"))),
        model.plant(Route::new(table, parse("203.0.113.9/32"), bridge, None)),
        model.plant(Neighbor { link: bridge, address: parse("203.0.113.9"), mac: Mac([2; 6]) }),
        model.plant(Proxy { link: bridge, address: parse("2001:db8:1::"), marked: false }),
        model.plant(Route::new(VRF_TABLE, parse("198.18.0.0/24"), parse("bgp-nic"), None)),
    ];
    model.converge(&exposures);
    assert_eq!(find_stale_objects.iter().find(|object| model.observed.contains(object)), None);
}

#[test]
fn a_foreign_link_with_a_desired_name_is_left_and_named() {
    let mut model = Model::new();
    let foreign = model.plant(Link::new(parse("br-ex.100"), LinkKind::Dummy));
    model.converge(&one_vm().direct("198.51.100.10", VLAN_100, None));
    assert!(model.observed.contains(&foreign));
    assert_eq!(model.announced(), prefixes(&one_vm()));
    assert!(matches!(
        *model.outcome.blocked[&underlay("198.51.100.10/32")],
        BlockReason::Foreign { .. }
    ));
}

#[test]
fn a_vrf_with_another_table_is_rebuilt() {
    let mut model = Model::new();
    model.plant(Link::new(parse("bgp-vrf"), LinkKind::Vrf { table: TableId(99) }));
    model.converge(&one_vm());
    assert!(model.holds("link bgp-vrf type vrf table 10"));
    assert_eq!(model.announced(), prefixes(&one_vm()));
}

#[test]
fn each_vlan_of_a_bridge_with_a_long_name_gets_its_own_link_helpers_and_proxy_flags() {
    let mut model = Model::with_bridges(&[("br-provider", &["a", "b", "flat"])]);
    let networks = [("a", 1001), ("b", 1002), ("flat", 0)];
    let mut exposures =
        cloud(networks.map(|(name, tag)| provider(name, "br-provider", tag)).into());
    for at in 0..3 {
        exposures = exposures.direct(&format!("203.0.113.1{at}"), at, Some(1));
    }
    model.converge(&exposures);
    for (at, link) in ["br-provide.1001", "br-provide.1002", "br-provider"].iter().enumerate() {
        assert!(model.holds(&format!("route 203.0.113.1{at}/32 dev {link} table 1")));
        assert!(model.holds(&format!("sysctl net/ipv4/conf/{link}/proxy_arp=1")));
        assert!(model.holds(&format!("sysctl net/ipv6/conf/{link}/proxy_ndp=1")));
        let is_helper = |it: &&String| it.starts_with("address ") && it.ends_with(link);
        assert_eq!(model.objects().iter().filter(is_helper).count(), 2, "{link}");
    }
}

#[test]
fn of_two_bridges_that_would_share_a_vlan_link_the_one_that_has_it_keeps_it() {
    let mut model = Model::with_bridges(&[("br-provider-a", &["a"]), ("br-provider-b", &["b"])]);
    let (a, b) = (provider("a", "br-provider-a", 7), provider("b", "br-provider-b", 7));
    let running = cloud(vec![b.clone()]).direct("203.0.113.2", 0, None);
    model.converge(&running);
    model.converge(&cloud(vec![a, b]).direct("203.0.113.1", 0, None).direct(
        "203.0.113.2",
        1,
        None,
    ));
    assert_eq!(model.announced(), prefixes(&running));
    let block_reason = &model.outcome.blocked[&underlay("203.0.113.1/32")];
    std::assert_matches!(**block_reason, BlockReason::SharedVlanName { .. });
}

#[test]
fn stretched_subnets_share_their_gateways_subnet_and_need_no_programming() {
    let mut model = Model::new();
    model.settings.method = Method::Stretched;
    let subnet = |prefix, gateway| StretchedSubnet {
        prefix: parse(prefix),
        gateway: parse(gateway),
        source: source(),
    };
    let stretched =
        vec![subnet("198.18.1.0/24", "203.0.113.2/24"), subnet("198.18.2.0/24", "203.0.113.3/24")];
    assert_eq!(
        lines(&model.converge(&Exposures { stretched, ..Exposures::default() }))[2..],
        [
            "add route 203.0.113.0/24 dev bgp-nic table 10",
            "add route 198.18.1.0/24 via 203.0.113.2 dev bgp-nic table 10",
            "add route 198.18.2.0/24 via 203.0.113.3 dev bgp-nic table 10",
        ]
    );
}

fn underlay(prefix: &str) -> model::advertisement::Announcement {
    model::advertisement::Announcement { domain: Default::default(), prefix: parse(prefix) }
}
