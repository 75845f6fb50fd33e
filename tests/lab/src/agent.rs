//! Which agent to run on a node, and with what configuration.

use std::str::FromStr;

use crate::runner::{FIRST_RELEASE, PYTHON_PATH};
use crate::wait::raise_default_timeout;

/// As released, the Python agent's Northbound driver swaps its still empty map of routing tables
/// for a throw-away one, and then announces nothing. A map that never looks empty is kept.
const PYTHON_LAUNCHER: &str = "
from ovn_bgp_agent.cmd.agent import start
from ovn_bgp_agent.drivers.openstack.nb_ovn_bgp_driver import NBOVNBGPDriver
Tables = type('Tables', (dict,), {'__bool__': lambda _: True})
NBOVNBGPDriver.ovn_routing_tables = property(
    lambda self: self._tables, lambda self, new: setattr(self, '_tables', Tables(new)))
start()
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Northbound,
    Southbound,
    StretchedL2,
    Evpn,
}

impl Driver {
    /// Its value for the `driver` option.
    pub fn name(self) -> &'static str {
        match self {
            Self::Northbound => "nb_ovn_bgp_driver",
            Self::Southbound => "ovn_bgp_driver",
            Self::StretchedL2 => "ovn_stretched_l2_bgp_driver",
            Self::Evpn => "ovn_evpn_driver",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Classic,
    Compact,
}

impl Layout {
    pub const BOTH: [Self; 2] = [Self::Classic, Self::Compact];

    /// Its value for the `kernel_layout` option.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Compact => "compact",
        }
    }
}

impl FromStr for Layout {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::BOTH.into_iter().find(|it| it.name() == name).ok_or("it is classic or compact")
    }
}

/// A command line and a configuration file. Both agents take the same.
#[derive(Clone, Debug)]
pub struct Agent {
    pub(crate) program: Vec<String>,
    pub(crate) config: String,
    /// What [`Self::driver`] last set.
    pub driver: Driver,
    /// What [`Self::layout`] last set.
    pub layout: Layout,
}

impl Agent {
    /// Where a node keeps the file.
    pub const CONFIG: &str = "/run/bgp-agent.conf";

    /// Any program, to which `--config-file` is added.
    pub fn program(program: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (program, driver) = (program.into_iter().map(Into::into).collect(), Driver::Northbound);
        Self { program, config: String::new(), driver, layout: Layout::Classic }
            .set_in("agent", "root_helper", "env")
            .set("ovsdb_connection", "unix:/run/openvswitch/db.sock")
            .set("bgp_AS", "64999")
            .set("provider_vlan_ranges", "all")
            .driver(driver)
    }

    /// This project's agent, which the job must share under its own name.
    pub fn ours() -> Self {
        Self::program(["ovn-bgp-agent"])
    }

    /// OpenStack's Python agent 7.0.0. It can take a minute to start in a guest, so waits get longer.
    pub fn python() -> Self {
        raise_default_timeout(180);
        Self::program([
            "env",
            &format!("PYTHONPATH={PYTHON_PATH}"),
            "python3",
            "-c",
            PYTHON_LAUNCHER,
        ])
    }

    /// A copy that runs release 0.1.0, which the job must share as [`FIRST_RELEASE`].
    pub fn with_first_release(&self) -> Self {
        Self { program: vec![FIRST_RELEASE.to_owned()], ..self.clone() }
    }

    pub fn is_python(&self) -> bool {
        self.program.iter().any(|word| word == PYTHON_LAUNCHER)
    }

    pub fn driver(&self, driver: Driver) -> Self {
        Self { driver, ..self.set("driver", driver.name()) }
    }

    pub fn layout(&self, layout: Layout) -> Self {
        Self { layout, ..self.set("kernel_layout", layout.name()) }
    }

    /// A copy that is started through another program, such as `setpriv`.
    pub fn under(&self, wrapper: &[&str]) -> Self {
        let wrapper = wrapper.iter().map(|&word| word.to_owned());
        Self { program: wrapper.chain(self.program.clone()).collect(), ..self.clone() }
    }

    /// A copy with this configuration and no other.
    pub fn with_file(&self, config: String) -> Self {
        Self { config, ..self.clone() }
    }

    /// A copy with an option of `[DEFAULT]` set.
    pub fn set(&self, key: &str, value: &str) -> Self {
        self.set_in("DEFAULT", key, value)
    }

    pub fn set_in(&self, section: &str, key: &str, value: &str) -> Self {
        let config = format!("{}[{section}]\n{key} = {value}\n", self.config);
        Self { config, ..self.clone() }
    }
}
