//! Finds a running Python agent, which takes no lock that we could see.

use std::{fs, io, path::Path};

use crate::commands::check::finding::Finding;

pub fn examine() -> Finding {
    const SUBJECT: &str = "python agent";
    match find() {
        Ok(None) => Finding::ok(SUBJECT, "none among the processes that can be seen from here"),
        Ok(Some(pid)) => {
            let remedy = "stop and disable it before this agent starts; `plan` is safe beside it";
            Finding::fault(
                SUBJECT,
                "python_agent_running",
                format!("it runs as process {pid}"),
                remedy,
            )
        }
        Err(error) => {
            let message = format!("the processes cannot be listed: {error}");
            Finding::fault(SUBJECT, "processes_unreadable", message, "mount /proc")
                .downgrade_to_warning_if(true)
        }
    }
}

/// One in another network namespace serves another node. One whose namespace is hidden counts.
pub fn find() -> io::Result<Option<u32>> {
    let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let ours = network("self");
    let pids = fs::read_dir("/proc")?.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    let is_agent = |pid: &u32| {
        let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        is_agent(&String::from_utf8_lossy(&line))
            && network(&pid.to_string()).is_none_or(|theirs| Some(theirs) == ours)
    };
    Ok(pids.filter(is_agent).min())
}

/// A Python interpreter whose script, module or inline code starts the agent.
fn is_agent(command_line: &str) -> bool {
    fn name(path: &str) -> &str {
        Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
    let mut words = command_line.split('\0');
    words.next().is_some_and(|program| name(program).contains("python"))
        && words.find(|word| !word.starts_with('-')).is_some_and(|script| {
            name(script) == "ovn-bgp-agent" || script.contains("ovn_bgp_agent.cmd.agent")
        })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_python_running_the_agent_itself_counts() {
        for (line, expected) in [
            ("/usr/bin/python3 /usr/bin/ovn-bgp-agent --config-dir /etc/ovn-bgp-agent", true),
            ("/usr/libexec/platform-python -s /usr/bin/ovn-bgp-agent", true),
            ("/var/lib/kolla/venv/bin/python3.12 -m ovn_bgp_agent.cmd.agent", true),
            ("/usr/bin/ovn-bgp-agent check", false),
            ("python3 /usr/bin/privsep-helper --config-dir /etc/ovn-bgp-agent", false),
            ("python3 /usr/bin/podman-compose restart ovn-bgp-agent", false),
            ("", false),
        ] {
            assert_eq!(super::is_agent(&line.replace(' ', "\0")), expected, "{line}");
        }
    }
}
