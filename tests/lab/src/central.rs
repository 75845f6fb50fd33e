//! OVN's central services. They run on the leaf, which every node can reach.

use anyhow::Result;
use serde_json::json;

use crate::leaf::LEAF_ADDRESS;
use crate::{Database, Host, Process, ovsdb_map};

pub(crate) const NB_PORT: u16 = 6641;
pub(crate) const SB_PORT: u16 = 6642;

pub struct Central {
    pub nb: Database,
    pub sb: Database,
    /// Not started in a light lab.
    pub northd: Process,
}

impl Central {
    pub(crate) fn start(host: &Host, light: bool) -> Result<Self> {
        let serve = |name, short: &str, port| {
            let schema = format!("/usr/share/ovn/ovn-{short}.ovsschema");
            let listener = Some(format!("ptcp:{port}:{LEAF_ADDRESS}"));
            Database::start(host, name, &schema, &format!("/run/ovn/ovn{short}_db"), listener)
        };
        let nb = serve("OVN_Northbound", "nb", NB_PORT)?;
        let sb = serve("OVN_Southbound", "sb", SB_PORT)?;
        let bfd = [("bfd-min-rx", "1000"), ("bfd-min-tx", "100"), ("bfd-mult", "3")];
        let options = ovsdb_map(bfd.into_iter().chain([("ignore_lsp_down", "false")]));
        nb.transact([json!({"op": "insert", "table": "NB_Global", "row": {"options": options}})])?;
        sb.transact([json!({"op": "insert", "table": "SB_Global", "row": {}})])?;
        let northd = Process::new(host, "ovn-northd", ["ovn-northd", "--pidfile"]);
        if !light {
            northd.start()?;
        }
        Ok(Self { nb, sb, northd })
    }
}
