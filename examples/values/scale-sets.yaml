# A self-managed cluster on scale sets. The pods run on the control plane, and
# sign in with the managed identity that is assigned to its VMs.
azscaler:
  image: registry.example.com/azscaler:v0.1.0

autoscalingGroups:
  - {name: workers, minSize: 1, maxSize: 20}
  - {name: batch, minSize: 0, maxSize: 50}

azureSubscriptionID: 00000000-0000-0000-0000-000000000000
azureResourceGroup: shop
azureUseManagedIdentityExtension: true
azureUserAssignedIdentityID: 22222222-2222-2222-2222-222222222222

nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
