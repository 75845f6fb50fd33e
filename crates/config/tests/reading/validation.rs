use model::{provider_vlans::ProviderVlans, settings::TenantExposure};

use super::*;

#[test]
fn unworkable_values_are_refused_at_their_line() {
    for (line, cause) in [
        ("reconcile_interval = 0", "from 1 to"),
        ("frr_reconcile_interval = -1", "from 1 to"),
        ("ovsdb_connection_timeout = 18446744073709551615", "from 1 to"),
        ("bgp_vrf_table_id = 254", "reserves"),
        ("bgp_vrf_table_id = 0", "reserves"),
        ("bgp_vrf_table_id = 4294967296", "table number"),
        ("bgp_nic = bgp-vrf", "both be named bgp-vrf"),
        ("bgp_vrf = bgp-nic", "both be named bgp-nic"),
        ("bgp_nic = lo", "reserves"),
        ("bgp_vrf = default", "reserves"),
        ("bgp_nic = a-name-of-16-chr", "link name"),
        ("bgp_AS = 0", "AS number"),
        ("bgp_router_id = 2001:db8::1", "IPv4"),
        ("bgp_router_id = 0.0.0.0", "leave it unset"),
        ("ovsdb_connection =", "empty"),
        ("ovsdb_connection = /run/db.sock", "unix:PATH"),
        ("bgp_driver = frr_k8s", "bgp_driver = \"frr_k8s\""),
        ("routing_driver = frr_k8s", "routing_driver = \"frr_k8s\""),
        ("provider_vlan_ranges = physnet1", "PHYSNET:VLAN or"),
        ("provider_vlan_ranges = all, physnet1:5", "PHYSNET:VLAN or"),
        ("provider_vlan_ranges = ['physnet1:5']", "without brackets or quotes"),
        ("provider_vlan_ranges = physnet1:100-200", "from 1 to 4094"),
        ("provider_vlan_ranges = physnet1:0:4095", "from 1 to 4094"),
        ("provider_vlan_ranges = physnet1:200:100", "greater than the last"),
        ("provider_vlan_ranges = ,", "all, none, or"),
        ("guest_allowed_prefixes = 192.0.2.0/33", "IP prefix"),
        ("evpn_local_ip =", "IP address"),
        ("evpn_udp_dstport = 65536", "0 to 65535"),
    ] {
        assert_refused(in_default(line), &[("f:2", cause)]);
    }
}

#[test]
fn provider_vlan_ranges_is_unset_all_none_or_a_list() {
    let read_vlans = |text| {
        read(in_default(&format!("provider_vlan_ranges = {text}"))).settings.filter.provider_vlans
    };
    assert_eq!(read_vlans(""), None);
    assert_eq!(read_vlans("All"), Some(ProviderVlans::All));
    assert_eq!(read_vlans("none"), Some(ProviderVlans::Ranges(Vec::new())));
    let Some(ProviderVlans::Ranges(ranges)) = read_vlans("a:5 , b : 7:9,\n c:3:3,") else {
        panic!()
    };
    assert_eq!(spelled(&ranges), "a:5 b:7:9 c:3");
}

#[test]
fn an_address_scope_that_is_not_a_whole_id_gets_a_warning() {
    let line = "address_scopes = 11111111-1111-4111-8111-111111111111, public, 11111111";
    assert_warned(in_default(line), &[("f:2", "\"public\""), ("f:2", "\"11111111\"")]);
}

#[test]
fn all_errors_come_together_in_file_order() {
    assert_refused(
        in_default(
            "debug = maybe\nstray\nbgp_nic = lo\ndriver = x\n[ovn]\novn_nb_connection = http://a",
        ),
        &[
            ("f:2", "debug"),
            ("f:3", "no '='"),
            ("f:4", "bgp_nic"),
            ("f:5", "driver"),
            ("f:7", "[ovn] ovn_nb_connection"),
        ],
    );
}

