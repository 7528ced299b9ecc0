# AKS with workload identity. Switch AKS's own autoscaler off on these pools, and
# give each the tags cluster-autoscaler-enabled=true, cluster-autoscaler-name=shop, min and max.
azscaler:
  image: registry.example.com/azscaler:v0.1.0

autoDiscovery:
  clusterName: shop

azureSubscriptionID: 00000000-0000-0000-0000-000000000000
azureResourceGroup: MC_shop_shop_eastus
azureUseWorkloadIdentityExtension: true
azureClientID: 22222222-2222-2222-2222-222222222222

extraArgs:
  balance-similar-node-groups: true
