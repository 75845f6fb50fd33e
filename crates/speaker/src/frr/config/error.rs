//! Errors in FRR's configuration that only the operator can correct.

use model::{evpn::Vni, net::Asn, problem::Problem};

#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    thiserror::Error,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
pub enum ConfigError {
    #[error("FRR has no `router bgp {0}` yet")]
    #[strum(serialize = "frr_no_instance")]
    NoInstance(Asn),
    #[error("bgp_AS is {ours}, but FRR runs `{theirs}`")]
    #[strum(serialize = "frr_as_mismatch")]
    OtherAs { ours: Asn, theirs: String },
    #[error("FRR has no router id")]
    #[strum(serialize = "frr_no_router_id")]
    NoRouterId,
    #[error(
        "kernel_layout = compact needs `redistribute table-direct`, which FRR has for IPv4 from 10.0 and for IPv6 from 10.1, and this is FRR {0}.{1}"
    )]
    #[strum(serialize = "frr_no_table_direct")]
    NoTableDirect(u32, u32),
    #[error("FRR announces no VNI without `advertise-all-vni`")]
    #[strum(serialize = "frr_evpn_disabled")]
    NoEvpn,
    #[error("VNI {vni} cannot be used: FRR has it in the VRF {vrf}")]
    #[strum(serialize = "frr_vni_in_other_vrf")]
    VniInOtherVrf { vni: Vni, vrf: String },
    #[error(
        "the route-map {theirs} is where ours would go, so this node's routes are not demoted when it loses the database"
    )]
    #[strum(serialize = "frr_foreign_route_map")]
    ForeignRouteMap { theirs: String, ours: &'static str },
}

impl ConfigError {
    pub fn to_problem(&self) -> Problem {
        let problem = Problem::new(self.into(), self);
        match self {
            Self::NoInstance(_) => {
                problem.with_remedy("add it to frr.conf, with this node's peers")
            }
            Self::OtherAs { .. } => problem.with_remedy("make the two agree"),
            Self::NoRouterId => {
                problem.with_remedy("set bgp_router_id, or `bgp router-id` in frr.conf")
            }
            Self::NoTableDirect(..) => {
                problem.with_remedy("upgrade FRR, or set kernel_layout = classic")
            }
            Self::NoEvpn => {
                problem.with_remedy("add it to frr.conf, under `address-family l2vpn evpn`")
            }
            Self::VniInOtherVrf { vni, .. } => problem.with_remedy(format_args!(
                "remove `vni {vni}` from that VRF, or annotate the network with another VNI"
            )),
            Self::ForeignRouteMap { ours, .. } => {
                problem.with_remedy(format_args!("add `call {ours}` to it"))
            }
        }
    }
    /// Whether announcements are missing because of it.
    pub fn is_blocking(&self) -> bool {
        !matches!(self, Self::ForeignRouteMap { .. })
    }

    /// Returns whether announcements of the underlay are missing because of it.
    pub fn blocks_underlay(&self) -> bool {
        self.is_blocking() && !matches!(self, Self::NoEvpn | Self::VniInOtherVrf { .. })
    }

    /// Returns whether the comparison produced no command because of it.
    pub fn stops_diff(&self) -> bool {
        matches!(self, Self::NoInstance(_) | Self::OtherAs { .. })
    }
}
