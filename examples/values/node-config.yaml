# Takes the settings and the credential from the node's own azure.json. Only root
# can read that file, and it is a host path, so the namespace must allow the
# privileged Pod Security level. The autoscaler's container stays unprivileged.
azscaler:
  image: registry.example.com/azscaler:v0.1.0
  securityContext:
    runAsUser: 0

autoDiscovery:
  clusterName: shop

# Empty leaves vmType to the file.
azureVMType: ""
extraArgs:
  cloud-config: /etc/kubernetes/azure.json
extraVolumes:
  - name: azure-json
    hostPath: {path: /etc/kubernetes/azure.json, type: File}
extraVolumeMounts:
  - {name: azure-json, mountPath: /etc/kubernetes/azure.json, readOnly: true}
