# promtool test rules alerts.test.yml
# The node `bad` must fire. The node `blip` has the same fault only briefly, and must not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="ovn-bgp-agent", instance="bad"}'
        values: 0x4
      - series: 'up{job="ovn-bgp-agent", instance="blip"}'
        values: 1x2 0 0
    alert_rule_test:
      - alertname: OvnBgpAgentDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: ovn-bgp-agent, instance: bad, severity: critical}
            exp_annotations:
              summary: "The agent on bad does not answer, so its routes no longer follow the cloud."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_start_time_seconds{instance="bad"}'
        values: 100+60x10
      - series: 'ovn_bgp_agent_start_time_seconds{instance="blip"}'
        values: 100 200 200x8
    alert_rule_test:
      - alertname: OvnBgpAgentRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "The agent on bad keeps restarting."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_ready{instance="bad"}'
        values: 0x11
      - series: 'ovn_bgp_agent_ready{instance="blip"}'
        values: 1x9 0 0
    alert_rule_test:
      - alertname: OvnBgpAgentNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "The agent on bad is not ready."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_database_connected{instance="bad", database="northbound"}'
        values: 0x3
      - series: 'ovn_bgp_agent_database_connected{instance="blip", database="northbound"}'
        values: 1x1 0 0
    alert_rule_test:
      - alertname: OvnBgpAgentDatabaseAway
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: bad, database: northbound, severity: critical}
            exp_annotations:
              summary: "bad has no current copy of the northbound database."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_frr_up{instance="bad"}'
        values: 0x3
      - series: 'ovn_bgp_agent_frr_up{instance="blip"}'
        values: 1x1 0 0
      - series: 'ovn_bgp_agent_frr_configured{instance="bad"}'
        values: 0x3
      - series: 'ovn_bgp_agent_frr_configured{instance="bare"}'
        values: 0x3
      - series: 'ovn_bgp_agent_frr_up{instance="bare"}'
        values: 1x3
    alert_rule_test:
      - alertname: OvnBgpAgentFrrNotConfigured
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: "FRR on bad is down, or lacks the agent's configuration."
          - exp_labels: {instance: bare, severity: critical}
            exp_annotations:
              summary: "FRR on bare is down, or lacks the agent's configuration."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_bgp_peers{instance="bad", state="established"}'
        values: 0x3
      - series: 'ovn_bgp_agent_bgp_peers{instance="blip", state="established"}'
        values: 2x1 0 0
      - series: 'ovn_bgp_agent_frr_up{instance="bad"}'
        values: 1x3
      - series: 'ovn_bgp_agent_frr_up{instance="blip"}'
        values: 1x3
      - series: 'ovn_bgp_agent_bgp_peers{instance="without-frr", state="established"}'
        values: 0x3
      - series: 'ovn_bgp_agent_frr_up{instance="without-frr"}'
        values: 0x3
    alert_rule_test:
      - alertname: OvnBgpAgentNoPeer
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: bad, state: established, severity: critical}
            exp_annotations:
              summary: "bad has no BGP session."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_prefixes{instance="bad", state="missing_from_frr"}'
        values: 3x6
      - series: 'ovn_bgp_agent_prefixes{instance="blip", state="missing_from_frr"}'
        values: 0x4 3 3
      - series: 'ovn_bgp_agent_prefixes{instance="bad", state="not_sent"}'
        values: 1x6
      - series: 'ovn_bgp_agent_prefixes{instance="good", state="announced"}'
        values: 9x6
    alert_rule_test:
      - alertname: OvnBgpAgentPrefixesStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, state: missing_from_frr, severity: critical}
            exp_annotations:
              summary: "bad has prefixes that are missing_from_frr."
          - exp_labels: {instance: bad, state: not_sent, severity: critical}
            exp_annotations:
              summary: "bad has prefixes that are not_sent."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_delivering{instance="bad"}'
        values: 0x2
      - series: 'ovn_bgp_agent_delivering{instance="blip"}'
        values: 1 1 0
    alert_rule_test:
      - alertname: OvnBgpAgentNotDelivering
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: "bad announces prefixes whose packets it cannot deliver."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_skips{instance="bad", fault="true", reason="near_miss"}'
        values: 1x16
      - series: 'ovn_bgp_agent_skips{instance="blip", fault="true", reason="near_miss"}'
        values: 0x14 1 1
      - series: 'ovn_bgp_agent_skips{instance="good", fault="false", reason="down"}'
        values: 9x16
    alert_rule_test:
      - alertname: OvnBgpAgentBadRows
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, fault: "true", reason: near_miss, severity: warning}
            exp_annotations:
              summary: "bad skips rows of OVN: near_miss."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_repairs_total{instance="bad"}'
        values: 0+2x10
      - series: 'ovn_bgp_agent_repairs_total{instance="blip"}'
        values: 0 1 2 2x7
    alert_rule_test:
      - alertname: OvnBgpAgentFighting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "Something keeps changing the agent's objects on bad."
  - interval: 1m
    input_series:
      - series: 'ovn_bgp_agent_config_reload_successful{instance="bad"}'
        values: 0x6
      - series: 'ovn_bgp_agent_config_reload_successful{instance="blip"}'
        values: 1x4 0 0
    alert_rule_test:
      - alertname: OvnBgpAgentReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "The configuration on bad is bad, and the next start will fail."
