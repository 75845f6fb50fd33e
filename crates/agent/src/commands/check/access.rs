//! What the process must be allowed to do, find and reach.

use std::{env, path::Path};

use config::Config;
use ovsdb::{Remote, TlsFiles};
use planner::{
    dry_run::DryRun,
    object::{Change, Object},
};
use rustix::fs::{Access, AtFlags, CWD, accessat};

use crate::{
    commands::check::finding::{Finding, or_ok},
    daemon,
    daemon::host::Host,
};

const EXPIRY_WARNING_DAYS: i32 = 30;

/// With our capabilities, which a plain `access` would leave out.
fn may(access: Access, path: &Path) -> rustix::io::Result<()> {
    accessat(CWD, path, access, AtFlags::EACCESS)
}

pub fn check_rights(config: &Config, dry_run: &DryRun) -> Vec<Finding> {
    if let Some(problem) = daemon::find_missing_privilege() {
        return vec![Finding::from_problem("capabilities", problem, "run as root")];
    }
    let mut findings = vec![Finding::ok("capabilities", "CAP_NET_ADMIN")];
    let added = || dry_run.changes.iter().map(Change::object);
    let sysctl = config.sysctl_directory.join("net/ipv4/conf/all/proxy_arp");
    if let Err(error) = may(Access::WRITE_OK, &sysctl) {
        let remedy = "mount the node's /proc/sys/net writable; see sysctl_directory";
        let needed = added().any(|object| matches!(object, Object::Sysctl(_)));
        let message = format!("{} cannot be written: {error}", sysctl.display());
        findings.push(
            Finding::fault("files", "sysctl_read_only", message, remedy)
                .downgrade_to_warning_if(!needed),
        );
    }
    if added().any(|object| matches!(object, Object::TableName(_))) {
        let file = dataplane::rt_tables_path();
        let nearest = file.ancestors().find(|path| path.exists()).unwrap_or(&file);
        if let Err(error) = may(Access::WRITE_OK, nearest) {
            let message = format!("{} cannot be written: {error}", file.display());
            let remedy = "let the agent's user write it, or the bridges' tables have no names";
            findings.push(
                Finding::fault("files", "rt_tables_read_only", message, remedy)
                    .downgrade_to_warning_if(true),
            );
        }
    }
    findings
}

pub fn check_programs(config: &Config) -> Vec<Finding> {
    let for_stations = (config.settings.method.uses_local_ovn()).then_some("ovs-appctl");
    let needed: Vec<_> = ["vtysh", "ovs-ofctl"].into_iter().chain(for_stations).collect();
    let path = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let runs = |file: &Path| file.is_file() && may(Access::EXEC_OK, file).is_ok();
    let missing = needed.iter().filter(|it| !env::split_paths(&path).any(|at| runs(&at.join(it))));
    let fault = |program| {
        Finding::fault(
            "programs",
            "program_missing",
            format!("{program} is not on the PATH"),
            "install it, or set PATH",
        )
    };
    or_ok(missing.map(fault).collect(), "programs", needed.join(", "))
}

pub fn check_sockets(host: &Host) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, status) in host.databases.statuses() {
        let option = match name {
            "vswitch" => "ovsdb_connection",
            "northbound" => "[ovn] ovn_nb_connection",
            _ => "[ovn] ovn_sb_connection",
        };
        let remedy = format!("see that the server runs, and that {option} leads to it");
        findings.push(match status.remote {
            Some(remote) => Finding::ok("sockets", format!("the {name} database at {remote}")),
            None => {
                let cause = status.error.as_deref().unwrap_or("no server has sent it");
                Finding::fault(
                    "sockets",
                    "database_disconnected",
                    format!("the {name} database: {cause}"),
                    &remedy,
                )
            }
        });
    }
    let remedy = "start ovs-vswitchd, and let the agent's user open its sockets";
    let unread = host.list_read_errors().map(|it| Finding::from_problem("sockets", it, remedy));
    findings.extend(unread);
    let read = host.node.observed().list_dumped_bridges().into_iter();
    findings.extend(read.map(|bridge| Finding::ok("sockets", format!("the flows of {bridge}"))));
    findings
}

pub fn check_certificates(config: &Config, host: &Host) -> Vec<Finding> {
    let (remotes, tls) = host.databases.servers();
    let local = config.local_northbound.iter().filter(|_| config.settings.method.uses_local_ovn());
    let mut used = Vec::from_iter(remotes.iter().flatten().any(Remote::is_ssl).then_some(tls));
    used.extend(local.filter(|remote| remote.is_ssl()).map(|_| &config.northbound.tls));
    used.dedup();
    or_ok(used.into_iter().flat_map(validity).collect(), "certificates", "no remote uses TLS")
}

fn validity(files: &TlsFiles) -> Vec<Finding> {
    const SUBJECT: &str = "certificates";
    let judge = |(path, days): (&Path, i32)| {
        let path = path.display();
        let message = match days {
            ..0 => format!("{path} has expired, or is not valid yet"),
            _ => format!("{path} is valid for {days} more days"),
        };
        match days {
            ..0 => Finding::fault(
                SUBJECT,
                "certificate_invalid",
                message,
                "renew it, or set this node's clock right",
            ),
            0..EXPIRY_WARNING_DAYS => Finding::fault(
                SUBJECT,
                "certificate_expiring",
                message,
                "renew it; no restart is needed",
            )
            .downgrade_to_warning_if(true),
            _ => Finding::ok(SUBJECT, message),
        }
    };
    match ovsdb::read_validity_days(files) {
        Ok(left) => left.map(judge).into(),
        Err(cause) => {
            let remedy = "the [ovn] options must name readable PEM files, and the key must be the \
                          certificate's and have no passphrase";
            vec![Finding::fault(SUBJECT, "certificate_unreadable", cause, remedy)]
        }
    }
}
