image:
  # An image built from the project's Containerfile.
  repository: ovn-bgp-agent
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's options, by section. A list becomes a comma-separated value. Quote a dotted AS number.
config:
  DEFAULT:
    driver: ovn_bgp_driver
    bgp_AS: 64999
    ovsdb_connection: unix:/run/openvswitch/db.sock
    # The VLANs of your provider networks; flat ones need no entry.
    # provider_vlan_ranges: ["physnet1:100:199"]

# A secret with tls.key, tls.crt and ca.crt, for `ssl:` remotes.
tlsSecret: ""

# Where health and metrics are served, on the node's own network.
http:
  address: 127.0.0.1
  port: 9750

# Where the node keeps these.
hostPaths:
  openvswitch: /run/openvswitch
  frr: /run/frr
  iproute2: /etc/iproute2
  # The node-local OVN's sockets, for `exposing_method: ovn`.
  ovn: ""

maxUnavailable: 1
minReadySeconds: 10
priorityClassName: system-node-critical
nodeSelector:
  openvswitch: enabled
tolerations: []
podAnnotations: {}
# On SELinux nodes, a type that may use the node's sockets, such as `type: spc_t`.
seLinuxOptions: {}
resources:
  requests:
    cpu: 10m
    memory: 64Mi
