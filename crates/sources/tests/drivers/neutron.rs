//! What Neutron does to a cloud, in words that mean the same for both databases.

use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use model::method::Method;
use sources::{Driver, Northbound, NorthboundEvpn, Southbound, StretchedL2};

use crate::{database::Database, northbound, southbound};

pub const VM_MAC: &str = "fa:16:3e:00:00:01";
pub const GATEWAY_MAC: &str = "fa:16:3e:00:00:02";
pub const FIP_MAC: &str = "fa:16:3e:00:00:03";

pub fn without_lengths(cidrs: &str) -> String {
    let addresses = cidrs.split(' ').flat_map(|cidr| cidr.split('/').next());
    addresses.collect::<Vec<_>>().join(" ")
}

pub trait Neutron: Clone + Default + DerefMut<Target = Database> {
    /// The table of the switches' ports.
    const PORT: &str;

    fn start(&mut self);
    fn port(&mut self, network: &str, name: &str, edits: &str);
    fn unbound(&mut self, network: &str, name: &str, cidrs: &str);
    fn vm(&mut self, network: &str, name: &str, cidrs: &str, host: &str);
    /// Adds the port `lrp-<name>` to a router.
    fn gateway_on(&mut self, network: &str, name: &str, router: &str, cidrs: &str, host: &str);
    fn interface(&mut self, network: &str, name: &str, router: &str, cidrs: &str);
    /// A centralized floating IP on `pub`.
    fn fip(&mut self, router: &str, id: &str, address: &str, port: &str);
    fn distributed_fip(&mut self, router: &str, id: &str, address: &str, port: &str);
    /// With one listener, and the VIP port `<name>-vip`.
    fn balancer(&mut self, network: &str, name: &str, router: &str, cidr: &str);
    fn forwarding(&mut self, name: &str, router: &str, address: &str);

    fn localnet(&mut self, network: &str, name: &str, physnet: &str) {
        self.port(network, name, &format!("type=localnet; options{{network_name}}={physnet}"));
    }

    /// Gives a router the gateway `lrp-<router>` on `pub`.
    fn gateway(&mut self, router: &str, cidrs: &str, host: &str) {
        self.gateway_on("pub", router, router, cidrs, host);
    }

    fn edit_port(&mut self, name: &str, edits: &str) {
        self.set(Self::PORT, name, edits);
    }
}

pub fn cloud<R: Neutron>() -> R {
    let mut rows = R::default();
    rows.start();
    rows.localnet("pub", "provnet-pub", "physnet1");
    rows
}

/// A database with the schema `S`.
pub struct Written<S>(Database, PhantomData<S>);

impl<S> Default for Written<S> {
    fn default() -> Self {
        Self(Database::default(), PhantomData)
    }
}

impl<S> Clone for Written<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<S> Deref for Written<S> {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.0
    }
}

impl<S> DerefMut for Written<S> {
    fn deref_mut(&mut self) -> &mut Database {
        &mut self.0
    }
}

pub trait Tested: Driver + ovsdb::Replica {
    type Rows: Neutron;
    const METHOD: Method = Method::Underlay;
}

impl Tested for Northbound {
    type Rows = northbound::Rows;
}

impl Tested for NorthboundEvpn {
    type Rows = northbound::Rows;
    const METHOD: Method = Method::Vrf;
}

impl Tested for Southbound {
    type Rows = southbound::Rows;
}

impl Tested for StretchedL2 {
    type Rows = southbound::Rows;
    const METHOD: Method = Method::Stretched;
}

/// Makes a test for each of the two main drivers out of each generic function.
macro_rules! for_both_drivers {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            fn northbound() {
                super::$case::<sources::Northbound>();
            }

            #[test]
            fn southbound() {
                super::$case::<sources::Southbound>();
            }
        }
    )*};
}

pub(crate) use for_both_drivers;
