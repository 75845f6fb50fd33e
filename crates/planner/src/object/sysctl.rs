use derive_more::Display;
use model::net::{Family, LinkName};

/// A link's sysctl, with the value that the agent needs. It is never reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("sysctl {}={}", self.path(), u8::from(*key != SysctlKey::NoProxyDelay))]
pub struct Sysctl {
    /// Or [`LinkName::ALL`].
    pub link: LinkName,
    pub family: Family,
    pub key: SysctlKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SysctlKey {
    /// The node answers ARP or NDP for addresses beyond it.
    Proxy,
    Forwarding,
    /// By default the kernel delays such an answer by up to 0.8 s.
    NoProxyDelay,
}

impl Sysctl {
    /// Relative to `/proc/sys`.
    pub fn path(&self) -> String {
        let name = match (self.key, self.family) {
            (SysctlKey::Proxy, Family::V4) => "proxy_arp",
            (SysctlKey::Proxy, Family::V6) => "proxy_ndp",
            (SysctlKey::Forwarding, _) => "forwarding",
            (SysctlKey::NoProxyDelay, _) => {
                return format!("net/{}/neigh/{}/proxy_delay", self.family, self.link);
            }
        };
        format!("net/{}/conf/{}/{name}", self.family, self.link)
    }
}
