//! The Southbound database of a light lab: ovn-northd fills it, and this plays ovn-controller.

use anyhow::Result;
use serde_json::{Value, json};

use super::Cloud;
use crate::{Node, wait_until};

impl Cloud {
    /// Makes a light lab fit for the Southbound drivers. Call it before any port is bound.
    pub fn serve_southbound(&self) -> Result<()> {
        for node in &self.nodes {
            let encap = json!({"type": "geneve", "ip": node.address, "chassis_name": node.chassis});
            let chassis = json!({
                "name": node.chassis,
                "hostname": node.hostname,
                "encaps": ["named-uuid", "encap"],
            });
            self.central.sb.transact([
                json!({"op": "insert", "table": "Encap", "uuid-name": "encap", "row": encap}),
                json!({"op": "insert", "table": "Chassis", "row": chassis}),
            ])?;
        }
        self.central.northd.start()
    }

    /// Binds a port to a node, or to none, where no ovn-controller runs to do it.
    pub(super) fn claim(&self, port: &str, node: Option<&Node>) -> Result<()> {
        if !(self.light && self.central.northd.is_running()) {
            return Ok(());
        }
        let sb = &self.central.sb;
        let row = |node: &Node| sb.get("Chassis", json!(["name", "==", node.chassis]), "_uuid");
        let chassis: Vec<Value> = node.into_iter().map(row).collect::<Result<_>>()?;
        let named = json!(["logical_port", "==", port]);
        if node.is_some() {
            wait_until(|| sb.get("Port_Binding", named.clone(), "_uuid"))?;
        }
        let row = json!({"chassis": ["set", chassis], "up": node.is_some()});
        sb.transact([
            json!({"op": "update", "table": "Port_Binding", "where": [named], "row": row}),
        ])?;
        Ok(())
    }
}
