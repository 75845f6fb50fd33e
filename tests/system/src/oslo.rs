//! Reading configuration, compared with the real oslo.config and the Python agent's declarations.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use config::{Args, Config, Environment};
use fastrand::Rng;
use lab::command::Run;
use lab::{Agent, runner::PYTHON_PATH};
use model::settings::TenantExposure;
use serde_json::json;

use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(generated_configurations_mean_the_same_to_both_agents)];

const CASES: u64 = 400;

/// Prints, for each case, every option's value as text, or null if the case is refused.
const ORACLE: &str = "
import json, os, sys
from oslo_config import cfg
from oslo_log import log
from ovn_bgp_agent import config
config.register_opts()
def text(value: object) -> str:
    if isinstance(value, list):
        return ','.join(filter(None, value))
    return str(value).lower() if isinstance(value, bool) else '' if value is None else str(value)
def read(arguments: list[str], variables: dict[str, str]) -> dict[str, str] | None:
    os.environ.clear()
    os.environ.update(variables)
    conf = cfg.CONF
    conf.reset()
    try:
        config.init(arguments, prog='ovn-bgp-agent')
        groups = {'DEFAULT': conf, 'ovn': conf.ovn, 'local_ovn_cluster': conf.local_ovn_cluster}
        values = {f'{name}.{key}': text(group[key]) for name, group in groups.items() for key in group}
    except (cfg.Error, SystemExit):
        return None
    values['DEFAULT.log_file'] = text(log._get_log_file_path(conf, 'ovn-bgp-agent'))
    values['DEFAULT.syslog_log_facility'] = text(log._find_facility(conf.syslog_log_facility) >> 3)
    return values
json.dump([read(*case) for case in json.load(open(sys.argv[1]))], sys.stdout)
";

type Values = BTreeMap<String, String>;

const BOOLEANS: &[&str] = &["true", "False", "YES", "no", "on", "Off", "1", "0"];
const SECONDS: &[&str] = &["1", "015", "+20", "999_999", "${bgp_vrf_table_id}0"];
const REMOTES: &[&str] =
    &["tcp:192.0.2.1:6641", "ssl:a.example:1,ssl:[2001:db8::1]:2", "unix:/run/${bgp_nic}.sock"];
const PATHS: &[&str] = &[
    "/a/b",
    "a b",
    "a=b:c",
    "a#b;c",
    "/$bgp_vrf/x",
    "${bgp_AS}.pem",
    "a${bgp_router_id}",
    "$$a",
    r"\$a",
    "a$",
    "$1",
    "${a",
    "${local_ovn_cluster.bgp_chassis_id}",
    "it's",
    "'a\"",
    "é",
];

/// Options, as `section.key`, and values that both agents take for them.
const OPTIONS: &[(&str, &[&str])] = &[
    (
        "DEFAULT.debug DEFAULT.use_json DEFAULT.use_stderr DEFAULT.use_syslog DEFAULT.use_journal \
         DEFAULT.expose_tenant_networks DEFAULT.clear_vrf_routes_on_startup DEFAULT.delete_vrf_on_disconnect \
         DEFAULT.require_snat_disabled_for_tenant_networks",
        BOOLEANS,
    ),
    (
        "DEFAULT.reconcile_interval DEFAULT.frr_reconcile_interval DEFAULT.ovsdb_connection_timeout",
        SECONDS,
    ),
    (
        "DEFAULT.ovsdb_connection ovn.ovn_nb_connection ovn.ovn_sb_connection DEFAULT.ovn_nb_connection \
         DEFAULT.ovn_sb_connection local_ovn_cluster.ovn_nb_connection",
        REMOTES,
    ),
    (
        "DEFAULT.log_file DEFAULT.logfile DEFAULT.log_dir DEFAULT.logdir ovn.ovn_nb_ca_cert DEFAULT.ovn_nb_ca_cert \
         ovn.ovn_sb_ca_cert ovn.ovn_nb_private_key ovn.ovn_sb_private_key ovn.ovn_nb_certificate \
         ovn.ovn_sb_certificate DEFAULT.ovn_sb_certificate DEFAULT.unknown ovn.debug other.driver",
        PATHS,
    ),
    ("DEFAULT.driver", &["nb_ovn_bgp_driver", "ovn_bgp_driver", "ovn_stretched_l2_bgp_driver"]),
    ("DEFAULT.advertisement_method_tenant_networks", &["host", "subnet"]),
    ("DEFAULT.bgp_AS DEFAULT.bgp_vrf_table_id DEFAULT.evpn_udp_dstport", &["7", "65001"]),
    ("DEFAULT.bgp_router_id DEFAULT.evpn_local_ip", &["192.0.2.7"]),
    ("DEFAULT.bgp_nic DEFAULT.evpn_nic local_ovn_cluster.bgp_chassis_id", &["nic0", "n$bgp_AS"]),
    ("DEFAULT.bgp_vrf", &["vrf0", "v${bgp_AS}x"]),
    ("DEFAULT.syslog_log_facility", &["LOG_DAEMON", "local5", "Syslog"]),
    (
        "DEFAULT.address_scopes local_ovn_cluster.external_nics",
        &["", "a", "a , b,,", "a,\n  b,\n\tc", "\n a"],
    ),
    ("local_ovn_cluster.peer_ips", &["192.0.2.1, 2001:db8::1"]),
    ("local_ovn_cluster.provider_networks_pool_prefixes", &["10.0.0.0/8,2001:db8::/32"]),
];

