//! Every option, declared once. Parsing, flags, warnings about misspelt keys, the reference page and
//! the sample file all come from this list. A new option is an entry here and a field of `Config`.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    time::Duration,
};

use ipnet::IpNet;
use model::{
    net::{Asn, LinkName, TableId},
    provider_vlans::ProviderVlans,
    settings::{Layout, TenantAdvertisement},
};

use crate::{
    declaration::{DEFAULT, Declaration, Flag, Typed, option, options},
    feature::{DriverKind, Feature, Method},
    types::{Anything, Facility, Frr, Identifier, Listen, Remotes},
};

const OVN: &str = "ovn";
const CLUSTER: &str = "local_ovn_cluster";
const AGENT: &str = "agent";

const NB_DRIVER: &[Feature] = &[Feature::Driver(DriverKind::Northbound)];
const EVPN_DRIVER: &[Feature] = &[Feature::Driver(DriverKind::Evpn)];
const OVN_METHOD: &[Feature] = &[Feature::Method(Method::Ovn)];
const VXLAN: &[Feature] = &[
    Feature::Driver(DriverKind::Evpn),
    Feature::Method(Method::Vrf),
    Feature::Method(Method::L2vni),
    Feature::Method(Method::Dynamic),
];

const PRIVATE_KEY: &str = "/etc/pki/tls/private/ovn_bgp_agent.key";
const CERTIFICATE: &str = "/etc/pki/tls/certs/ovn_bgp_agent.crt";
const CA_CERT: &str = "/etc/ipa/ca.crt";

const SWITCH: Flag = Flag::Switch(None);

