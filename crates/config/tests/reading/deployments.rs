//! The command lines and the shapes of file that deployment tools produce.

use config::DriverKind;

use super::*;

const CONFIG_DIR: &str = "--config-dir @etc/ovn-bgp-agent";
const MAIN_FILE: &str = "etc/ovn-bgp-agent/bgp-agent.conf";

fn quietly(host: &Host, command_line: &str) -> Config {
    assert_messages(&host.warnings(command_line), &[]);
    host.config(command_line)
}

fn certificates(stem: &str) -> String {
    let of = |db| {
        format!(
            "ovn_{db}_private_key={stem}.key\novn_{db}_certificate={stem}.crt\novn_{db}_ca_cert={stem}ca.crt\n"
        )
    };
    of("nb") + &of("sb")
}

#[test]
fn edpm_splits_a_directory_between_a_template_and_a_secret() {
    let template = format!(
        "[DEFAULT]\ndebug=True\nreconcile_interval=999999\nexpose_tenant_networks=False\n\
         expose_ipv6_gua_tenant_networks=False\ndriver=nb_ovn_bgp_driver\nbgp_AS=64999\nbgp_nic=bgp-nic\n\
         bgp_vrf=bgp-vrf\nbgp_vrf_table_id=10\novsdb_connection=tcp:127.0.0.1:6640\n\n\
         [agent]\nroot_helper=sudo ovn-bgp-agent-rootwrap /etc/ovn-bgp-agent/rootwrap.conf\n\
         root_helper_daemon=sudo ovn-bgp-agent-rootwrap-daemon /etc/ovn-bgp-agent/rootwrap.conf\n\n\
         [ovn]\n{}\n[local_ovn_cluster]\novn_nb_connection=unix:/run/ovn/ovnnb_db.sock\n\
         ovn_sb_connection=unix:/run/ovn/ovnsb_db.sock\nexternal_nics=eth1,eth2\n\
         peer_ips=100.64.0.1,100.65.0.1\nprovider_networks_pool_prefixes=172.16.0.0/16\n",
        certificates("/pki/ovndb")
    );
    let secret = "[ovn]\novn_nb_connection = ssl:nb.openstack.svc:6641\novn_sb_connection = ssl:sb.openstack.svc:6642\n";
    let host =
        Host::new().file(MAIN_FILE, template).file("etc/ovn-bgp-agent/10-neutron-ovn.conf", secret);
    let config = quietly(&host, CONFIG_DIR);
    assert_eq!(config.driver, DriverKind::Northbound);
    assert_eq!(config.reconcile_interval.as_secs(), 999_999);
    assert_eq!(spelled(&config.northbound.remotes), "ssl:nb.openstack.svc:6641");
    assert_eq!(config.northbound.tls.ca_cert.to_str(), Some("/pki/ovndbca.crt"));
    assert_eq!(spelled(&config.local_northbound), "unix:/run/ovn/ovnnb_db.sock");
    assert_eq!(spelled(&config.settings.local_ovn.external_nics), "eth1 eth2");
    assert_eq!(spelled(&config.settings.local_ovn.peer_ips), "100.64.0.1 100.65.0.1");
    assert!(config.logging.debug && config.logging.stdout());
}

#[test]
fn edpm_s_line_without_an_equals_sign_is_ignored_as_the_python_agent_ignores_it() {
    let file = "[ovn]\novn_sb_connection tcp:192.0.2.1:6642\n";
    assert!(read(file).southbound.remotes.is_empty());
    assert_warned(file, &[("f:2", "'=' is missing")]);
}

#[test]
fn tripleo_runs_the_southbound_evpn_driver() {
    let host =
        Host::new().file(MAIN_FILE, in_default("driver=ovn_evpn_driver\nevpn_local_ip=192.0.2.1"));
    assert_eq!(quietly(&host, CONFIG_DIR).settings.method, model::method::Method::RouterVrf);
}

#[test]
fn rdo_keeps_rootwrap_s_file_in_the_same_directory() {
    let rootwrap = "filters_path=/etc/ovn-bgp-agent/rootwrap.d\nexec_dirs=/sbin,/usr/sbin\nuse_syslog=False\n\
                    syslog_log_facility=syslog\nsyslog_log_level=ERROR";
    let host = Host::new()
        .file(MAIN_FILE, "[DEFAULT]\n")
        .file("etc/ovn-bgp-agent/rootwrap.conf", in_default(rootwrap));
    let config = quietly(&host, CONFIG_DIR);
    assert_eq!((config.driver, config.logging.facility.code()), (DriverKind::Southbound, 5));
}

