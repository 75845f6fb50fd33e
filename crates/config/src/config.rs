//! The validated configuration.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use model::{
    filter::Filter,
    settings::{
        BgpSettings, EvpnSettings, LocalOvnSettings, Settings, TenantExposure, TenantSettings,
    },
};
use ovsdb::{Remote, TlsFiles};

use crate::{
    feature::{DriverKind, Method},
    options::*,
    problem::Problem,
    types::{Facility, Identifier, Remotes},
    values::Values,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub driver: DriverKind,
    pub method: Method,
    pub settings: Settings,
    pub reconcile_interval: Duration,
    pub frr_reconcile_interval: Duration,
    pub demote_after: Duration,
    pub ovsdb_timeout: Duration,
    /// The node's Open vSwitch database. Never empty.
    pub ovsdb_connection: Vec<Remote>,
    pub northbound: Database,
    pub southbound: Database,
    pub clear_vrf_routes_on_startup: bool,
    /// The node-local OVN of the `ovn` method.
    pub local_northbound: Vec<Remote>,
    pub http_listen: Option<SocketAddr>,
    pub sysctl_directory: PathBuf,
    pub logging: Logging,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    /// Empty when unset.
    pub remotes: Vec<Remote>,
    pub tls: TlsFiles,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logging {
    pub debug: bool,
    pub json: bool,
    /// `log_file` and `log_dir` combined.
    pub file: Option<PathBuf>,
    pub stderr: bool,
    pub journal: bool,
    pub syslog: bool,
    pub facility: Facility,
    /// The name under which syslog and the journal file the records.
    pub program: String,
}

impl Logging {
    /// As in oslo.log, syslog alone does not turn standard output off.
    pub fn stdout(&self) -> bool {
        self.file.is_none() && !self.stderr && !self.journal
    }

    fn new(values: &Values, program: &str) -> Result<Self, Problem> {
        let file = match (values.get(&LOG_DIR)?, values.get(&LOG_FILE)?) {
            (Some(directory), file) => {
                Some(directory.join(file.unwrap_or_else(|| format!("{program}.log").into())))
            }
            (None, file) => file,
        };
        Ok(Self {
            debug: values.get(&DEBUG)?,
            json: values.get(&USE_JSON)?,
            file,
            stderr: values.get(&USE_STDERR)?,
            journal: values.get(&USE_JOURNAL)?,
            syslog: values.get(&USE_SYSLOG)?,
            facility: values.get(&FACILITY)?,
            program: program.into(),
        })
    }
}

impl Config {
    /// The one that the driver reads.
    pub fn cloud_database(&self) -> &Database {
        if self.driver == DriverKind::Northbound { &self.northbound } else { &self.southbound }
    }

    /// Two drivers have a method of their own, whatever `exposing_method` says.
    pub fn method_name(&self) -> String {
        match self.driver {
            DriverKind::Evpn => "evpn".into(),
            DriverKind::StretchedL2 => "stretched".into(),
            DriverKind::Northbound | DriverKind::Southbound => self.method.to_string(),
        }
    }

    pub(crate) fn new(values: &Values, program: &str) -> Result<Self, Problem> {
        let members = |remotes: Option<Remotes>| remotes.map_or_else(Vec::new, |remotes| remotes.0);
        Ok(Self {
            driver: values.get(&DRIVER)?,
            method: values.get(&METHOD)?,
            settings: settings(values)?,
            reconcile_interval: values.get(&RECONCILE_INTERVAL)?,
            frr_reconcile_interval: values.get(&FRR_RECONCILE_INTERVAL)?,
            demote_after: values.get(&DEMOTE_AFTER)?,
            ovsdb_timeout: values.get(&OVSDB_TIMEOUT)?,
            ovsdb_connection: values.get(&OVSDB_CONNECTION)?.0,
            northbound: Database {
                remotes: members(values.get(&NB_CONNECTION)?),
                tls: TlsFiles {
                    private_key: values.get(&NB_PRIVATE_KEY)?,
                    certificate: values.get(&NB_CERTIFICATE)?,
                    ca_cert: values.get(&NB_CA_CERT)?,
                },
            },
            southbound: Database {
                remotes: members(values.get(&SB_CONNECTION)?),
                tls: TlsFiles {
                    private_key: values.get(&SB_PRIVATE_KEY)?,
                    certificate: values.get(&SB_CERTIFICATE)?,
                    ca_cert: values.get(&SB_CA_CERT)?,
                },
            },
            clear_vrf_routes_on_startup: values.get(&CLEAR_VRF_ROUTES)?,
            local_northbound: values.get(&CLUSTER_CONNECTION)?.0,
            http_listen: values.get(&HTTP_LISTEN)?.0,
            sysctl_directory: values.get(&SYSCTL_DIRECTORY)?,
            logging: Logging::new(values, program)?,
        })
    }
}

fn settings(values: &Values) -> Result<Settings, Problem> {
    let exposure = match (values.get(&EXPOSE_TENANTS)?, values.get(&EXPOSE_GUA_TENANTS)?) {
        (true, _) => TenantExposure::All,
        (false, true) => TenantExposure::GlobalIpv6,
        (false, false) => TenantExposure::Off,
    };
    let method = match (values.get(&DRIVER)?, values.get(&METHOD)?) {
        (DriverKind::Evpn, _) => model::method::Method::RouterVrf,
        (DriverKind::StretchedL2, _) => model::method::Method::Stretched,
        (_, Method::Underlay) => model::method::Method::Underlay,
        (_, Method::Vrf) => model::method::Method::Vrf,
        (_, Method::L2vni) => model::method::Method::L2vni,
        (_, Method::Dynamic) => model::method::Method::Dynamic,
        (_, Method::Ovn) => model::method::Method::Ovn,
    };
    let ids = |ids: Vec<Identifier>| ids.into_iter().map(|id| id.0).collect();
    Ok(Settings {
        method,
        filter: Filter {
            allowed_prefixes: values.get(&ALLOWED_PREFIXES)?,
            denied_prefixes: values.get(&DENIED_PREFIXES)?,
            allowed_networks: ids(values.get(&ALLOWED_NETWORKS)?),
            denied_networks: ids(values.get(&DENIED_NETWORKS)?),
            provider_vlans: values.get(&PROVIDER_VLANS)?,
        },
        guest_allowed_prefixes: values.get(&GUEST_ALLOWED_PREFIXES)?,
        return_path_addresses: values.get(&RETURN_PATH_ADDRESSES)?,
        takeover_duration: values.get(&TAKEOVER_DURATION)?,
        tenants: TenantSettings {
            exposure,
            advertisement: values.get(&ADVERTISEMENT)?,
            require_snat_disabled: values.get(&REQUIRE_SNAT_DISABLED)?,
            address_scopes: ids(values.get(&ADDRESS_SCOPES)?),
        },
        bgp: BgpSettings {
            asn: values.get(&BGP_AS)?,
            router_id: values.get(&BGP_ROUTER_ID)?,
            nic: values.get(&BGP_NIC)?,
            vrf: values.get(&BGP_VRF)?,
            vrf_table: values.get(&BGP_VRF_TABLE)?,
            layout: values.get(&LAYOUT)?,
            announcement_table: values.get(&ANNOUNCEMENT_TABLE)?,
        },
        evpn: EvpnSettings {
            local_ip: values.get_if_set(&EVPN_LOCAL_IP)?,
            nic: values.get(&EVPN_NIC)?,
            udp_port: values.get(&EVPN_UDP_PORT)?,
            delete_vrf_on_disconnect: values.get(&DELETE_VRF)?,
        },
        local_ovn: LocalOvnSettings {
            external_nics: values.get(&EXTERNAL_NICS)?,
            peer_ips: values.get(&PEER_IPS)?,
            provider_prefixes: values.get(&PROVIDER_PREFIXES)?,
            chassis: values.get(&CLUSTER_CHASSIS)?.0,
        },
    })
}
