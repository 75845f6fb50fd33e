//! The inputs of a plan, apart from the observed objects. The daemon and the dry run share it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use model::{
    advertisement::{AdvertisementChanges, Advertisements, Attributes},
    chassis::Chassis,
    control_plane::ControlPlane,
    exposure::Exposures,
    net::LinkName,
    problem::Problem,
    settings::{Layout, Settings},
};

use crate::{
    Plan,
    desired::BlockReason,
    layout_migration::LayoutMigration,
    method::PlanContext,
    object::{Change, Link, Object},
    observed::Observed,
    ownership::Ownership,
    retention,
    routing::{
        EvpnRouting, Preference, RaPrefixes, RoutingConfig, UnderlayRouting, build_ra_prefixes,
        list_speaker_links,
    },
    vswitch::Vswitch,
};

#[derive(Clone)]
pub struct Planner {
    pub settings: Settings,
    pub vswitch: Option<Vswitch>,
    pub ownership: Ownership,
    pub chassis: Option<Chassis>,
    pub control_plane: ControlPlane,
    /// Those of the last reconcile, once the cloud is known.
    pub exposures: Option<Arc<Exposures>>,
    pub layout_migration: LayoutMigration,
    /// What the node has the speaker announce.
    pub advertisements: Advertisements,

    evpn: EvpnRouting,
    ra_prefixes: Option<RaPrefixes>,
    /// The links before the current reconcile.
    previous_links: BTreeMap<LinkName, Link>,
    clear_vrf_routes: bool,
}

impl Planner {
    pub fn new(settings: Settings, clear_vrf_routes: bool) -> Self {
        Self {
            ownership: Ownership::from_observed(
                &settings,
                &Vswitch::default(),
                &Observed::default(),
            ),
            layout_migration: LayoutMigration::new(&settings),
            settings,
            vswitch: None,
            chassis: None,
            control_plane: ControlPlane::default(),
            exposures: None,
            evpn: EvpnRouting::default(),
            ra_prefixes: None,
            previous_links: BTreeMap::new(),
            clear_vrf_routes,
            advertisements: Advertisements::new(),
        }
    }

    pub fn vswitch(&self) -> &Vswitch {
        static UNKNOWN: LazyLock<Vswitch> = LazyLock::new(Vswitch::default);
        self.vswitch.as_ref().unwrap_or(&UNKNOWN)
    }

    pub fn get_context<'a>(&'a self, observed: &'a Observed) -> PlanContext<'a> {
        PlanContext {
            settings: &self.settings,
            layouts: self.layout_migration.layouts(),
            vswitch: self.vswitch(),
            ownership: &self.ownership,
            control_plane: &self.control_plane,
            observed,
        }
    }

    pub fn update_ownership(&mut self, observed: &Observed) {
        self.ownership = Ownership::from_observed(&self.settings, self.vswitch(), observed);
    }

    /// A node that loses its `system-id` keeps its last chassis.
    pub fn update_chassis(&mut self, system_hostname: &str) {
        if let Some(chassis) = crate::chassis::build_chassis(
            self.vswitch(),
            system_hostname,
            &self.control_plane,
            &self.ownership,
        ) {
            let retained = self.chassis.take().map(|it| it.retained).unwrap_or_default();
            self.chassis = Some(Chassis { retained, ..chassis });
        }
    }

    /// Runs the driver's `expose` for this chassis. Returns `None` while either is unknown.
    pub fn compute_exposures(
        &mut self,
        observed: &Observed,
        mut expose: impl FnMut(&mut Chassis, &Settings) -> Option<Exposures>,
    ) -> Option<Arc<Exposures>> {
        let mut chassis = self.chassis.take()?;
        let (previous, context) = (self.exposures.as_deref(), self.get_context(observed));
        let exposures = retention::compute_exposures(&mut chassis, previous, context, |chassis| {
            expose(chassis, context.settings)
        });
        self.chassis = Some(chassis);
        exposures.map(Arc::new)
    }

    /// Returns the options that do not fit this node or this cloud.
    pub fn list_config_errors(&self) -> Vec<Problem> {
        let (configured, effective) = (self.settings.bgp, self.ownership.get_bgp_settings());
        let mut errors =
            Vec::from_iter(self.exposures.iter().flat_map(|it| it.list_config_errors()));
        let (option, configured, effective) = match configured.layout {
            _ if !self.settings.method.uses_underlay() => return errors,
            Layout::Classic => ("bgp_vrf_table_id", configured.vrf_table, effective.vrf_table),
            Layout::Compact if self.ownership.is_announcement_table_taken() => {
                errors.push(
                    BlockReason::AnnouncementTableTaken(configured.announcement_table).to_problem(),
                );
                return errors;
            }
            Layout::Compact => (
                "announcement_table_id",
                configured.announcement_table,
                effective.announcement_table,
            ),
        };
        errors.extend((configured != effective).then(|| {
            let message = format!(
                "{option} = {configured} cannot be applied without disturbing other routes or links, so \
                 table {effective} is used instead"
            );
            Problem::new("table_substituted", message).with_remedy(format!("set {option} = {effective}"))
        }));
        errors
    }