options! {
    /// Which OVN database the agent reads, and what it exposes from it. `nb_ovn_bgp_driver` reads
    /// the Northbound database and the others the Southbound.
    DRIVER: DriverKind = option(DEFAULT, "driver").default("ovn_bgp_driver");

    /// How traffic gets from the fabric into OVN. Only `nb_ovn_bgp_driver` takes a method other
    /// than `underlay`, and `ovn_evpn_driver` ignores the option.
    METHOD: Method = option(DEFAULT, "exposing_method").default("underlay");

    /// Time between full comparisons of the node with what it should hold.
    RECONCILE_INTERVAL: Duration = option(DEFAULT, "reconcile_interval").default("300");

    /// Time between checks that FRR still has the agent's configuration.
    FRR_RECONCILE_INTERVAL: Duration = option(DEFAULT, "frr_reconcile_interval").default("15");

    /// Expose the tenant networks behind routers whose gateway is on this node. Tenants choose
    /// their own prefixes, and the agent cannot know which ones the rest of your network uses:
    /// limit them with `allowed_prefixes`.
    EXPOSE_TENANTS: bool = option(DEFAULT, "expose_tenant_networks").default("false");

    /// Expose only the tenant networks with global IPv6 addresses. `expose_tenant_networks` wins
    /// over this, and its caution applies here too.
    EXPOSE_GUA_TENANTS: bool = option(DEFAULT, "expose_ipv6_gua_tenant_networks").default("false");

    /// Announce each address of a tenant network, or its subnet as a whole.
    ADVERTISEMENT: TenantAdvertisement =
        option(DEFAULT, "advertisement_method_tenant_networks").default("host");

    /// Expose a tenant network only if its router does not translate its addresses.
    REQUIRE_SNAT_DISABLED: bool = option(DEFAULT, "require_snat_disabled_for_tenant_networks")
        .default("false").read_by(NB_DRIVER);

    /// Expose only the tenant subnets in these Neutron address scopes. Empty means no filter.
    /// Any project can add its own prefixes to a shared scope, so set `allowed_prefixes` too.
    ADDRESS_SCOPES: Vec<Identifier> = option(DEFAULT, "address_scopes");

    /// The VLAN networks that are provider networks. Any other is a tenant network. When unset,
    /// only those that are external, have an EVPN annotation or are in `allowed_networks`.
    PROVIDER_VLANS: Option<ProviderVlans> = option(DEFAULT, "provider_vlan_ranges");

    /// Destinations that guests may reach on every port, although they are the node's own
    /// addresses, OVSDB servers, tunnel endpoints or BGP peers.
    GUEST_ALLOWED_PREFIXES: Vec<IpNet> = option(DEFAULT, "guest_allowed_prefixes");

    /// Addresses of clients that guests must be able to answer. The health checks look up the routes
    /// from and to them, and send nothing. For a family without one they require a default route.
    RETURN_PATH_ADDRESSES: Vec<IpAddr> = option(DEFAULT, "return_path_addresses");

/// Announce only what lies inside one of these prefixes. Empty means no limit.
    ALLOWED_PREFIXES: Vec<IpNet> = option(DEFAULT, "allowed_prefixes");

    /// Announce nothing that overlaps one of these prefixes. This wins over `allowed_prefixes`.
    DENIED_PREFIXES: Vec<IpNet> = option(DEFAULT, "denied_prefixes");

    /// Announce only addresses of the Neutron networks with these ids. Empty means no limit.
    ALLOWED_NETWORKS: Vec<Identifier> = option(DEFAULT, "allowed_networks");

    /// Announce no address of the Neutron networks with these ids.
    DENIED_NETWORKS: Vec<Identifier> = option(DEFAULT, "denied_networks");

    /// The node's own Open vSwitch database. Distribution packages listen on
    /// `unix:/run/openvswitch/db.sock`. With `ssl:` it uses the files of the driver's database.
    OVSDB_CONNECTION: Remotes = option(DEFAULT, "ovsdb_connection")
        .default("unix:/usr/local/var/run/openvswitch/db.sock");

    /// How long to wait for a database to answer.
    OVSDB_TIMEOUT: Duration = option(DEFAULT, "ovsdb_connection_timeout").default("180");

    /// The AS number of FRR's `router bgp` instance.
    BGP_AS: Asn = option(DEFAULT, "bgp_AS").default("64999");

    /// The router id of the BGP instance in `bgp_vrf`. When unset, that of FRR's default instance.
    BGP_ROUTER_ID: Option<Ipv4Addr> = option(DEFAULT, "bgp_router_id");

    /// The dummy link whose addresses FRR announces. The agent creates and owns it.
    BGP_NIC: LinkName = option(DEFAULT, "bgp_nic").default("bgp-nic");

    /// The VRF that holds `bgp_nic`. The agent creates and owns it.
    BGP_VRF: LinkName = option(DEFAULT, "bgp_vrf").default("bgp-vrf");

    /// The routing table of `bgp_vrf`. Nothing else may use it.
    BGP_VRF_TABLE: TableId = option(DEFAULT, "bgp_vrf_table_id").default("10");

    /// `classic` makes the Python agent's objects. `compact` needs FRR 10.1, no VRF and no dummy
    /// link, and its cost per packet does not grow with the number of addresses.
    LAYOUT: Layout = option(DEFAULT, "kernel_layout").default("classic");

    /// The routing table whose routes FRR announces in the compact layout, at most 65535. Nothing
    /// else may use it.
    ANNOUNCEMENT_TABLE: TableId = option(DEFAULT, "announcement_table_id").default("4179");

    /// After this long without a current OVN database, the node's routes become less preferred
    /// than any other node's. They are never withdrawn for it.
    DEMOTE_AFTER: Duration = option(DEFAULT, "demote_routes_after").default("60");

    /// For this long after an address has come to this node, its route outranks that of a dead or
    /// stale node. Keep it above the fabric's BGP hold time and graceful restart time.
    TAKEOVER_DURATION: Duration = option(DEFAULT, "prefer_new_routes_for").default("300");

    /// At start, also remove other people's routes from the table of `bgp_vrf`, except FRR's and
    /// the kernel's.
    CLEAR_VRF_ROUTES: bool = option(DEFAULT, "clear_vrf_routes_on_startup").default("false");

    /// Set by a vendor's patched Python agent. `frr_k8s` is refused, because ignoring it would
    /// leave the node announcing nothing.
    BGP_DRIVER: Frr = option(DEFAULT, "bgp_driver").default("frr");

    /// That vendor's later name for `bgp_driver`.
    ROUTING_DRIVER: Frr = option(DEFAULT, "routing_driver").default("frr");

/// Delete a VRF and its devices when the last network in it leaves this node.
    DELETE_VRF: bool = option(DEFAULT, "delete_vrf_on_disconnect")
        .default("true").read_by(VXLAN);

    /// The source address of VXLAN tunnels, which `vrf`, `l2vni` and `dynamic` require.
    /// Without it or `evpn_nic`, `ovn_evpn_driver` takes the lowest IPv4 /32 on `lo` outside
    /// 127.0.0.0/8.
    EVPN_LOCAL_IP: IpAddr = option(DEFAULT, "evpn_local_ip").read_by(VXLAN);

    /// The link whose address is the source of VXLAN tunnels, if `evpn_local_ip` is unset.
    EVPN_NIC: Option<LinkName> = option(DEFAULT, "evpn_nic").read_by(EVPN_DRIVER).tolerant();

    /// The UDP port of VXLAN tunnels.
    EVPN_UDP_PORT: u16 = option(DEFAULT, "evpn_udp_dstport").default("4789").read_by(VXLAN);

    /// Where `/healthz`, `/readyz` and `/metrics` are served, over plain HTTP and to anybody who
    /// can connect.
    HTTP_LISTEN: Listen = option(DEFAULT, "http_listen").default("127.0.0.1:9750");

    /// Where the agent writes sysctls. In a container `/proc/sys` is read-only, so mount the host's
    /// somewhere else and name that here.
    SYSCTL_DIRECTORY: PathBuf = option(DEFAULT, "sysctl_directory").default("/proc/sys");

    /// Log DEBUG records too.
    DEBUG: bool = option(DEFAULT, "debug").default("false").flag(Flag::Switch(Some('d')));

    /// Log to this file instead of standard output. A relative path starts at `log_dir`, if that
    /// is set. The file is reopened after rotation.
    LOG_FILE: Option<PathBuf> = option(DEFAULT, "log_file")
        .aliases(&[(DEFAULT, "logfile")]).flag(Flag::Value("PATH"));

    /// The directory of the log file. Without `log_file`, the file is `ovn-bgp-agent.log`.
    LOG_DIR: Option<PathBuf> = option(DEFAULT, "log_dir")
        .aliases(&[(DEFAULT, "logdir")]).flag(Flag::Value("DIR"));

    /// Log to standard error instead of standard output.
    USE_STDERR: bool = option(DEFAULT, "use_stderr").default("false");

    /// Log to the systemd journal instead of standard output.
    USE_JOURNAL: bool = option(DEFAULT, "use_journal").default("false").flag(SWITCH);

    /// Also log to syslog.
    USE_SYSLOG: bool = option(DEFAULT, "use_syslog").default("false").flag(SWITCH);

    /// The facility of syslog and journal records.
    FACILITY: Facility = option(DEFAULT, "syslog_log_facility")
        .default("LOG_USER").flag(Flag::Value("FACILITY")).tolerant();

    /// Write each record as a JSON object.
    USE_JSON: bool = option(DEFAULT, "use_json").default("false").flag(SWITCH);

    /// The Northbound database; list every member of a cluster. When unset, it is taken from the
    /// `external_ids` of Open vSwitch.
    NB_CONNECTION: Option<Remotes> = option(OVN, "ovn_nb_connection").moved();

    /// The PEM private key for `ssl:` Northbound remotes.
    NB_PRIVATE_KEY: PathBuf = option(OVN, "ovn_nb_private_key").default(PRIVATE_KEY).moved();

    /// The PEM certificate for that key.
    NB_CERTIFICATE: PathBuf = option(OVN, "ovn_nb_certificate").default(CERTIFICATE).moved();

    /// The PEM certificate of the authority that signed the Northbound servers' certificates.
    NB_CA_CERT: PathBuf = option(OVN, "ovn_nb_ca_cert").default(CA_CERT).moved();

    /// The Southbound database; list every member of a cluster. When unset, it is taken from the
    /// `external_ids` of Open vSwitch.
    SB_CONNECTION: Option<Remotes> = option(OVN, "ovn_sb_connection").moved();

    /// The PEM private key for `ssl:` Southbound remotes.
    SB_PRIVATE_KEY: PathBuf = option(OVN, "ovn_sb_private_key").default(PRIVATE_KEY).moved();

    /// The PEM certificate for that key.
    SB_CERTIFICATE: PathBuf = option(OVN, "ovn_sb_certificate").default(CERTIFICATE).moved();

    /// The PEM certificate of the authority that signed the Southbound servers' certificates.
    SB_CA_CERT: PathBuf = option(OVN, "ovn_sb_ca_cert").default(CA_CERT).moved();

    /// The Northbound database of the node-local OVN cluster. With `ssl:` it uses the
    /// `[ovn] ovn_nb_*` files.
    CLUSTER_CONNECTION: Remotes = option(CLUSTER, "ovn_nb_connection")
        .default("unix:/var/run/ovn/ovnnb_db.sock").read_by(OVN_METHOD).tolerant();

    /// The links towards the fabric, one for each external bridge.
    EXTERNAL_NICS: Vec<LinkName> = option(CLUSTER, "external_nics").read_by(OVN_METHOD).tolerant();

    /// The next hops in the fabric.
    PEER_IPS: Vec<IpAddr> = option(CLUSTER, "peer_ips").read_by(OVN_METHOD).tolerant();

    /// Prefixes that together cover the provider networks.
    PROVIDER_PREFIXES: Vec<IpNet> = option(CLUSTER, "provider_networks_pool_prefixes")
        .default("192.168.0.0/16").read_by(OVN_METHOD).tolerant();

    /// The system id of the node-local ovn-controller.
    CLUSTER_CHASSIS: Identifier = option(CLUSTER, "bgp_chassis_id")
        .default("bgp").read_by(OVN_METHOD).tolerant();

    /// Options come from files, the environment and flags only.
    CONFIG_SOURCE: Anything = option(DEFAULT, "config_source").ignored_with_warning();

    /// Python logging files are not read; the other logging options apply.
    LOG_CONFIG_APPEND: Anything = option(DEFAULT, "log_config_append")
        .aliases(&[(DEFAULT, "log_config"), (DEFAULT, "log-config")])
        .flag(Flag::Value("PATH")).ignored_with_warning();

    /// The log file is always watched.
    WATCH_LOG_FILE: Anything = option(DEFAULT, "watch_log_file").flag(SWITCH).ignored();

    /// `debug` sets the only level.
    LOG_LEVELS: Anything = option(DEFAULT, "default_log_levels").ignored_with_warning();

    /// The line format is fixed.
    DATE_FORMAT: Anything = option(DEFAULT, "log_date_format")
        .default("%Y-%m-%d %H:%M:%S").flag(Flag::Value("FORMAT")).ignored_with_warning();

    /// The line format is fixed.
    DEFAULT_FORMAT: Anything = option(DEFAULT, "logging_default_format_string").ignored_with_warning();

    /// The line format is fixed.
    CONTEXT_FORMAT: Anything = option(DEFAULT, "logging_context_format_string").ignored();

    /// The line format is fixed.
    DEBUG_FORMAT: Anything = option(DEFAULT, "logging_debug_format_suffix").ignored();

    /// The line format is fixed.
    EXCEPTION_FORMAT: Anything = option(DEFAULT, "logging_exception_prefix").ignored();

    /// The line format is fixed.
    IDENTITY_FORMAT: Anything = option(DEFAULT, "logging_user_identity_format").ignored();

    /// The line format is fixed.
    LOG_COLOR: Anything = option(DEFAULT, "log_color").ignored();

    /// Rotate the log file with logrotate.
    ROTATION_TYPE: Anything = option(DEFAULT, "log_rotation_type").default("none").ignored_with_warning();

    /// Rotate the log file with logrotate.
    ROTATE_INTERVAL: Anything = option(DEFAULT, "log_rotate_interval").ignored();

    /// Rotate the log file with logrotate.
    ROTATE_UNIT: Anything = option(DEFAULT, "log_rotate_interval_type").ignored();

    /// Rotate the log file with logrotate.
    ROTATE_COUNT: Anything = option(DEFAULT, "max_logfile_count").ignored();

    /// Rotate the log file with logrotate.
    ROTATE_SIZE: Anything = option(DEFAULT, "max_logfile_size_mb").ignored();

    /// Records are not rate-limited.
    RATE_INTERVAL: Anything = option(DEFAULT, "rate_limit_interval").default("0").ignored_with_warning();

    /// Records are not rate-limited.
    RATE_BURST: Anything = option(DEFAULT, "rate_limit_burst").ignored();

    /// Records are not rate-limited.
    RATE_EXCEPT: Anything = option(DEFAULT, "rate_limit_except_level").ignored();

    /// The agent uses its own privileges and runs no helper.
    ROOT_HELPER: Anything = option(AGENT, "root_helper").ignored();

    /// The agent uses its own privileges and runs no helper.
    ROOT_HELPER_DAEMON: Anything = option(AGENT, "root_helper_daemon").ignored();

    /// Deployment tools write it, and no agent has ever read it.
    CLUSTER_SB_CONNECTION: Anything = option(CLUSTER, "ovn_sb_connection").ignored();
}
