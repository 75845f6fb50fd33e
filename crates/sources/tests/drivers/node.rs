//! A node whose driver follows a [`Database`], and is checked against a snapshot at every look.

use std::ops::{Deref, DerefMut};

use fastrand::Rng;
use model::{
    chassis::{Chassis, Mapping},
    explain::Finding,
    exposure::{Exposures, Reason},
    filter::Filter,
    method::Method,
    net::Address,
    provider_vlans::ProviderVlans,
    settings::{Settings, TenantExposure, TenantSettings},
};

use crate::{
    database::Database,
    neutron::{Tested, cloud},
};

pub const NOTHING: [&str; 0] = [];

pub fn chassis(id: &str, hostname: &str, mappings: &str) -> Chassis {
    let mappings = mappings.split(',').zip(1..).map(|(mapping, index)| {
        let (physnet, bridge) = mapping.split_once(':').unwrap();
        Mapping { index, physnet: physnet.into(), bridge: bridge.parse().unwrap() }
    });
    Chassis {
        id: id.into(),
        hostname: hostname.into(),
        mappings: mappings.collect(),
        ..Chassis::default()
    }
}

/// Returns `cidr` as an address of the node's uplink.
pub fn build_uplink_address(cidr: &str) -> Address {
    Address::new("eth0".parse().unwrap(), cidr.parse().unwrap())
}

pub fn all_tenants() -> TenantSettings {
    TenantSettings { exposure: TenantExposure::All, ..Default::default() }
}

/// Every VLAN network is a provider.
pub fn settings(tenants: TenantSettings) -> Settings {
    let filter = Filter { provider_vlans: Some(ProviderVlans::All), ..Filter::default() };
    Settings { tenants, filter, ..crate::settings::defaults() }
}

/// The host `a`, whose chassis id is `id-a`, with `physnet1` and `physnet2` mapped.
pub struct Node<D: Tested> {
    pub chassis: Chassis,
    pub tenants: TenantSettings,
    pub method: Method,
    pub filter: Filter,
    pub rng: Rng,
    database: D::Rows,
    sent: Database,
    driver: D,
    /// Gets the same rows, and is the one to answer questions.
    queried: D,
    last: Option<(Chassis, Settings, Exposures)>,
}

impl<D: Tested> Deref for Node<D> {
    type Target = D::Rows;

    fn deref(&self) -> &D::Rows {
        &self.database
    }
}

impl<D: Tested> DerefMut for Node<D> {
    fn deref_mut(&mut self) -> &mut D::Rows {
        &mut self.database
    }
}

impl<D: Tested> Node<D> {
    /// In a cloud with the flat provider network `pub`.
    pub fn new() -> Self {
        Self {
            chassis: chassis("id-a", "a", "physnet1:br-ex,physnet2:br-vlan"),
            tenants: TenantSettings::default(),
            rng: Rng::with_seed(1),
            method: D::METHOD,
            filter: settings(TenantSettings::default()).filter,
            database: cloud(),
            sent: Database::default(),
            driver: D::default(),
            queried: D::default(),
            last: None,
        }
    }

    /// Sends the edits since the last look as one transaction. Returns whether they mattered.
    pub fn evaluate(&mut self) -> (bool, Exposures) {
        let settings = self.settings();
        let same_order = &mut self.rng.clone();
        let matters = self.database.send(&self.sent, &mut self.driver, &mut self.rng);
        let after_questions = self.database.send(&self.sent, &mut self.queried, same_order);
        assert_eq!(after_questions, matters, "a question changed what matters");
        self.sent = Database::clone(&self.database);
        let found = self.driver.expose(&self.chassis, &settings);
        self.queried.expose(&self.chassis, &settings);

        let mut snapshot = D::default();
        self.database.send(&Database::default(), &mut snapshot, &mut self.rng);
        let expected = snapshot.expose(&self.chassis, &settings);
        assert_eq!(found, expected, "differences and a snapshot disagree");
        if let Some((chassis, last_settings, last)) = &self.last
            && (chassis, last_settings, matters) == (&self.chassis, &settings, false)
        {
            assert_eq!(found, *last, "a change that matters was passed over");
        }
        self.last = Some((self.chassis.clone(), settings, found.clone()));
        (matters, found)
    }

    fn settings(&self) -> Settings {
        let (method, filter) = (self.method, self.filter.clone());
        Settings { method, filter, ..settings(self.tenants.clone()) }
    }

    /// About the rows of the last look.
    pub fn query(&mut self, subject: &str) -> Vec<Finding> {
        let settings = self.settings();
        self.queried.explain(&subject.into(), &self.chassis, &settings)
    }

    pub fn explain(&mut self, subject: &str) -> Vec<String> {
        self.evaluate();
        self.query(subject).iter().map(|it| it.to_string()).collect()
    }

    pub fn matters(&mut self) -> bool {
        self.evaluate().0
    }

    pub fn exposures(&mut self) -> Exposures {
        self.evaluate().1
    }

    pub fn direct(&mut self) -> Vec<String> {
        let direct = self.exposures().addresses;
        direct.iter().map(|it| it.address.to_string()).collect()
    }

    /// The MAC of a provider address, or `none`.
    pub fn mac(&mut self, address: &str) -> String {
        let direct = self.exposures().addresses;
        let entry = direct.iter().find(|it| it.address.to_string() == address);
        entry.unwrap().mac.map_or("none".into(), |mac| mac.to_string())
    }

    /// The bridge of each provider address, with the VLAN if there is one.
    pub fn links(&mut self) -> Vec<String> {
        let Exposures { addresses: direct, providers, .. } = self.exposures();
        let providers = direct.iter().map(|it| &providers[it.provider.0 as usize]);
        let links = providers.map(|it| match it.vlan {
            Some(vlan) => format!("{}.{vlan}", it.bridge),
            None => it.bridge.to_string(),
        });
        links.collect()
    }

    pub fn proxied(&mut self) -> Vec<String> {
        let providers = self.exposures().providers;
        providers.iter().flat_map(|it| &it.proxied).map(|it| it.to_string()).collect()
    }

    pub fn subnets(&mut self) -> Vec<String> {
        let subnets = self.exposures().subnets;
        subnets.iter().map(|it| format!("{} via {}", it.prefix, it.next_hop)).collect()
    }

    pub fn hosts(&mut self) -> Vec<String> {
        let hosts = self.exposures().hosts;
        hosts.iter().map(|it| it.address.to_string()).collect()
    }

    pub fn stretched(&mut self) -> Vec<String> {
        let subnets = self.exposures().stretched;
        subnets.iter().map(|it| format!("{} via {}", it.prefix, it.gateway)).collect()
    }

    /// The provider addresses, then the subnets, then the hosts, each after its domain.
    pub fn by_domain(&mut self) -> Vec<String> {
        let Exposures { addresses: direct, subnets, hosts, .. } = self.exposures();
        let direct = direct.iter().map(|it| format!("{}: {}", it.domain, it.address));
        let subnets = subnets.iter().map(|it| format!("{}: {}", it.domain, it.prefix));
        let hosts = hosts.iter().map(|it| format!("{}: host {}", it.domain, it.address));
        direct.chain(subnets).chain(hosts).collect()
    }

    pub fn reasons(&mut self) -> Vec<Reason> {
        self.exposures().skipped.into_iter().map(|it| it.reason).collect()
    }

    /// The skips that an operator is told of, as they are logged.
    pub fn faults(&mut self) -> Vec<String> {
        let skipped = self.exposures().skipped;
        let faults = skipped.iter().filter(|it| it.reason.is_fault());
        faults.map(|it| it.to_string()).collect()
    }
}
