# Spot first. When Azure has no Spot capacity, the autoscaler backs that group off
# and grows the on-demand one. Pods must tolerate any taint on the Spot nodes.
azscaler:
  image: registry.example.com/azscaler:v0.1.0

autoscalingGroups:
  - {name: spot, minSize: 0, maxSize: 50}
  - {name: ondemand, minSize: 0, maxSize: 50}

extraArgs:
  expander: priority,least-waste
# The highest number wins. The entries are regular expressions for group names.
expanderPriorities:
  20: ["^spot$"]
  10: [".*"]

azureSubscriptionID: 00000000-0000-0000-0000-000000000000
azureResourceGroup: shop
azureUseWorkloadIdentityExtension: true
azureClientID: 22222222-2222-2222-2222-222222222222
