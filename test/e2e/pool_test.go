//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/test/cluster"
)

// growAndShrink runs pods that need a new node each, withdraws them, and waits until Azure holds what it did before.
func (w *world) growAndShrink(workloads ...cluster.Workload) {
	w.t.Helper()
	resources, vms, added := w.azure.ResourceIDs(), len(w.azure.Machines()), 0
	for _, workload := range workloads {
		w.submit(workload)
		added += workload.Count
	}
	w.autoscale()
	for _, workload := range workloads {
		w.awaitRunning(workload.Name, workload.Count)
	}
	if now := len(w.azure.Machines()); now != vms+added {
		w.t.Errorf("%d VMs were added, want %d:\n%s", now-vms, added, w.describeMachines())
	}
	for _, workload := range workloads {
		w.withdraw(workload.Name)
	}
	w.eventually("the new VMs have gone", func() bool { return len(w.azure.Machines()) == vms })
	w.awaitResources(resources)
	w.wantDestroyed(added)
}

func TestAvailabilitySetPoolsGrowAndShrinkWithoutTrace(t *testing.T) {
	w := newWorld(t, azuresim.Scenario{Clusters: []azuresim.Cluster{{Pools: []azuresim.Pool{
		{Name: "linuxpool", Count: 1, Identity: true, PublicIP: true, DataDisks: 1},
		{Name: "windowspool", Count: 1, Windows: true},
	}}}})
	on := func(os string) map[string]string { return map[string]string{corev1.LabelOSStable: os} }
	// The pools' first VMs stay busy, so that the ones to go are the ones that were added.
	for _, m := range w.azure.Machines() {
		if m.Name != "control-plane" {
			w.submit(cluster.Workload{Name: "resident", Count: 1, Node: m.HostName})
		}
	}
	w.serve("--nodes=0:5:linuxpool", "--nodes=0:5:windowspool")
	w.growAndShrink(
		cluster.Workload{Name: "linux", Count: 2, Selector: on("linux")},
		cluster.Workload{Name: "windows", Count: 2, Selector: on("windows")},
	)
}

func TestAKSVirtualMachinesPoolGrowsFromZeroAndShrinksBack(t *testing.T) {
	labels := map[string]string{"tier": "batch"}
	w := newWorld(t, azuresim.Scenario{AgentPools: []azuresim.AgentPool{{Name: "batch", Counts: map[string]int{"Standard_D2s_v3": 0}, Labels: labels}}})
	w.serve("--nodes=0:5:batch/Standard_D2s_v3")
	w.growAndShrink(cluster.Workload{Name: "job", Count: 3, Selector: labels})
}

func TestDeclaredPoolGrowsFromZeroAndShrinksBack(t *testing.T) {
	w := newWorld(t, azuresim.Scenario{})
	pools, err := w.WriteFile("pools.yaml", []byte(`
apiVersion: azscaler/v1
pools:
- name: workers
  cluster: test
  max: 5
  image: {publisher: Canonical, offer: ubuntu-24_04-lts, sku: server}
  sizes: [Standard_D2s_v5, Standard_D2s_v3]
  zones: [1, 2, 3]
  subnet: nodes/default
  admin: {sshPublicKey: ssh-ed25519 AAAA}
  dataDisks: [{sizeGiB: 16}]
  labels: {tier: batch}
`))
	w.check(err)
	w.serve("--pools=" + pools)
	w.growAndShrink(cluster.Workload{Name: "job", Count: 3, Selector: map[string]string{"tier": "batch"}})
}
