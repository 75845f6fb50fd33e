//! What a node should hold, and what each part of it depends on.

use std::{net::IpAddr, sync::Arc};

use model::{
    advertisement::Advertisement,
    evpn::Vni,
    net::{Family, LinkName, TableId},
    problem::Problem,
};
use smallvec::SmallVec;

use crate::object::Object;

/// Objects in groups. A group is programmed when all its objects exist and the groups that it needs
/// are programmed. An announcement is made only while its group is programmed.
#[derive(Clone, Debug, Default)]
pub struct Desired {
    /// A group comes after those that it needs.
    pub(crate) groups: Vec<Group>,
    /// Several groups may hold the same object.
    pub(crate) objects: Vec<(Object, GroupId)>,
    /// Each with the index in `objects` of the object that makes the speaker announce it.
    advertisements: Vec<(Advertisement, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupId(u32);

#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub needs: SmallVec<GroupId, 4>,
    pub block_reason: Option<Arc<BlockReason>>,
}

/// Why something cannot be programmed.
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
pub enum BlockReason {
    #[error("Open vSwitch has not created the link of bridge {0}")]
    #[strum(serialize = "no_bridge_link")]
    NoBridgeLink(LinkName),
    #[error("no routing table from 1 to 252 is free for bridge {0}")]
    #[strum(serialize = "no_free_table")]
    NoFreeTable(LinkName),
    #[error("bridge {bridge} has no ready patch port for {localnet:?} yet")]
    #[strum(serialize = "no_patch_port")]
    NoPatchPort { bridge: LinkName, localnet: Arc<str> },
    #[error("the flows of bridge {0} cannot be read: is ovs-vswitchd running?")]
    #[strum(serialize = "flows_unreadable")]
    FlowsUnknown(LinkName),
    #[error("bridges {first} and {second} would share the VLAN link {name}")]
    #[strum(serialize = "shared_vlan_name")]
    SharedVlanName { name: LinkName, first: LinkName, second: LinkName },
    #[error("port {port} of bridge {bridge} is not ready yet")]
    #[strum(serialize = "no_ovs_port")]
    NoPort { bridge: LinkName, port: LinkName },
    #[error("table {0} holds routes that are not ours")]
    #[strum(serialize = "announcement_table_taken")]
    AnnouncementTableTaken(TableId),
    #[error(
        "VNI {0} cannot be used: something else on this node has the routing table of that number"
    )]
    #[strum(serialize = "vni_table_taken")]
    VniTableTaken(Vni),
    #[error("VNI {0} cannot be used: the link {1} is not ours")]
    #[strum(serialize = "vni_link_taken")]
    VniLinkTaken(Vni, LinkName),
    #[error("VNI {0} cannot be used on a flat provider: its links' names have room for six digits")]
    #[strum(serialize = "vni_too_long")]
    VniTooLong(Vni),
    #[error("VNI {0} has gateways on several provider networks, and only one can be joined to it")]
    #[strum(serialize = "vni_on_two_providers")]
    VniOnTwoProviders(Vni),
    #[error("there is no address to send VXLAN from")]
    #[strum(serialize = "no_tunnel_source")]
    NoTunnelSource,
    #[error("networks {first:?} and {second:?} would share the link {name}")]
    #[strum(serialize = "shared_veth_name")]
    SharedVethName { name: LinkName, first: Arc<str>, second: Arc<str> },
    #[error("the node's own OVN cannot be read")]
    #[strum(serialize = "local_ovn_unreadable")]
    LocalOvnUnknown,
    #[error(
        "[local_ovn_cluster] ovn_nb_connection leads to OpenStack's database, which is never written"
    )]
    #[strum(serialize = "local_ovn_is_openstack")]
    LocalOvnIsOpenStack,
    #[error("Open vSwitch's ovn-bridge-mappings-{chassis} does not map bridge {bridge}")]
    #[strum(serialize = "no_local_mapping")]
    NoLocalMapping { chassis: Arc<str>, bridge: LinkName },
    #[error("Open vSwitch's ovn-bridge-mappings-{0} maps no bridge towards the fabric")]
    #[strum(serialize = "no_external_bridge")]
    NoExternalBridge(Arc<str>),
    #[error("bridge {0} has no working port that [local_ovn_cluster] external_nics names")]
    #[strum(serialize = "no_external_nic")]
    NoExternalNic(LinkName),
    #[error("no address of bridge {0} shares a subnet with one of [local_ovn_cluster] peer_ips")]
    #[strum(serialize = "no_peer_on_bridge")]
    NoPeerOn(LinkName),
    #[error("{0} of [local_ovn_cluster] peer_ips is on no external bridge's subnet")]
    #[strum(serialize = "peer_off_link")]
    PeerOffLink(IpAddr),
    #[error(
        "[local_ovn_cluster] peer_ips has no {0} peer on a working uplink, so {0} prefixes are not announced"
    )]
    #[strum(serialize = "no_uplink")]
    NoUplink(Family),
    #[error("an address is outside [local_ovn_cluster] provider_networks_pool_prefixes")]
    #[strum(serialize = "outside_pool")]
    OutsidePool,
    #[error("{foreign}, which is not ours, is in the way of {desired}")]
    #[strum(serialize = "foreign_object")]
    Foreign { desired: Object, foreign: Object },
    #[error("IPv6 is disabled on {0}")]
    #[strum(serialize = "ipv6_disabled")]
    Ipv6Disabled(LinkName),
    #[error("{0} could not be added")]
    #[strum(serialize = "change_failed")]
    Failed(Object),
}

