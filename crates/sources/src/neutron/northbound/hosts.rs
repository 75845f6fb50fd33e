//! Whether a host name means this node. OVN accepts the host name and the chassis id, exactly.

use model::{chassis::Chassis, exposure::Reason};

use crate::store::Key;

fn short(host: &str) -> Option<&str> {
    host.split_once('.').map(|(short, _)| short)
}

fn exactly(host: &str) -> Key {
    Key::of(("host", host))
}

fn in_any_domain(short: &str) -> Key {
    Key::of(("host in any domain", short))
}

/// Returns the index keys of a port on `host`.
pub fn keys(host: &str) -> impl Iterator<Item = Key> + use<> {
    [Some(exactly(host)), short(host).map(in_any_domain)].into_iter().flatten()
}

/// The keys of the ports that are on this node, or would be if both sides used the same domain.
pub fn local_keys(chassis: &Chassis) -> impl Iterator<Item = Key> {
    let name = &chassis.hostname;
    let near = short(name).map_or_else(|| in_any_domain(name), exactly);
    let id = (chassis.id != *name).then(|| exactly(&chassis.id));
    [exactly(name), near].into_iter().chain(id)
}

pub fn check_here(hosts: &[&str], chassis: &Chassis) -> Result<(), Reason> {
    let ours = chassis.hostname.as_str();
    if hosts.iter().any(|&host| host == ours || host == chassis.id) {
        return Ok(());
    }
    let near = |&&host: &&&str| short(host) == Some(ours) || short(ours) == Some(host);
    Err(match (hosts.iter().find(near), hosts.first()) {
        (Some(&host), _) => Reason::HostnameMismatch { host: host.into(), ours: ours.into() },
        (None, Some(&host)) => Reason::BoundToOtherChassis { host: host.into() },
        (None, None) => Reason::Unbound,
    })
}