/// Lines that both agents refuse, unless a later source overrides them.
const FAULTS: &[&str] = &[
    "no separator",
    "= 1",
    "[open",
    "[]",
    "\n  indented = 1",
    "use_stderr = maybe",
    "use_stderr =",
    "reconcile_interval = 1.5",
    "evpn_udp_dstport = 70000",
    "evpn_local_ip = x",
    "ovn_nb_certificate = $unknown",
    "ovsdb_connection = unix:/$bgp_nic.sock",
    "use_stderr = true # note",
];

const FILES: &[&str] = &[
    "a.ini",
    "b.ini",
    "d/10.conf",
    "d/9.conf",
    "d/.hidden.conf",
    "d/other.ini",
    ".bgp-agent/bgp-agent.conf",
    "bgp-agent.conf",
    "ovn-bgp-agent.conf",
    "bgp-agent.conf.d/z.conf",
    "ovn-bgp-agent.conf.d/a.conf",
];

const SOURCES: &[&str] = &["--config-file ~/a.ini", "--config-file=~/b.ini", "--config-dir ~/d"];

const FLAGS: &[&str] = &[
    "-d",
    "--nodebug",
    "--use-sys",
    "--nouse-syslog",
    "--use-journal",
    "--use-json",
    "--log-file=f",
    "--log-dir /d",
    "--syslog-log-facility LOG_LOCAL1",
];

fn generated_configurations_mean_the_same_to_both_agents(_: &Agent) -> Result<()> {
    let cases: Vec<Case> = (0..CASES).map(Case::generate).collect::<Result<_>>()?;
    let inputs: Vec<_> = cases.iter().map(|case| json!([case.arguments, case.variables])).collect();
    let inputs_path = "/tmp/oslo/cases.json";
    fs::write(inputs_path, serde_json::to_string(&inputs)?)?;
    let mut oracle = Command::new("python3");
    oracle.env("PYTHONPATH", PYTHON_PATH).args(["-B", "-c", ORACLE, inputs_path]);
    let answers: Vec<Option<Values>> = serde_json::from_str(&oracle.read()?)?;

    let accepted = answers.iter().flatten().count();
    ensure!(answers.len() == cases.len(), "oslo.config skipped cases");
    ensure!(
        (200..380).contains(&accepted),
        "{accepted} of {CASES} cases are valid, which is too one-sided"
    );
    for (case, theirs) in cases.iter().zip(answers) {
        match (case.load(), theirs) {
            (Err(_), None) => {}
            (Ok(ours), Some(theirs)) => {
                for (name, value) in values(&ours) {
                    let expected = theirs.get(&name);
                    ensure!(
                        expected == Some(&value),
                        "{name} is {value:?}, not {expected:?}, in {case:#?}"
                    );
                }
            }
            (Ok(_), None) => bail!("only oslo.config refuses {case:#?}"),
            (Err(error), Some(_)) => bail!("only we refuse {case:#?}\n{error}"),
        }
    }
    println!("{accepted} of {CASES} cases gave equal values, and both refused the rest");
    Ok(())
}

/// A home directory full of files, with a command line and an environment.
#[derive(Debug)]
struct Case {
    home: PathBuf,
    files: BTreeMap<&'static str, String>,
    arguments: Vec<&'static str>,
    variables: BTreeMap<String, String>,
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// A section, a key and a value.
fn setting(rng: &mut Rng) -> (&'static str, &'static str, &'static str) {
    let all = OPTIONS.iter().flat_map(|&(names, values)| {
        let places = names.split(' ').filter_map(|name| name.split_once('.'));
        places.map(move |(section, key)| (section, key, values))
    });
    let (section, key, values) = pick(rng, &all.collect::<Vec<_>>());
    (section, key, pick(rng, values))
}

fn file(rng: &mut Rng) -> String {
    let mut text = String::new();
    for _ in 0..rng.usize(..12) {
        let (section, key, value) = setting(rng);
        let section = if rng.bool() { section.to_uppercase() } else { section.into() };
        let separator = pick(rng, &["=", " = ", ": ", "\t=  "]);
        let quote = if value.contains('\n') { "" } else { pick(rng, &["", "", "\"", "'"]) };
        let end = pick(rng, &["\n", " \n", "\n\n", "\n# debug = true\n", "\n; note\n"]);
        text += &format!("[{section}]\n{key}{separator}{quote}{value}{quote}{end}");
    }
    if rng.u8(..20) == 0 {
        text += &format!("[DEFAULT]\n{}\n", pick(rng, FAULTS));
    }
    text.replace('\n', pick(rng, &["\n", "\n", "\r\n", "\r"]))
}

impl Case {
    fn generate(seed: u64) -> Result<Self> {
        let rng = &mut Rng::with_seed(seed);
        let home = PathBuf::from(format!("/tmp/oslo/{seed}"));
        let mut case = Self {
            variables: BTreeMap::from([("HOME".into(), home.display().to_string())]),
            arguments: Vec::new(),
            files: BTreeMap::new(),
            home,
        };
        // Our flags always win. Those of oslo.config lose to a file named after them, and to a
        // variable if a file sets the option too, so flags come last and never meet variables.
        let (flags, variables) = pick(rng, &[(0, 0), (3, 0), (0, 3)]);
        for (words, count) in [(SOURCES, rng.usize(..4)), (FLAGS, flags)] {
            case.arguments.extend((0..count).flat_map(|_| pick(rng, words).split(' ')));
        }
        for _ in 0..variables {
            let (section, key, value) = setting(rng);
            case.variables.insert(format!("OS_{section}__{key}").to_uppercase(), value.into());
        }
        for &name in FILES {
            if !name.contains("agent") || rng.bool() {
                case.files.insert(name, file(rng));
            }
        }
        for (name, text) in &case.files {
            let path = case.home.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&case.home))?;
            fs::write(path, text)?;
        }
        Ok(case)
    }

    fn load(&self) -> Result<Config> {
        let environment = Environment {
            variables: self.variables.clone(),
            home: Some(self.home.clone()),
            etc: "/etc".into(),
            program: "ovn-bgp-agent".into(),
        };
        Ok(config::load(&Args::parse_from(&self.arguments)?, &environment)?.config)
    }
}

