# A Prometheus rule file. The chart narrows the job selector to its own release.
groups:
  - name: azscaler
    rules:
      - alert: AzscalerNotActive
        expr: absent(azscaler_active{job="azscaler"} == 1)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No autoscaler is calling azscaler, so the cluster does not scale.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalernotactive
      - alert: AzscalerNoGroups
        expr: |-
          max by (namespace) (
            azscaler_active{job="azscaler"} == 1
            unless on (namespace, instance) azscaler_group_available{job="azscaler"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: azscaler manages no group.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalernogroups
      # A standby does not read Azure, so its gauges are left out here and below.
      - alert: AzscalerViewStale
        expr: |-
          max by (namespace) (
            azscaler_view_age_seconds{job="azscaler"} > 900
            and on (namespace, instance) azscaler_active{job="azscaler"} == 1
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A group has not been confirmed against Azure for over 15 minutes.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalerviewstale
      - alert: AzscalerGroupUnavailable
        expr: |-
          max by (namespace, group) (
            azscaler_group_available{job="azscaler"} == 0
            and on (namespace, instance) azscaler_active{job="azscaler"} == 1
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} cannot be read from Azure.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalergroupunavailable
      - alert: AzscalerGroupAtMaximum
        expr: |-
          max by (namespace, group) (
            azscaler_group_target_size{job="azscaler"} >= azscaler_group_max_size{job="azscaler"}
            and azscaler_group_max_size{job="azscaler"} > azscaler_group_min_size{job="azscaler"}
            and on (namespace, instance) azscaler_active{job="azscaler"} == 1
          )
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Group {{ $labels.group }} is at its maximum size.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalergroupatmaximum
      # A counter appears with its first failure already counted, which increase() alone would miss.
      - alert: AzscalerScaleUpFailing
        expr: |-
          sum by (namespace, group, cause) (
            increase(azscaler_group_failures_total{job="azscaler",action="grow",cause!="dry_run"}[15m]) > 0
            or azscaler_group_failures_total{job="azscaler",action="grow",cause!="dry_run"}
            unless last_over_time(azscaler_group_failures_total{job="azscaler",action="grow",cause!="dry_run"}[1h] offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} could not add machines ({{ $labels.cause }}).
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalerscaleupfailing
      - alert: AzscalerScaleDownFailing
        expr: |-
          sum by (namespace, group, cause) (
            increase(azscaler_group_failures_total{job="azscaler",action="remove",cause!="dry_run"}[15m]) > 0
            or azscaler_group_failures_total{job="azscaler",action="remove",cause!="dry_run"}
            unless last_over_time(azscaler_group_failures_total{job="azscaler",action="remove",cause!="dry_run"}[1h] offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} could not remove machines ({{ $labels.cause }}).
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalerscaledownfailing
      - alert: AzscalerAccessDenied
        expr: sum by (namespace, operation) (increase(azscaler_azure_requests_total{job="azscaler",result="permission"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Azure keeps denying {{ $labels.operation }}.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscaleraccessdenied
      - alert: AzscalerThrottled
        expr: sum by (namespace, operation) (increase(azscaler_azure_requests_total{job="azscaler",result="throttled"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Azure keeps throttling {{ $labels.operation }}.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalerthrottled
      - alert: AzscalerCleanupStuck
        expr: |-
          max by (namespace) (
            azscaler_pending_cleanups{job="azscaler"} > 0
            and on (namespace, instance) azscaler_active{job="azscaler"} == 1
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Resources of deleted VMs have been waiting for an hour to be deleted.
          runbook_url: https://github.com/azscaler/azscaler/blob/main/docs/troubleshooting.md#azscalercleanupstuck
