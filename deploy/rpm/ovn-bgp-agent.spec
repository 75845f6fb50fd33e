# `cargo xtask package` defines `agent_version`, and `staged`, a tree of the finished files.
%global debug_package %{nil}
%global _build_id_links none

Name: ovn-bgp-agent
Epoch: 1
Version: %{agent_version}
Release: 1
Summary: Announces the addresses of an OVN cloud over BGP
License: Apache-2.0
Requires: /usr/bin/ovs-ofctl /usr/bin/vtysh
Requires(post): systemd
Obsoletes: python3-ovn-bgp-agent

%description
Reads OVN's database, wires the kernel and Open vSwitch, and has FRR announce
over BGP or EVPN each address that is reached through this node.

%install
cp -a %{staged}/. %{buildroot}

%post
systemd-sysusers ovn-bgp-agent.conf
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart ovn-bgp-agent.service
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now ovn-bgp-agent.service
fi

%files
%dir /etc/iproute2
%dir /etc/ovn-bgp-agent
%config(noreplace) /etc/ovn-bgp-agent/bgp-agent.conf
/usr/bin/ovn-bgp-agent
/usr/lib/systemd/system/ovn-bgp-agent.service
/usr/lib/sysusers.d/ovn-bgp-agent.conf
/usr/share/bash-completion/completions/ovn-bgp-agent
/usr/share/fish/vendor_completions.d/ovn-bgp-agent.fish
/usr/share/zsh/site-functions/_ovn-bgp-agent
/usr/share/ovn-bgp-agent
%doc /usr/share/doc/ovn-bgp-agent
%doc /usr/share/man/man1/ovn-bgp-agent*
