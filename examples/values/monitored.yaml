# A service principal, scraped by the Prometheus Operator and closed to all other traffic.
# Create the Secret first:
#
#   kubectl -n kube-system create secret generic azure-client --from-file=secret=client-secret.txt
azscaler:
  image: registry.example.com/azscaler:v0.1.0

autoDiscovery:
  clusterName: shop

azureSubscriptionID: 00000000-0000-0000-0000-000000000000
azureResourceGroup: shop
azureTenantID: 11111111-1111-1111-1111-111111111111
azureClientID: 22222222-2222-2222-2222-222222222222
extraEnvSecrets:
  ARM_CLIENT_SECRET: {name: azure-client, key: secret}

serviceMonitor:
  enabled: true
  namespace: monitoring
  selector: {release: prometheus}
prometheusRule:
  enabled: true
  namespace: monitoring
  additionalLabels: {release: prometheus}
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