#[test]
fn a_method_is_refused_without_the_options_that_it_needs() {
    let with =
        |method| in_default(&format!("driver = nb_ovn_bgp_driver\nexposing_method = {method}"));
    for method in ["vrf", "l2vni", "dynamic"] {
        assert_refused(with(method), &[("f:3", &format!("{method} needs evpn_local_ip"))]);
    }
    assert_refused(with("ovn"), &[("f:3", "external_nics"), ("f:3", "peer_ips")]);
    let local = "\n[local_ovn_cluster]\nexternal_nics = eth1\npeer_ips = 192.0.2.1\novn_nb_connection = tcp:db:6641";
    let both = format!(
        "{}{local}\n[ovn]\novn_nb_connection = tcp:other:6641,tcp:db:6641",
        with("ovn").trim_end()
    );
    assert_refused(both, &[("f:7", "OpenStack's database")]);
}

#[test]
fn southbound_drivers_take_only_the_underlay_method() {
    for driver in ["ovn_bgp_driver", "ovn_stretched_l2_bgp_driver"] {
        assert_eq!(read(in_default(&format!("driver = {driver}"))).driver.to_string(), driver);
        let file = in_default(&format!("driver = {driver}\nexposing_method = vrf"));
        assert_refused(file, &[("f:3", &format!("does not work with driver = {driver}"))]);
    }
}

#[test]
fn a_bad_value_that_nothing_reads_gives_a_warning_and_the_default() {
    let file = in_default(
        "evpn_nic = {{ nic }}\nsyslog_log_facility = x\n[local_ovn_cluster]\npeer_ips = ['192.0.2.1']",
    );
    assert_eq!(read(&file), defaults());
    assert_warned(&file, &[("f:2", "is ignored"), ("f:3", "is ignored"), ("f:5", "is ignored")]);
    let in_use = file + "[DEFAULT]\ndriver = nb_ovn_bgp_driver\nexposing_method = ovn";
    assert_refused(in_use, &[("f:5", "peer_ips"), ("f:8", "external_nics")]);
}

#[test]
fn options_without_effect_take_any_value_and_share_one_warning() {
    let quiet = "log_color = maybe\nmax_logfile_count = $nothing\nlog_rotation_type = None\nwatch_log_file = true";
    assert_warned(in_default(quiet), &[]);
    let aloud = in_default(
        "log_config_append = /missing\nlog_rotation_type = size\nrate_limit_interval = x",
    );
    assert_warned(aloud, &[("f:2", "log_config_append, log_rotation_type, rate_limit_interval")]);
}

#[test]
fn slips_get_a_warning_and_change_nothing() {
    let file = "[DEFAULT]\nexpose_tenant_network = true\nlog-file = x\ndirver = x\npeer_ips = x\n[ovn]\nbgp_AS = 1\n[onv]\novn_nb_connection = tcp:a:1";
    assert_eq!(read(file), defaults());
    assert_warned(
        file,
        &[
            ("f:2", "did you mean expose_tenant_networks?"),
            ("f:3", "did you mean log_file?"),
            ("f:4", "did you mean driver?"),
            ("f:5", "belongs in [local_ovn_cluster]"),
            ("f:7", "belongs in [DEFAULT]"),
            ("f:9", "belongs in [ovn]"),
        ],
    );
}

#[test]
fn exposing_all_tenants_wins_over_exposing_global_ipv6() {
    for (all, gua, exposure) in [
        (0, 0, TenantExposure::Off),
        (0, 1, TenantExposure::GlobalIpv6),
        (1, 0, TenantExposure::All),
        (1, 1, TenantExposure::All),
    ] {
        let file = in_default(&format!(
            "expose_tenant_networks = {all}\nexpose_ipv6_gua_tenant_networks = {gua}"
        ));
        assert_eq!(read(file).settings.tenants.exposure, exposure);
    }
}

#[test]
fn facilities_have_the_numbers_of_syslog() {
    for (name, code) in [
        ("LOG_USER", 1),
        ("daemon", 3),
        ("Log_AuthPriv", 10),
        ("ftp", 11),
        ("local0", 16),
        ("LOG_LOCAL7", 23),
    ] {
        assert_eq!(
            read(in_default(&format!("syslog_log_facility = {name}"))).logging.facility.code(),
            code
        );
    }
}

#[test]
fn a_tls_path_may_be_empty_only_without_ssl_remotes() {
    let file = "[ovn]\novn_nb_ca_cert =\novn_sb_ca_cert =\novn_nb_connection = tcp:a:1\novn_sb_connection = tcp:a:2,ssl:b:2";
    assert_refused(file, &[("f:3", "ovn_sb_ca_cert is empty")]);
}
