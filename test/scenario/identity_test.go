package scenario

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/internal/azuresim"
)

func TestANodeThatMayBeTheVMsKeepsItFromDeletion(t *testing.T) {
	for name, spoil := range map[string]func(*corev1.Node){
		"another Azure ID": func(n *corev1.Node) {
			n.Spec.ProviderID = "azure://" + home + "/providers/Microsoft.Compute/virtualMachines/workers_0"
		},
		"a full domain name": func(n *corev1.Node) { n.Name, n.Spec.ProviderID = n.Name+".internal.example.com", "" },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, workers(1), func(w *world) {
				node := nodeOf(w.machines("workers")[0])
				spoil(node)
				w.runWith(16*time.Minute, node)
				g := w.NodeGroups()[0]
				w.wantError(w.removeInstances(g, g.Nodes()), cloudprovider.ErrRefused)
				equal(w, "the Node has a group", w.NodeGroupForNode(node), nil)
				// Neither registered nor unregistered, it would have the autoscaler abort every loop.
				equal(w, "the instance's error", g.Nodes()[0].Error, nil)
			})
		})
	}
}

func TestAnIDThatIsNotAzuresGoesWithItsNode(t *testing.T) {
	simulate(t, workers(1), func(w *world) {
		vm := w.machines("workers")[0]
		node := nodeOf(vm)
		node.Spec.ProviderID = "k3s://" + node.Name
		w.runWith(time.Minute, node)
		g := w.NodeGroups()[0]
		equal(w, "the instance's ID", g.Nodes()[0].ID, node.Spec.ProviderID)
		w.runWith(10 * time.Minute)
		equal(w, "its ID without the Node", g.Nodes()[0].ID, vm.ProviderID)
		w.check(w.removeInstances(g, g.Nodes()))
	})
}

func TestANodeThatJoinsWhileItsDeleteWaitsIsKept(t *testing.T) {
	s := setup{Scenario: azuresim.Scenario{AgentPools: []azuresim.AgentPool{{Name: "workers", Counts: map[string]int{"Standard_D2s_v3": 1, "Standard_D4s_v5": 0}}}}}
	s.Timing.Create, s.Nodes = azuresim.Duration(4*time.Minute), []string{"0:9:workers/Standard_D2s_v3", "0:9:workers/Standard_D4s_v5"}
	simulate(t, s, func(w *world) {
		vm := w.machines("workers")[0]
		w.runWith(scanInterval)
		late, other := w.NodeGroups()[0], w.NodeGroups()[1]
		w.check(other.IncreaseSize(w.t.Context(), 1))
		w.runWith(scanInterval)
		w.check(w.removeInstances(late, late.Nodes()))
		w.runWith(time.Minute)
		w.runWith(8*time.Minute, nodeOf(vm))
		equal(w, "VMs destroyed, and the target", [2]int{len(w.sim.Destroyed()), late.TargetSize()}, [2]int{0, 1})
	})
}

func TestEveryKindLetsANameRest(t *testing.T) {
	eachKind(t, 0, 5, func(w *world, id string) {
		w.grow(id, 1)
		w.settles(id, 1)
		w.run(3 * time.Minute)
		old := w.machines("workers")[0]
		w.remove(id, old)
		w.settles(id, 0)
		w.run(time.Minute)
		w.grow(id, 1)
		w.settles(id, 1)
		w.remove(id, old) // from the autoscaler's cache
		w.run(time.Minute)
		w.settles(id, 1)
	})
}

func TestProviderIDsKeepTheNodesSpelling(t *testing.T) {
	for _, style := range []azuresim.ProviderIDStyle{azuresim.ProviderIDNormal, azuresim.ProviderIDOtherCase} {
		bothWays(t, sets(azuresim.ScaleSet{Name: "workers", Capacity: 5, Spot: true, Node: azuresim.NodeSpec{ProviderID: style}}), func(w *world) {
			g := w.group("workers")
			for range 20 {
				w.run(time.Minute)
				for i, m := range w.machines("workers") {
					equal(w, "the instance's ID", g.Nodes()[i].ID, nodeOf(m).Spec.ProviderID)
				}
			}
			w.remove("workers", w.machines("workers")[3])
			w.settles("workers", 4)
		})
	}
}

func TestANodeWithoutAProviderIDIsNotUnregistered(t *testing.T) {
	simulate(t, sets(azuresim.ScaleSet{Name: "workers", Capacity: 1, Node: azuresim.NodeSpec{ProviderID: azuresim.ProviderIDEmpty}}), func(w *world) {
		g, vm := w.group("workers"), w.machines("workers")[0]
		w.run(20 * time.Minute)
		w.wantError(w.removeInstances(g, g.Nodes()), cloudprovider.ErrRefused)
		equal(w, "messages that say what to fix", w.logged(vm.HostName, "--provider-id"), 1)

		// A server that starts in the middle of a loop has not seen the Node yet.
		w.restart()
		w.check(w.Load(w.t.Context()))
		w.wantError(w.removeInstances(w.NodeGroups()[0], g.Nodes()), cloudprovider.ErrNotReady)

		w.remove("workers", vm)
		w.settles("workers", 0)
	})
}

func TestAReusedInstanceIDIsNotDeleted(t *testing.T) {
	s := setup{Scenario: azuresim.Scenario{Clusters: []azuresim.Cluster{{Pools: []azuresim.Pool{{Name: "workers", Count: 1}}}}}}
	s.Nodes = []string{"0:5:workers"}
	simulate(t, s, func(w *world) {
		old := w.machines("workers")[0]
		w.remove("workers", old)
		w.check(w.sim.DeleteResource(old.ID))
		w.check(w.sim.AddVM(azuresim.VM{Name: old.Name, Tags: old.Tags}))
		w.run(5 * time.Minute)
		equal(w, "VMs of that name", len(w.running("workers")), 1)
	})
}
