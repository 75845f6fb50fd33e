//! Policy rules.

use std::fmt;

use derive_more::Display;
use ipnet::IpNet;
use model::net::{Family, LinkName, TableId};

/// A policy rule at [our priority](Self::PRIORITY). Rules at any other are not observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub table: TableId,
    /// The Python agent leaves host bits in it. The kernel ignores them when it routes, and
    /// compares them when it deletes.
    pub to: IpNet,
    pub form: RuleForm,
    /// Its place in the kernel's list, which also tells identical rules apart.
    pub position: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuleForm {
    /// The destination is its only condition.
    Destination,
    /// It has no condition, and takes any route of the table but the default.
    WholeTable,
    Other,
}

impl Rule {
    pub const PRIORITY: u32 = 32000;

    /// A rule as it is once appended.
    pub fn new(table: TableId, to: IpNet) -> Self {
        Self { table, to, form: RuleForm::Destination, position: u32::MAX }
    }

    pub fn whole_table(table: TableId, family: Family) -> Self {
        Self { form: RuleForm::WholeTable, ..Self::new(table, family.default_prefix()) }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule to {} lookup {}", self.to, self.table)?;
        match self.form {
            RuleForm::WholeTable => f.write_str(" suppress_prefixlength 0"),
            RuleForm::Destination | RuleForm::Other => Ok(()),
        }
    }
}

/// A rule that keeps what comes in on a link from reaching the main table. It follows the kernel's
/// rule for VRFs, and has [our protocol](super::OUR_PROTOCOL).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{family} rule iif {link} unreachable")]
pub struct Isolation {
    pub link: LinkName,
    pub family: Family,
}

impl Isolation {
    pub const PRIORITY: u32 = 2000;
}