impl BlockReason {
    pub fn to_problem(&self) -> Problem {
        let remedy = match self {
            Self::SharedVlanName { .. } => Some("rename one of them"),
            Self::AnnouncementTableTaken(_) => Some("choose another announcement_table_id"),
            Self::Ipv6Disabled(_) => {
                Some("set its sysctl disable_ipv6 to 0, and boot without ipv6.disable")
            }
            Self::NoTunnelSource => Some("set evpn_local_ip"),
            Self::SharedVethName { .. } => Some("recreate the localnet port of one of them"),
            Self::LocalOvnUnknown => Some("see [local_ovn_cluster] ovn_nb_connection"),
            Self::NoLocalMapping { .. } | Self::NoExternalBridge(_) => {
                Some("see [local_ovn_cluster] bgp_chassis_id")
            }
            _ => None,
        };
        Problem { remedy: remedy.map(str::to_owned), ..Problem::new(self.into(), self) }
    }
    /// Whether the programming may well be intact. Then nothing is announced again and nothing is
    /// withdrawn: a restart of Open vSwitch must not ripple through the fabric.
    pub fn is_state_unknown(&self) -> bool {
        matches!(self, Self::FlowsUnknown(_) | Self::LocalOvnUnknown)
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// Whether this comes and goes in a healthy cloud, and ends with an event that we will see.
    pub fn is_wait(&self) -> bool {
        matches!(self, Self::NoPatchPort { .. } | Self::NoPort { .. })
    }
}

impl GroupId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Desired {
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|(object, _)| object)
    }

    /// Returns each advertisement with its object and group. In two layouts, a prefix has two.
    pub fn list_advertisements(
        &self,
    ) -> impl Iterator<Item = (&Advertisement, &(Object, GroupId))> {
        self.advertisements.iter().map(|(it, index)| (it, &self.objects[*index as usize]))
    }

    pub(crate) fn advertise(
        &mut self,
        group: GroupId,
        object: impl Into<Object>,
        advertisement: Advertisement,
    ) {
        self.advertisements.push((advertisement, self.objects.len() as u32));
        self.add(group, object);
    }

    pub(crate) fn group(&mut self, needs: &[GroupId]) -> GroupId {
        self.push(Group { needs: needs.into(), block_reason: None })
    }

    /// A group that cannot be programmed.
    pub(crate) fn blocked(&mut self, block_reason: impl Into<Arc<BlockReason>>) -> GroupId {
        self.push(Group { needs: SmallVec::new(), block_reason: Some(block_reason.into()) })
    }

    pub(crate) fn add(&mut self, group: GroupId, object: impl Into<Object>) {
        self.objects.push((object.into(), group));
    }

    /// A new group that holds `object`.
    pub(crate) fn add_group_with(
        &mut self,
        object: impl Into<Object>,
        needs: &[GroupId],
    ) -> GroupId {
        let group = self.group(needs);
        self.add(group, object);
        group
    }

    fn push(&mut self, group: Group) -> GroupId {
        self.groups.push(group);
        GroupId(self.groups.len() as u32 - 1)
    }
}
