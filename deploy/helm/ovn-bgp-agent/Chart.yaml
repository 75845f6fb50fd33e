apiVersion: v2
name: ovn-bgp-agent
description: Announces the addresses of an OVN cloud over BGP
version: 0.1.0
appVersion: 0.1.0
