# An aks-engine cluster on availability sets, with a service principal. Create two Secrets first:
#
#   kubectl -n kube-system create secret generic azure-principal --from-env-file=principal.env
#   kubectl -n kube-system create secret generic azure-deployment --from-file=azuredeploy.parameters.json
#
# principal.env sets SubscriptionID, ResourceGroup, TenantID, ClientID, ClientSecret and VMType=standard.
azscaler:
  image: registry.example.com/azscaler:v0.1.0

# The names of pools, not of their availability sets.
autoscalingGroups:
  - {name: agentpool1, minSize: 1, maxSize: 10}

secretKeyRefNameOverride: azure-principal
extraEnv:
  # The deployment that created the cluster.
  ARM_DEPLOYMENT: azuredeploy
extraVolumeSecrets:
  deployment-parameters:
    name: azure-deployment
    mountPath: /var/lib/azure
