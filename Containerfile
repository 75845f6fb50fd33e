ARG BUILDER=rust:1.100-trixie
ARG BASE=debian:trixie-slim

FROM ${BUILDER} AS build
COPY . /source
RUN cargo install --locked --path /source/crates/agent --root /installed

FROM ${BASE}
# For vtysh, ovs-ofctl and ovs-appctl. The daemons that they talk to are the node's.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends frr openvswitch-common \
    && rm -rf /var/lib/apt/lists/* \
    && mkdir -p /etc/iproute2 /etc/ovn-bgp-agent
COPY --from=build /installed/bin/ovn-bgp-agent /usr/bin/
ENTRYPOINT ["ovn-bgp-agent", "--config-dir", "/etc/ovn-bgp-agent"]
