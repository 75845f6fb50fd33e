//! A node that makes every change unless told to refuse it, and routes as the kernel would.

use std::{collections::BTreeSet, fmt::Debug, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use model::{
    chassis::Mapping,
    control_plane::ControlPlane,
    exposure::Exposures,
    net::{Address, LinkName, Mac, TableId},
    settings::{Layout, Layouts, Settings},
};
use planner::{
    Plan,
    delta::Delta,
    diff::DiffOutcome,
    method::PlanContext,
    object::{Change, Link, LinkKind, Object, Route, RuleForm},
    observed::Observed,
    ownership::Ownership,
    vswitch::{Bridge, Vswitch},
};

pub const VRF_TABLE: TableId = TableId(10);

pub fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

#[derive(Clone)]
pub struct Model {
    pub settings: Settings,
    pub layouts: Layouts,
    pub vswitch: Vswitch,
    pub control_plane: ControlPlane,
    pub observed: Observed,
    pub is_rejected: fn(&Change) -> bool,
    /// Stops a reconcile after this many changes, as if the agent were killed.
    pub crash_after: usize,
    /// Looks at the node after every single change.
    pub check: fn(&Model),
    pub outcome: DiffOutcome,
}

impl Model {
    /// Each bridge gets the physical network of its own name, and a patch port for each localnet.
    pub fn with_bridges(bridges: &[(&str, &[&str])]) -> Self {
        let (mut vswitch, mut observed) = (Vswitch::default(), Observed::default());
        for (&(name, localnets), index) in bridges.iter().zip(1..) {
            let bridge = parse(name);
            let ports = localnets.iter().map(|localnet| format!("patch-{localnet}-to-br-int"));
            let ofports = ports.zip(1..).collect();
            vswitch.bridges.insert(bridge, Bridge { ofports, ..Bridge::default() });
            vswitch.mappings.push(Mapping { index, physnet: name.to_owned(), bridge });
            let mac = Some(Mac([2, 0, 0, 0, 0, index as u8]));
            observed.insert(Link { up: false, mac, ..Link::new(bridge, LinkKind::Other) }.into());
        }
        observed.set_flows(vswitch.bridges.keys().map(|name| (*name, Vec::new())).collect());
        Self {
            settings: crate::settings::defaults(),
            layouts: Layouts::One(Layout::Classic),
            vswitch,
            control_plane: ControlPlane::default(),
            observed,
            is_rejected: |_| false,
            crash_after: usize::MAX,
            check: |_| (),
            outcome: DiffOutcome::default(),
        }
    }

    pub fn new() -> Self {
        Self::with_bridges(&[
            ("br-ex", &["provnet-flat", "provnet-100"]),
            ("br-two", &["provnet-200"]),
        ])
    }

    pub fn in_layouts(layouts: Layouts) -> Self {
        Self { layouts, ..Self::new() }
    }

    pub fn build_ownership(&self) -> Ownership {
        Ownership::from_observed(&self.settings, &self.vswitch, &self.observed)
    }

    pub fn get_context<'a>(&'a self, ownership: &'a Ownership) -> PlanContext<'a> {
        let Self { settings, layouts, vswitch, control_plane, observed, .. } = self;
        PlanContext { settings, layouts: *layouts, vswitch, control_plane, ownership, observed }
    }

    pub fn converge(&mut self, exposures: &Exposures) -> Vec<Change> {
        self.run(&exposures.providers, |context| Plan::whole(Some(exposures), context))
    }

    /// As the daemon does it: only the difference, where that is enough.
    pub fn follow(&mut self, before: &Exposures, after: &Exposures) -> Vec<Change> {
        match Delta::between(before, after) {
            Some(delta) => self.run(&[], |context| Plan::part(&delta, context)),
            None => self.converge(after),
        }
    }

    pub fn run(
        &mut self,
        providers: &[model::exposure::Provider],
        plan: impl FnOnce(PlanContext<'_>) -> Plan,
    ) -> Vec<Change> {
        let mut ownership = self.build_ownership();
        ownership.record_provider_subnets(providers);
        let plan = plan(self.get_context(&ownership));
        // The advertisements that flow forward are exactly those that the objects cause.
        let caused = plan.desired().objects().filter_map(|it| ownership.announcement(it));
        assert_eq!(plan.list_announcements(), caused.collect());
        let (mut diff, mut made) = (plan.diff(&ownership, &self.observed), Vec::new());
        while let Some(batch) = diff.next_batch(&self.observed) {
            let is_rejected = self.is_rejected;
            for change in batch.into_iter().filter(|change| !is_rejected(change)) {
                if made.len() == self.crash_after {
                    return made;
                }
                self.observed.record(&change);
                made.push(change);
                (self.check)(self);
            }
        }
        self.outcome = diff.finish();
        made
    }

    /// Puts an object there as another program would.
    pub fn plant(&mut self, object: impl Into<Object>) -> Object {
        let object = object.into();
        if let Object::Route(Route { table, .. })
        | Object::TableName(planner::object::TableName { table, .. }) = object
        {
            self.observed.tables_in_use.insert(table);
        }
        self.observed.insert(object.clone());
        object
    }

    pub fn objects(&self) -> Vec<String> {
        let mut objects: Vec<_> = self.observed.iter().map(Object::to_string).collect();
        objects.sort();
        objects
    }

    pub fn holds(&self, object: &str) -> bool {
        self.observed.iter().any(|held| held.to_string() == object)
    }

    /// What FRR would announce.
    pub fn announced(&self) -> BTreeSet<IpNet> {
        let announcement = |object: &Object| match *object {
            Object::Address(Address { link, cidr, .. }) if link.as_str() == "bgp-nic" => {
                (cidr == cidr.addr().into()).then_some(cidr)
            }
            Object::Route(route) if route == Route::marker(TableId(4179), route.to) => {
                Some(route.to)
            }
            Object::Route(route) if route.protocol == Route::BOOT => (route.table == VRF_TABLE
                && route.link == Some(parse("bgp-nic")))
            .then_some(route.to),
            _ => None,
        };
        self.observed.iter().filter_map(announcement).collect()
    }

    /// Whether a packet for `address` gets into OVN, and its answer back out.
    pub fn delivers(&self, address: IpAddr) -> bool {
        let nic = self.observed.link(parse("bgp-nic"));
        let swallowed = nic.is_some_and(|nic| {
            nic.master.is_none()
                && self.observed.contains(&Address::new(nic.name, address.into()).into())
        });
        let mut tables = self.observed.iter().filter_map(|object| match object {
            Object::Rule(rule) if rule.form != RuleForm::Other && rule.to.contains(&address) => {
                Some(rule.table)
            }
            _ => None,
        });
        let link = tables.find_map(|table| self.egress(table, address));
        !swallowed && link.is_some_and(|link| self.answers_come_back(link, address))
    }

    fn egress(&self, table: TableId, address: IpAddr) -> Option<LinkName> {
        let routes = self.observed.iter().filter_map(|object| match object {
            Object::Route(route) if route.table == table && !route.is_default() => Some(route),
            _ => None,
        });
        let best =
            routes.filter(|it| it.to.contains(&address)).max_by_key(|it| it.to.prefix_len())?;
        best.link
    }

    fn answers_come_back(&self, link: LinkName, address: IpAddr) -> bool {
        let Some(link) = self.observed.link(link).filter(|link| link.up) else {
            return false;
        };
        let bridge = match link.kind {
            LinkKind::Vlan { parent, .. } => parent,
            _ => link.name,
        };
        let protocol = if address.is_ipv4() { ",ip," } else { ",ipv6," };
        self.observed.iter().any(|object| {
            matches!(object, Object::Flow(flow) if flow.bridge == bridge && flow.match_key().contains(protocol))
        })
    }
}