/// Our values, under the names and in the notation of [`ORACLE`].
fn values(config: &Config) -> Values {
    fn list(items: impl IntoIterator<Item: ToString>) -> String {
        items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
    }
    let path = |path: &Path| path.display().to_string();
    let (logging, evpn, cluster) =
        (&config.logging, &config.settings.evpn, &config.settings.local_ovn);
    let (tenants, bgp) = (&config.settings.tenants, &config.settings.bgp);
    let mut values = Values::new();
    let mut put = |name: &str, value: &dyn ToString| values.insert(name.into(), value.to_string());
    put("DEFAULT.driver", &config.driver);
    put("DEFAULT.exposing_method", &config.method);
    put("DEFAULT.reconcile_interval", &config.reconcile_interval.as_secs());
    put("DEFAULT.frr_reconcile_interval", &config.frr_reconcile_interval.as_secs());
    put("DEFAULT.ovsdb_connection_timeout", &config.ovsdb_timeout.as_secs());
    put("DEFAULT.ovsdb_connection", &list(&config.ovsdb_connection));
    put("DEFAULT.clear_vrf_routes_on_startup", &config.clear_vrf_routes_on_startup);
    put("DEFAULT.expose_tenant_networks", &(tenants.exposure == TenantExposure::All));
    put(
        "DEFAULT.advertisement_method_tenant_networks",
        &format!("{:?}", tenants.advertisement).to_lowercase(),
    );
    put("DEFAULT.require_snat_disabled_for_tenant_networks", &tenants.require_snat_disabled);
    put("DEFAULT.address_scopes", &list(&tenants.address_scopes));
    put("DEFAULT.bgp_AS", &bgp.asn);
    put("DEFAULT.bgp_router_id", &list(bgp.router_id));
    put("DEFAULT.bgp_nic", &bgp.nic);
    put("DEFAULT.bgp_vrf", &bgp.vrf);
    put("DEFAULT.bgp_vrf_table_id", &bgp.vrf_table);
    put("DEFAULT.evpn_local_ip", &list(evpn.local_ip));
    put("DEFAULT.evpn_nic", &list(evpn.nic));
    put("DEFAULT.evpn_udp_dstport", &evpn.udp_port);
    put("DEFAULT.delete_vrf_on_disconnect", &evpn.delete_vrf_on_disconnect);
    put("DEFAULT.debug", &logging.debug);
    put("DEFAULT.use_json", &logging.json);
    put("DEFAULT.use_stderr", &logging.stderr);
    put("DEFAULT.use_syslog", &logging.syslog);
    put("DEFAULT.use_journal", &logging.journal);
    put("DEFAULT.syslog_log_facility", &logging.facility.code());
    put("DEFAULT.log_file", &list(logging.file.as_deref().map(path)));
    for (db, database) in [("nb", &config.northbound), ("sb", &config.southbound)] {
        put(&format!("ovn.ovn_{db}_connection"), &list(&database.remotes));
        put(&format!("ovn.ovn_{db}_private_key"), &path(&database.tls.private_key));
        put(&format!("ovn.ovn_{db}_certificate"), &path(&database.tls.certificate));
        put(&format!("ovn.ovn_{db}_ca_cert"), &path(&database.tls.ca_cert));
    }
    put("local_ovn_cluster.ovn_nb_connection", &list(&config.local_northbound));
    put("local_ovn_cluster.external_nics", &list(&cluster.external_nics));
    put("local_ovn_cluster.peer_ips", &list(&cluster.peer_ips));
    put("local_ovn_cluster.provider_networks_pool_prefixes", &list(&cluster.provider_prefixes));
    put("local_ovn_cluster.bgp_chassis_id", &cluster.chassis);
    values
}
