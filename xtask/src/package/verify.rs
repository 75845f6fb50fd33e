//! Tries each way of installing, from outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lab::command::Run;
use lab::runner::install_packages;

use super::VERSION;
use super::files::UNIT;
use crate::system;
use crate::workspace::{self, AGENT, cargo};

pub fn run(deb: &Path, work: &Path) -> Result<()> {
    eprintln!("== the Helm chart");
    chart()?;

    eprintln!("== the .deb");
    let unpacked = work.join("unpacked");
    Command::new("dpkg-deb").arg("--extract").args([deb, &unpacked]).run()?;
    unit(&unpacked, work)?;
    system::run(&system::Args::packets_through(unpacked.join("usr/bin").join(AGENT)))?;

    eprintln!("== the last commit, by cargo install");
    let url = format!("file://{}", workspace::root().canonicalize()?.display());
    cargo("install --quiet --locked --git")
        .args([&url, AGENT, "--root"])
        .arg(work)
        .current_dir(work)
        .run()?;
    system::run(&system::Args::packets_through(work.join("bin").join(AGENT)))
}

fn chart() -> Result<()> {
    let chart = workspace::root().join("deploy/helm").join(AGENT);
    let described = fs::read_to_string(chart.join("Chart.yaml"))?;
    ensure!(
        described.contains(&format!("appVersion: {VERSION}\n")),
        "the chart is not {VERSION}'s"
    );
    let helm = |words: &str| Command::new("helm").args(words.split(' ')).arg(&chart).read();
    helm("lint --strict").context("this needs Helm 3 or later on the PATH")?;
    let rendered = helm(
        r#"template --set tlsSecret=ovn,hostPaths.ovn=/run/ovn,http.address=::1 --set-json config.DEFAULT={"bgp_AS":4200000001,"denied_prefixes":["10.0.0.0/8","fc00::/7"]}"#,
    )?;
    for line in
        ["bgp_AS = 4200000001", "denied_prefixes = 10.0.0.0/8,fc00::/7", "http_listen = [::1]:9750"]
    {
        ensure!(rendered.contains(line), "the chart's config lacks `{line}`:\n{rendered}");
    }
    Ok(())
}

fn unit(unpacked: &Path, work: &Path) -> Result<()> {
    install_packages(&["man-db", "procps", "systemd"])?;
    let (text, unit) =
        (fs::read_to_string(unpacked.join(UNIT))?, work.join("ovn-bgp-agent.service"));
    fs::write(&unit, text.replace("=/usr/bin/", &format!("={}/usr/bin/", unpacked.display())))?;
    let verified = Command::new("systemd-analyze")
        .arg("verify")
        .arg(&unit)
        .env("MANPATH", unpacked.join("usr/share/man"))
        .output()?;
    // An unknown key is only a warning.
    let warnings = String::from_utf8_lossy(&verified.stderr);
    ensure!(verified.status.success() && warnings.is_empty(), "the unit is faulty: {warnings}");
    Ok(())
}
