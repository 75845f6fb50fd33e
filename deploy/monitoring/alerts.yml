# What to do about each alert is in the runbook in docs/guides/operating.md.
groups:
  - name: ovn-bgp-agent
    rules:
      - alert: OvnBgpAgentDown
        expr: up{job=~".*ovn-bgp-agent.*"} == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer, so its routes no longer follow the cloud."
      - alert: OvnBgpAgentRestarting
        expr: changes(ovn_bgp_agent_start_time_seconds[30m]) > 3
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} keeps restarting."
      - alert: OvnBgpAgentNotReady
        expr: ovn_bgp_agent_ready == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} is not ready."
      - alert: OvnBgpAgentDatabaseAway
        expr: ovn_bgp_agent_database_connected == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no current copy of the {{ $labels.database }} database."
      - alert: OvnBgpAgentFrrNotConfigured
        expr: ovn_bgp_agent_frr_configured == 0 or ovn_bgp_agent_frr_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "FRR on {{ $labels.instance }} is down, or lacks the agent's configuration."
      - alert: OvnBgpAgentNotDelivering
        expr: ovn_bgp_agent_delivering == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} announces prefixes whose packets it cannot deliver."
      - alert: OvnBgpAgentNoPeer
        expr: ovn_bgp_agent_bgp_peers{state="established"} == 0 and ignoring (state) ovn_bgp_agent_frr_up == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no BGP session."
      - alert: OvnBgpAgentPrefixesStuck
        expr: ovn_bgp_agent_prefixes{state=~"waiting|held_back|missing_from_frr|not_sent|lingering"} > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has prefixes that are {{ $labels.state }}."
      - alert: OvnBgpAgentBadRows
        expr: ovn_bgp_agent_skips{fault="true"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} skips rows of OVN: {{ $labels.reason }}."
      - alert: OvnBgpAgentFighting
        expr: increase(ovn_bgp_agent_repairs_total[15m]) > 10
        labels:
          severity: warning
        annotations:
          summary: "Something keeps changing the agent's objects on {{ $labels.instance }}."
      - alert: OvnBgpAgentReloadFailed
        expr: ovn_bgp_agent_config_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The configuration on {{ $labels.instance }} is bad, and the next start will fail."