#[test]
fn debian_passes_all_of_neutron_conf() {
    let neutron = "[DEFAULT]\ncore_plugin = ml2\nstate_path = /var/lib/neutron\ntransport_url = rabbit://u:pa$word@mq/\n\
                   [agent]\nroot_helper = sudo neutron-rootwrap /etc/neutron/rootwrap.conf\n\
                   [oslo_concurrency]\nlock_path = $state_path/lock\n[oslo_messaging_notifications]\ndriver = noop\n\
                   [privsep]\nhelper_command = sudo privsep-helper\n[ovn]\novn_sb_connection = tcp:192.0.2.1:6642\n\
                   ovn_l3_scheduler = leastloaded\n";
    let host = Host::new().file("neutron.conf", neutron).file(MAIN_FILE, "never read");
    let config = quietly(
        &host,
        "--config-file=@neutron.conf --log-file=/var/log/neutron/ovn-bgp-agent.log --use-syslog",
    );
    assert_eq!(config.driver, DriverKind::Southbound);
    assert_eq!(spelled(&config.southbound.remotes), "tcp:192.0.2.1:6642");
    assert_eq!(config.logging.file, Some("/var/log/neutron/ovn-bgp-agent.log".into()));
    assert!(config.logging.syslog);
}

#[test]
fn openstack_ansible_lists_cluster_members() {
    let file = format!(
        "[DEFAULT]\ndebug = False\ndriver = nb_ovn_bgp_driver\nexposing_method = underlay\n\
         ovsdb_connection = tcp:127.0.0.1:6640\novsdb_connection_timeout = 180\nbgp_AS = 4200000001\n\n\
         [ovn]\novn_nb_connection = ssl:192.0.2.1:6641,ssl:[2001:db8::2]:6641\n{}",
        certificates("/etc/openvswitch/neutron_ovn")
    );
    let config = quietly(
        &Host::new().file("neutron_ovn_bgp_agent.ini", file),
        "--config-file @neutron_ovn_bgp_agent.ini",
    );
    assert_eq!(spelled(&config.northbound.remotes), "ssl:192.0.2.1:6641 ssl:[2001:db8::2]:6641");
    assert_eq!(asn(&config), "4200000001");
}

#[test]
fn openstack_helm_leaves_sections_empty() {
    let file = "[DEFAULT]\nbgp_AS = 65001\ndebug = true\ndriver = ovn_bgp_driver\n\
                ovsdb_connection = unix:/run/openvswitch/db.sock\nreconcile_interval = 120\n\
                [agent]\nroot_helper = env\n[local_ovn_cluster]\n[ovn]\n";
    let config =
        quietly(&Host::new().file(MAIN_FILE, file), &format!("--config-file @{MAIN_FILE}"));
    assert!(config.southbound.remotes.is_empty());
    assert_eq!(spelled(&config.ovsdb_connection), "unix:/run/openvswitch/db.sock");
}

#[test]
fn atmosphere_s_three_files_work_without_its_frr_k8s_patch() {
    let flags = "--config-file @agent.conf --config-file @pod.ini --config-file @ovn.ini";
    let host = Host::new()
        .file("agent.conf", in_default("bgp_driver = frr_k8s"))
        .file("pod.ini", in_default("bgp_router_id=192.0.2.7\n[frr_k8s]\nnode_name=compute-7"))
        .file(
            "ovn.ini",
            "[ovn]\novn_nb_connection=tcp:10.96.0.5:6641\novn_sb_connection=tcp:10.96.0.6:6642\n",
        );
    assert_messages(&host.errors(flags), &[("agent.conf:2", "frr_k8s")]);
    let config = quietly(&host.file("agent.conf", "[DEFAULT]\n"), flags);
    assert_eq!(config.settings.bgp.router_id, Some([192, 0, 2, 7].into()));
    assert_eq!(spelled(&config.southbound.remotes), "tcp:10.96.0.6:6642");
}

#[test]
fn devstack_uses_tls_for_both_databases() {
    let file = format!(
        "\n[DEFAULT]\ndriver = nb_ovn_bgp_driver\n\n[ovn]\novn_nb_connection = ssl:127.0.0.1:6641\n\
         ovn_sb_connection = ssl:127.0.0.1:6642\n{}",
        certificates("/opt/stack/data/devstack")
    );
    let config = quietly(&Host::new().file(MAIN_FILE, file), CONFIG_DIR);
    assert_eq!(config.southbound.tls.private_key.to_str(), Some("/opt/stack/data/devstack.key"));
    assert_eq!(config.southbound.tls, config.northbound.tls);
}

#[test]
fn kolla_quotes_its_values() {
    let lines = r#"debug = "False"
log_file = "/var/log/kolla/openvswitch/ovn-bgp-agent.log"
watch_log_file = true
ovsdb_connection = "unix:/var/run/openvswitch/db.sock"
driver = "nb_ovn_bgp_driver"
bgp_AS = "65001"
bgp_router_id = ""
evpn_nic = "lo"
evpn_local_ip = "192.0.2.7"
clear_vrf_routes_on_startup = True"#;
    let config =
        quietly(&Host::new().file(MAIN_FILE, in_default(lines)), &format!("{CONFIG_DIR}/"));
    assert_eq!(spelled(&config.ovsdb_connection), "unix:/var/run/openvswitch/db.sock");
    assert_eq!((asn(&config).as_str(), config.settings.bgp.router_id), ("65001", None));
    assert_eq!(config.settings.evpn.local_ip, Some([192, 0, 2, 7].into()));
    assert!(config.clear_vrf_routes_on_startup);
}
