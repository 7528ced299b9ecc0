#cloud-config
# Bootstrap data for the pools of vm-pools.yaml. azscaler passes it on unread, and
# joining the cluster is its job. Kubelet must register the pool's labels and
# taints, and something must set the Node's provider ID: the Azure cloud node
# manager does, given --cloud-provider=external.
#
# This outline assumes an image that has kubeadm. A join token is a secret, so in
# production keep this file in a Secret and name that under bootstrap.
runcmd:
  - kubeadm join CONTROL-PLANE:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH
