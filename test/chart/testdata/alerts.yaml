# Cases for the alerts. Series have one sample a minute, in promtool's notation. Replica a leads and b stands by, unless
# a case gives azscaler_active itself. "firing" lists every alert at each time, with the labels that tell it apart.
- name: a healthy leader, and a standby with an old view
  series:
    azscaler_view_age_seconds{instance="a"}: 30x120
    azscaler_view_age_seconds{instance="b"}: 0+60x120
    azscaler_group_available{instance="b",group="g"}: "0x120"
    azscaler_pending_cleanups{instance="b"}: 2x120
    azscaler_group_target_size{instance="b",group="g"}: 5x120
    azscaler_group_min_size{instance="b",group="g"}: "0x120"
    azscaler_group_max_size{instance="b",group="g"}: 5x120
    azscaler_azure_requests_total{instance="a",operation="list skus",result="ok"}: 0+1x120
  firing: {2h: []}

- name: the leader stops, and nobody takes over
  series:
    azscaler_active{instance="a"}: 1x10 0x110
  firing:
    20m: []
    30m: ['alertname="AzscalerNotActive"']

- name: discovery matches nothing
  series:
    azscaler_group_available{instance="a",group="g"}: 1x10 stale
  firing:
    20m: []
    30m: ['alertname="AzscalerNoGroups"']

- name: Azure cannot be read
  series:
    azscaler_group_available{instance="a",group="g"}: 0x60 1x60
    azscaler_view_age_seconds{instance="a"}: 0+60x60 0x60
  firing:
    5m: []
    15m: ['alertname="AzscalerGroupUnavailable",group="g"']
    30m: ['alertname="AzscalerGroupUnavailable",group="g"', 'alertname="AzscalerViewStale"']
    70m: []

- name: one group is full, and one has a fixed size
  series:
    azscaler_group_target_size{instance="a",group="g"}: 5x120
    azscaler_group_min_size{instance="a",group="g"}: "0x120"
    azscaler_group_max_size{instance="a",group="g"}: 5x120
    azscaler_group_target_size{instance="a",group="fixed"}: 3x120
    azscaler_group_min_size{instance="a",group="fixed"}: 3x120
    azscaler_group_max_size{instance="a",group="fixed"}: 3x120
  firing:
    20m: []
    40m: ['alertname="AzscalerGroupAtMaximum",group="g"']

- name: a first failure counts, is forgotten, and a second counts too
  series:
    azscaler_group_failures_total{instance="a",group="g",action="grow",cause="quota"}: _x10 3x50 4x60
    azscaler_group_failures_total{instance="a",group="g",action="remove",cause="blocked"}: _x40 1x80
    azscaler_group_failures_total{instance="a",group="g",action="grow",cause="dry_run"}: 0+1x120
  firing:
    5m: []
    12m: ['alertname="AzscalerScaleUpFailing",group="g",cause="quota"']
    30m: []
    45m: ['alertname="AzscalerScaleDownFailing",group="g",cause="blocked"']
    65m: ['alertname="AzscalerScaleUpFailing",group="g",cause="quota"']
    90m: []

- name: refusals matter once they last
  series:
    azscaler_azure_requests_total{instance="a",operation="list skus",result="permission"}: 0+1x120
    azscaler_azure_requests_total{instance="a",operation="list disks",result="throttled"}: 0+1x120
    azscaler_azure_requests_total{instance="a",operation="list usages",result="throttled"}: 0x10 5x110
  firing:
    12m: []
    20m: ['alertname="AzscalerAccessDenied",operation="list skus"', 'alertname="AzscalerThrottled",operation="list disks"']

- name: a clean-up never ends
  series:
    azscaler_pending_cleanups{instance="a"}: 1x120
  firing:
    50m: []
    70m: ['alertname="AzscalerCleanupStuck"']