    /// Records what is owned, before a reconcile removes the objects that show it.
    fn record_owned_objects(&mut self, observed: &Observed) {
        if let Some(exposures) = &self.exposures {
            self.ownership.record_provider_subnets(&exposures.providers);
            self.ownership.claims_vrf_table = std::mem::take(&mut self.clear_vrf_routes);
        }
        let mut evpn = std::mem::take(&mut self.evpn);
        evpn.claim(self.get_context(observed));
        self.evpn = evpn;
    }

    /// Returns the plan for the whole node, for reading only.
    pub fn build_plan(&self, observed: &Observed) -> Plan {
        Plan::whole(self.exposures.as_deref(), self.get_context(observed))
    }

    /// Returns the plan for the whole node. It deletes a link that the speaker may use only if the
    /// speaker has `released` it, which a dry run assumes by passing `None`.
    pub fn plan(&mut self, observed: &Observed, released: Option<&BTreeSet<LinkName>>) -> Plan {
        self.previous_links = observed.links().map(|it| (it.name, *it)).collect();
        self.record_owned_objects(observed);
        if let Some(released) = released {
            let released = &self.build_routing_config(None).list_unused_links() & released;
            let links = list_speaker_links(self.get_context(observed));
            self.ownership.used_by_speaker =
                links.filter(|link| !released.contains(link)).collect();
        }
        self.build_plan(observed)
    }

    /// Records that the `applied` changes of `plan` led to `observed`. Returns what the speaker must be told.
    pub fn record_result(
        &mut self,
        plan: &Plan,
        applied: &[Change],
        observed: &Observed,
    ) -> AdvertisementChanges {
        let mut current = BTreeMap::new();
        if plan.is_partial() {
            let removed = applied.iter().filter(|change| matches!(change, Change::Remove(_)));
            current.extend(
                removed.filter_map(|it| Some((self.ownership.announcement(it.object())?, None))),
            );
        } else {
            // The reconcile may have created links and tables that are owned from now on.
            self.update_ownership(observed);
            let mut evpn = std::mem::take(&mut self.evpn);
            // A new MTU needs no release of the VNI, which would withdraw its routes.
            let changes_only_mtu = |change: &&Change| match change {
                Change::Update(Object::Link(link)) => self
                    .previous_links
                    .get(&link.name)
                    .is_some_and(|it| it.satisfies(&Link { mtu: None, ..*link })),
                _ => false,
            };
            evpn.record_relinks(applied.iter().filter(|it| !changes_only_mtu(it)));
            self.ra_prefixes =
                self.exposures.as_ref().map(|it| build_ra_prefixes(it, self.get_context(observed)));
            if let Some(exposures) =
                self.exposures.as_ref().filter(|_| evpn.is_relevant(self.settings.method))
            {
                evpn.update(exposures, self.get_context(observed));
            }
            self.evpn = evpn;
            current.extend(self.advertisements.keys().map(|&it| (it, None)));
            // Until OVN's database is known, these are the announcements of an earlier process.
            let announced = self.ownership.announced(observed).into_iter();
            current.extend(announced.map(|it| (it, Some(Attributes::default()))));
        }
        let programmed = plan
            .desired()
            .list_advertisements()
            .filter(|(_, (object, _))| observed.satisfies(object));
        current.extend(programmed.map(|(it, _)| (it.announcement, Some(it.attributes))));
        current.retain(|key, attributes| self.advertisements.get(key) != attributes.as_ref());
        let changes = Vec::from_iter(current);
        model::advertisement::apply_changes(&mut self.advertisements, &changes);
        changes
    }

    /// Records all that is ours, for the last reconcile that the node gets.
    pub fn prepare_teardown(&mut self, observed: &Observed) {
        self.record_owned_objects(observed);
        self.ownership = self.ownership.for_teardown(observed);
    }

    /// `observed` is what that reconcile leaves.
    pub fn build_teardown_routing_config(&self, observed: &Observed) -> RoutingConfig {
        let evpn = Some(self.evpn.for_teardown(self.get_context(observed)));
        let (bgp, underlay) = (self.ownership.get_bgp_settings(), Some(UnderlayRouting::default()));
        RoutingConfig {
            bgp,
            preference: None,
            underlay,
            evpn,
            ra_prefixes: Some(RaPrefixes::new()),
        }
    }

    pub fn build_routing_config(&self, preference: Option<Preference>) -> RoutingConfig {
        let with_evpn = self.exposures.is_some() && self.evpn.is_relevant(self.settings.method);
        RoutingConfig {
            bgp: self.ownership.get_bgp_settings(),
            preference,
            underlay: UnderlayRouting::new(
                &self.settings,
                self.layout_migration.list_speaker_layouts(),
                &self.ownership,
            ),
            evpn: with_evpn.then(|| self.evpn.clone()),
            ra_prefixes: self.ra_prefixes.clone(),
        }
    }
}
